// Tensor parallelism through the C API.

#include "runtime/driver/Driver.h"
#include "test/compiler/api/ApiRig.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

namespace mpk::test {
namespace {

using testing::HasSubstr;

std::string failure(const std::function<void()> &action) {
  try {
    action();
  } catch (const mpkc::Error &error) {
    EXPECT_EQ(error.status(), MPK_FAILED) << error.what();
    return error.what();
  }
  return "it succeeded";
}

class Ranks : public testing::Test {
protected:
  Ranks() {
    // Two that are linked, one without atomics and one without peers.
    setenv("MPK_FAKE_GPUS", "sms=2;sms=2;sms=2,peers=1;sms=2,peers=0", 1);
    EXPECT_NE(dlopen(MPK_FAKE_CUDA, RTLD_NOW), nullptr);
  }

  mpkc::Module compile(int64_t gpus, int64_t rows = 16) const {
    mpk_compile_options options{};
    options.workers = 2;
    options.max_rows = rows;
    options.precise = 1;
    options.tensor_parallel = gpus;
    return checkpoint.compile(options);
  }

  std::vector<mpkc::Model> bind(const mpkc::Module &compiled,
                                const std::vector<std::string> &devices,
                                bool isChecked = false) const {
    std::vector<mpkc::Model> models;
    for (const std::string &name : devices) {
      mpk_model_options options{};
      options.weights_path = checkpoint.folder.c_str();
      options.cache_positions = 64;
      options.rank = std::ssize(models);
      options.timeout_ms = 2000;
      models.emplace_back(mpkc::Device({0, name.c_str(), nullptr, nullptr, isChecked, nullptr}),
                          compiled, options);
    }
    return models;
  }

  std::vector<mpkc::Model> bindVirtual(bool isChecked = false) const {
    return bind(module, {"virtual:0", "virtual:1"}, isChecked);
  }

  /// Two sequences and a padding row.
  Batch batch() const {
    Batch made(16, 2, 256);
    made.add(checkpoint.prompt, 0, std::vector{2, 0});
    made.add(std::vector{7, 8}, 0, std::vector{1});
    made.pad();
    return made;
  }

  void expectRightStep(const std::vector<mpkc::Model> &ranks) const {
    std::vector<Batch> batches(ranks.size(), batch());
    for (size_t rank = 0; rank < ranks.size(); ++rank)
      ranks[rank].step(batches[rank].step());
    for (const mpkc::Model &rank : ranks)
      rank.wait();
    EXPECT_TRUE(batches[0].logits == batches[1].logits);
    EXPECT_EQ(batches[1].chosen[checkpoint.prompt.size() - 1], checkpoint.tokens[0]);
  }

