// The calls that `mpkc run` and `mpkc compile` are built on, as only another client can use them.

#include "test/compiler/api/ApiRig.h"

#include <cmath>
#include <numeric>

namespace mpk::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Source : public testing::Test {
protected:
  Source() {
    options.path = llama.folder.c_str();
    options.target = "h100";
    options.workers = 4;
    options.cache_bytes = -1;
  }

  Checkpoint llama{"llama"};
  mpk_compile_options options = {};
};

TEST_F(Source, EachStageIsDoneOnceAndOnlyWhenItIsNeeded) {
  std::vector<std::string> steps;
  options.observer.context = &steps;
  options.observer.progress = [](void *context, const char *step) {
    static_cast<std::vector<std::string> *>(context)->emplace_back(step ? step : "end");
  };
  mpkc::Source source(options);
  EXPECT_EQ(source.info().weights_path, llama.folder);
  EXPECT_THAT(source.emit(MPK_GRAPH_JSON), HasSubstr("mpk.graph"));
  EXPECT_THAT(std::exchange(steps, {}), ElementsAre("reading the model", "end"));

  mpkc::Module scheduled = source.schedule();
  source.checkWeights();
  EXPECT_THAT(source.emit(MPK_TASK_IR), HasSubstr("task.program"));
  EXPECT_THAT(std::exchange(steps, {}), ElementsAre("scheduling", "end"));

  mpkc::Module compiled = source.compile();
  EXPECT_THAT(source.emit(MPK_PTX), HasSubstr(".entry"));
  EXPECT_THAT(steps, ElementsAre("compiling the kernel", "end"));
  EXPECT_EQ(scheduled.info().workspace_bytes, compiled.info().workspace_bytes);

  const char *bytes = nullptr;
  size_t size = 0;
  EXPECT_EQ(mpk_source_emit(source.get(), MPK_ARTIFACT + 1, &bytes, &size), MPK_BAD_INPUT);
}

TEST_F(Source, AModuleWithoutAKernelAnswersButDoesNotRun) {
  mpkc::Module scheduled = mpkc::Source(options).schedule();
  ScratchFolder folder;
  EXPECT_THAT(badInput([&] { llama.bind(scheduled); }), HasSubstr("only scheduled"));
  EXPECT_THAT(badInput([&] { scheduled.save((folder / "m.mpk").c_str()); }),
              HasSubstr("only scheduled"));

  mpk_request request{};
  request.prompt = llama.prompt.data();
  request.prompt_length = llama.prompt.size();
  request.max_tokens = scheduled.info().max_context - std::ssize(llama.prompt);
  scheduled.checkRequest(request);
  ++request.max_tokens;
  EXPECT_THAT(badInput([&] { scheduled.checkRequest(request); }), HasSubstr("do not fit"));
  EXPECT_THAT(badInput([&] { scheduled.checkEngine({0, 0, 2049, 0}); }),
              HasSubstr("prefill_chunk is 2049"));
}

TEST_F(Source, DevicesAreChosenForEachRank) {
  options.tensor_parallel = 2;
  mpkc::Module scheduled = mpkc::Source(options).schedule();
  mpk_device_options wanted{};
  wanted.size = sizeof wanted;
  wanted.name = "virtual";
  std::vector<mpkc::Device> devices = scheduled.chooseDevices(wanted);
  ASSERT_EQ(devices.size(), 2U);
  EXPECT_STREQ(devices[1].info().name, "virtual:1");
  EXPECT_STREQ(devices[1].info().fallback_reason, "");
  EXPECT_EQ(scheduled.fitCache(devices[0], 17), 32);
  mpk_module_info info = scheduled.info();
  int64_t most = scheduled.fitCache(devices[0], INT32_MAX);
  EXPECT_LT(most * info.cache_bytes_per_position + info.weight_bytes, devices[0].info().free_bytes);
  EXPECT_GT(most * info.cache_bytes_per_position, devices[0].info().free_bytes / 10 * 9);

  mpk_device *alone = nullptr;
  EXPECT_EQ(mpk_device_choose(&wanted, scheduled.get(), &alone, 1), MPK_BAD_INPUT);
  EXPECT_EQ(alone, nullptr);
}

TEST_F(Source, ScoresAreThoseOfTheGraphLevelAndStayInTheText) {
  mpkc::Module module = llama.compile();
  mpkc::Model model = llama.bind(module);
  const std::vector<int32_t> text = {5, 9, 200, 31};
  std::vector<double> scores(3);
  auto score = [&](size_t first, size_t count) {
    return mpk_model_score(model.get(), text.data(), text.size(), first, count, &scores[first % 3]);
  };
  ASSERT_EQ(score(0, 2), MPK_OK);
  ASSERT_EQ(score(2, 1), MPK_OK);
  int64_t vocabulary = module.info().vocabulary;
  std::vector<float> logits = logitsOf(model, text, vocabulary);
  for (size_t row = 0; row < scores.size(); ++row) {
    std::span values = std::span(logits).subspan(row * vocabulary, vocabulary);
    double total = std::accumulate(values.begin(), values.end(), 0.0,
                                   [](double sum, double logit) { return sum + std::exp(logit); });
    EXPECT_NEAR(scores[row], values[text[row + 1]] - std::log(total), 1e-9);
  }
  for (auto [first, count] : {std::pair<size_t, size_t>(0, 4), {3, 1}, {0, 0}, {SIZE_MAX, 2}})
    EXPECT_EQ(score(first, count), MPK_BAD_INPUT);
}

TEST_F(Source, AnEarlierHeadersInfoIsFilledNoFurther) {
  mpkc::Module scheduled = mpkc::Source(options).schedule();
  mpk_module_info info{};
  info.size = offsetof(mpk_module_info, max_batch);
  ASSERT_EQ(mpk_module_get_info(scheduled.get(), &info), MPK_OK);
  EXPECT_EQ(info.tensor_parallel, 1);
  EXPECT_EQ(info.max_batch, 0);
}

} // namespace
} // namespace mpk::test