  Checkpoint checkpoint{"llama"};
  mpkc::Module module = compile(2);
};

TEST_F(Ranks, JoinedOnesTakeStepsAndAllGetTheResults) {
  std::vector<mpkc::Model> ranks = bindVirtual(true);
  mpkc::Model::join(ranks);
  expectRightStep(ranks);
  expectRightStep(ranks);
}

TEST_F(Ranks, ConnectedOnesUseTheCallersWorkspaces) {
  std::vector<mpkc::Model> ranks = bindVirtual();
  std::vector<char> first(module.info().peer_workspace_bytes, 0x55);
  std::vector<char> second = first;
  for (const mpkc::Model &rank : ranks)
    rank.connect({first.data(), second.data()});
  expectRightStep(ranks);

  auto refusal = [&](const std::vector<void *> &given) {
    return badInput([&] { ranks[0].connect(given); });
  };
  EXPECT_THAT(refusal({first.data()}), HasSubstr("tensor_parallel is 2"));
  EXPECT_THAT(refusal({first.data(), nullptr}), HasSubstr("workspaces[1] is null"));
  EXPECT_THAT(refusal({first.data(), first.data() + 256}), HasSubstr("overlap"));
  EXPECT_THAT(badInput([&] { mpkc::Engine engine(ranks[0]); }), HasSubstr("mpk_model_join"));
  expectRightStep(ranks);
}

TEST_F(Ranks, ConnectedOnesThatDoNotBelongTogetherFail) {
  mpkc::Module other = compile(2, 15);
  std::vector<char> first(module.info().peer_workspace_bytes);
  std::vector<char> second = first;
  for (bool hasOneRankTwice : {true, false}) {
    std::vector<mpkc::Model> ranks = bindVirtual();
    ranks[1] = hasOneRankTwice ? std::move(bind(module, {"virtual:1"})[0])
                               : std::move(bind(other, {"virtual:0", "virtual:1"})[1]);
    for (const mpkc::Model &rank : ranks)
      rank.connect({first.data(), second.data()});
    for (const mpkc::Model &rank : ranks)
      EXPECT_THAT(failure([&] { batch().runOn(rank); }), HasSubstr("is not that of rank"));
  }
}

TEST_F(Ranks, JoinedOnesStayWithEachOther) {
  std::vector<mpkc::Model> ranks = bindVirtual();
  mpkc::Model::join(ranks);
  std::vector<char> workspace(module.info().peer_workspace_bytes);
  EXPECT_THAT(badInput([&] { ranks[0].connect({workspace.data(), workspace.data()}); }),
              HasSubstr("has been joined"));
  std::vector<mpkc::Model> others = bindVirtual();
  std::swap(ranks[1], others[1]);
  EXPECT_THAT(badInput([&] { mpkc::Model::join(ranks); }), HasSubstr("joined with other models"));
}

TEST_F(Ranks, TwoEnginesOnTheSameGpusTakeTurns) {
  std::vector<mpkc::Engine> engines;
  for (int64_t tokens : {50, 1}) {
    std::vector<mpkc::Model> ranks = bindVirtual();
    mpkc::Model::join(ranks);
    mpk_request request{};
    request.prompt = checkpoint.prompt.data();
    request.prompt_length = checkpoint.prompt.size();
    request.max_tokens = tokens;
    engines.emplace_back(ranks[0]).submit(request);
  }
  std::vector<mpk_event> events = engines[0].poll(0);
  EXPECT_EQ(engines[1].poll().at(0).token, checkpoint.tokens[0]);
  // The first has made all its tokens by then.
  EXPECT_EQ(events.size() + engines[0].poll(0).size(), 51);
}

TEST_F(Ranks, OneThatIsNotLaunchedEndsAllUntilTheyAreJoinedAgain) {
  std::vector<mpkc::Model> ranks = bindVirtual();
  mpkc::Model::join(ranks);
  EXPECT_THAT(failure([&] { batch().runOn(ranks[1]); }),
              testing::AllOf(HasSubstr("on rank 1, task "), HasSubstr("over 2 s"),
                             HasSubstr("another rank may have stalled")));
  EXPECT_THAT(failure([&] { batch().runOn(ranks[0]); }), HasSubstr("rank 1 has stopped all ranks"));
  EXPECT_THAT(failure([&] { batch().runOn(ranks[1]); }), HasSubstr("on rank 1"));
  mpkc::Model::join(ranks);
  expectRightStep(ranks);
}

TEST_F(Ranks, ARefusalOnOneIsNeverMistakenForItsNextStep) {
  std::vector<mpkc::Model> ranks = bindVirtual();
  mpkc::Model::join(ranks);
  Batch right = batch();
  Batch wrong = batch();
  Batch next = batch();
  wrong.tokenIds[0] = 256;
  ranks[0].step(right.step());
  ranks[1].step(wrong.step());
  ranks[1].step(next.step());
  EXPECT_THAT(badInput([&] { ranks[1].wait(); }), HasSubstr("token_ids[0] is 256"));
  EXPECT_THAT(failure([&] { ranks[0].wait(); }), HasSubstr("rank 1 has stopped all ranks"));
  EXPECT_EQ(right.chosen[0], -1);
}

TEST_F(Ranks, AnEngineBatchesSamplesAndCancelsAsOnOneGpu) {
  auto serve = [&](std::vector<mpkc::Model> ranks) {
    mpkc::Model::join(ranks);
    mpkc::Engine engine(ranks.back(), {0, 2, 5, 0});
    // The engine keeps them.
    ranks.clear();
    for (uint64_t seed = 0; seed < 5; ++seed) {
      mpk_request request{};
      request.prompt = checkpoint.prompt.data();
      request.prompt_length = checkpoint.prompt.size() - seed;
      request.max_tokens = seed == 0 ? 30 : 4;
      request.sampling = {float(seed % 2), 0.9F, 20, seed};
      engine.submit(request);
    }
    std::map<int64_t, std::vector<int32_t>> streams;
    while (engine.info().open_requests != 0)
      for (const mpk_event &event : engine.poll())
        if (event.request == 0)
          engine.cancel(0);
        else
          streams[event.request].push_back(event.kind == MPK_TOKEN ? event.token : -event.kind);
    EXPECT_EQ(engine.info().free_pages, 4);
    return streams;
  };
  auto alone = serve(bind(compile(1), {"virtual"}));
  EXPECT_EQ(alone.size(), 4);
  EXPECT_EQ(serve(bindVirtual(true)), alone);
  EXPECT_EQ(serve(bind(module, {"cuda:1", "cuda:0"})), alone);
}

TEST_F(Ranks, WrongCompanyIsRefusedBeforeAnyLaunch) {
  auto join = [&](const std::vector<std::string> &devices) {
    return [&, devices] { mpkc::Model::join(bind(module, devices)); };
  };
  EXPECT_THAT(failure(join({"cuda:0", "cuda:2"})), HasSubstr("no peer atomics on cuda:2"));
  EXPECT_THAT(failure(join({"cuda:0", "cuda:3"})), HasSubstr("no peer access to cuda:3"));
  EXPECT_THAT(failure(join({"cuda:0", "virtual"})), HasSubstr("no peer access"));
  EXPECT_THAT(badInput(join({"cuda:0", "cuda:0"})), HasSubstr("two ranks are on cuda:0"));
  EXPECT_THAT(badInput(join({"cuda:0"})), HasSubstr("tensor_parallel is 2"));
  EXPECT_THAT(badInput(join({"cuda:0", "cuda:1", "cuda:2"})), HasSubstr("the rank is 2"));

  std::vector<mpkc::Model> ranks = bindVirtual();
  EXPECT_THAT(badInput([&] { batch().runOn(ranks[0]); }), HasSubstr("connect or join"));
  std::swap(ranks[0], ranks[1]);
  EXPECT_THAT(badInput([&] { mpkc::Model::join(ranks); }), HasSubstr("in order"));
}

TEST_F(Ranks, AWorkspaceMustBeWithinReachOfAtomics) {
  std::vector<mpkc::Model> ranks = bind(module, {"cuda:0"});
  mpkc::Device own({0, "cuda:0", nullptr, nullptr, 0, nullptr});
  mpkc::Device other({0, "cuda:2", nullptr, nullptr, 0, nullptr});
  auto bytes = static_cast<size_t>(module.info().peer_workspace_bytes);
  std::vector<void *> workspaces = {own.allocate(bytes), other.allocate(bytes)};
  EXPECT_THAT(badInput([&] { ranks[0].connect(workspaces); }), HasSubstr("workspaces[1] is not"));

  const Driver &driver = cudaDriver();
  std::array<CUcontext, 2> contexts = {};
  driver.primaryCtxRetain(contexts.data(), 0);
  driver.primaryCtxRetain(&contexts[1], 2);
  driver.ctxPushCurrent(contexts[0]);
  EXPECT_EQ(driver.ctxEnablePeerAccess(contexts[1], 0), CUDA_SUCCESS);
  driver.ctxPopCurrent(nullptr);
  EXPECT_THAT(failure([&] { ranks[0].connect(workspaces); }), HasSubstr("no peer atomics"));
  for (CUdevice device : {0, 2})
    driver.primaryCtxRelease(device);
}

} // namespace
} // namespace mpk::test
