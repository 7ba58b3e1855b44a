// Continuous batching, through the C API.

#include "support/Files.h"
#include "test/compiler/api/ApiRig.h"

#include <gmock/gmock.h>
#include <random>
#include <thread>

namespace mpk::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t kVocabulary = 128;
constexpr int64_t kPageSize = 4;

const Checkpoint &qwen() {
  static const Checkpoint checkpoint("qwen3-long");
  return checkpoint;
}

/// Attention has three splits and runs of 32 positions, so that short sequences are ragged.
mpkc::Model modelWith(int64_t pages, bool isChecked) {
  static const ScratchFolder folder;
  static const mpkc::Module module = [] {
    std::string tuning = folder / "tuning.json";
    writeFile(tuning, R"({"format": "mpk.tuning", "version": 1,
                          "choices": {"attention_tile_kib": 16, "attention_splits": 4}})");
    mpk_compile_options options{};
    options.page_size = kPageSize;
    options.tuning_path = tuning.c_str();
    return qwen().compile(options);
  }();
  mpk_model_options options{};
  options.cache_positions = pages * kPageSize;
  return qwen().bind(module, options, isChecked);
}

struct Ask {
  std::vector<int32_t> prompt;
  int64_t maxTokens;
  std::vector<int32_t> stopTokens = {};
  mpk_sampling sampling = {};

  int64_t submitTo(const mpkc::Engine &engine, const mpk_tensor *logits = nullptr) const {
    return engine.submit({0, prompt.data(), prompt.size(), maxTokens, stopTokens.data(),
                          stopTokens.size(), sampling, logits});
  }
};

struct Answer {
  std::vector<int32_t> tokens;
  int32_t ending = MPK_TOKEN;

  bool operator==(const Answer &) const = default;
};

using Answers = std::map<int64_t, Answer>;

void take(const std::vector<mpk_event> &events, Answers &answers) {
  for (const mpk_event &event : events) {
    Answer &answer = answers[event.request];
    ASSERT_EQ(answer.ending, MPK_TOKEN) << "an event after the last";
    if (event.kind == MPK_TOKEN)
      answer.tokens.push_back(event.token);
    answer.ending = event.kind;
  }
}

Answers drain(const mpkc::Engine &engine, Answers answers = {}) {
  while (engine.info().open_requests != 0)
    take(engine.poll(), answers);
  EXPECT_EQ(engine.info().free_pages, engine.info().pages);
  return answers;
}

Answer alone(const mpkc::Engine &engine, const Ask &ask) {
  int64_t id = ask.submitTo(engine);
  return drain(engine).at(id);
}

/// Most are short, and one in ten passes attention's first run.
Ask randomAsk(std::mt19937_64 &random) {
  Ask ask{std::vector<int32_t>(1 + random() % (random() % 10 == 0 ? 70 : 6)),
          int64_t(1 + random() % 5)};
  for (int32_t &token : ask.prompt)
    token = static_cast<int32_t>(random() % kVocabulary);
  for (size_t stops = random() % 20; stops > 0; --stops)
    ask.stopTokens.push_back(static_cast<int32_t>(random() % kVocabulary));
  if (random() % 3 == 0)
    ask.sampling = {1.5F, random() % 2 == 0 ? 0.9F : 0, int64_t(random() % 2 * 30), random()};
  return ask;
}

struct Soak {
  size_t requests;
  /// Requests are drawn from so many, each of which is also run alone.
  size_t distinct;
  int64_t pages;
  mpk_engine_options options;
  bool isChecked;
};

using Soaking = testing::TestWithParam<Soak>;

TEST_P(Soaking, EachRequestGetsTheTokensThatItGetsAloneAndNoPageLeaks) {
  const Soak &soak = GetParam();
  std::mt19937_64 random(soak.requests);
  std::vector<Ask> asks(soak.distinct);
  std::vector<Answer> expected;
  mpkc::Engine quiet(modelWith(20, false));
  for (Ask &ask : asks) {
    ask = randomAsk(random);
    expected.push_back(alone(quiet, ask));
  }

  mpkc::Engine engine(modelWith(soak.pages, soak.isChecked), soak.options);
  Answers answers;
  std::vector<size_t> kinds;
  std::set<int64_t> cancelled;
  while (kinds.size() < soak.requests) {
    // Now and then, a burst of many more than there are slots.
    size_t arrivals = kinds.size() % 1000 > 900 ? 300 : random() % 6;
    for (; arrivals > 0 && kinds.size() < soak.requests; --arrivals) {
      kinds.push_back(soak.distinct == soak.requests ? kinds.size() : random() % soak.distinct);
      asks[kinds.back()].submitTo(engine);
    }
    if (size_t open = engine.info().open_requests; open != 0 && random() % 3 == 0)
      engine.cancel(*cancelled.insert(int64_t(kinds.size() - 1 - random() % open)).first);
    take(engine.poll(-1, 1 + random() % 24), answers);
  }
  answers = drain(engine, answers);

  std::set<int32_t> endings;
  for (int64_t id = 0; id < std::ssize(kinds); ++id) {
    Answer wanted = expected[kinds[id]];
    const Answer &found = answers.at(id);
    if (found.ending == MPK_CANCELLED && cancelled.contains(id)) {
      wanted.tokens.resize(std::min(wanted.tokens.size(), found.tokens.size()));
      wanted.ending = MPK_CANCELLED;
    }
    ASSERT_EQ(found, wanted) << "request " << id;
    endings.insert(found.ending);
  }
  EXPECT_THAT(endings, ElementsAre(MPK_STOPPED, MPK_LENGTH_REACHED, MPK_CANCELLED));
}

INSTANTIATE_TEST_SUITE_P(Some, Soaking,
                         testing::Values(Soak{2000, 100, 48, {0, 0, 0, 0}, false},
                                         Soak{60, 60, 30, {0, 5, 17, 1}, true}));
INSTANTIATE_TEST_SUITE_P(Full, Soaking,
                         testing::Values(Soak{2000, 2000, 24, {0, 0, 7, 1}, false},
                                         Soak{1200, 300, 400, {0, 0, 0, 0}, true}));

TEST(Engine, LogitsDependNeitherOnTheBatchNorOnThePrefillChunk) {
  mpkc::Model model = modelWith(300, /*isChecked=*/false);
  Ask ask{qwen().prompt, std::ssize(qwen().tokens)};
  std::mt19937_64 random(ask.maxTokens);
  std::vector<std::vector<float>> runs;
  for (auto [others, chunk] : {std::pair(0, 0), {2, 3}, {9, 17}, {80, 64}, {5, 200}}) {
    mpkc::Engine engine(model, {0, 0, chunk, INT64_MAX});
    for (int other = 0; other < others; ++other)
      randomAsk(random).submitTo(engine);
    runs.emplace_back(ask.maxTokens * kVocabulary);
    mpk_tensor logits = tensorOf(runs.back(), {ask.maxTokens, kVocabulary});
    int64_t id = ask.submitTo(engine, &logits);
    EXPECT_EQ(drain(engine).at(id).tokens, qwen().tokens);
    EXPECT_EQ(engine.info().launches, 1);
    EXPECT_TRUE(runs.back() == runs.front()) << others;
  }
  EXPECT_TRUE(qwen().matches(runs.front()));
}

TEST(Engine, ALongPromptDelaysOtherRequestsByOneChunkAtMost) {
  constexpr int64_t kChunk = 70;
  constexpr size_t kChunks = 4;
  // One launch serves all, so the events that a poll finds keep the order of their steps.
  mpkc::Engine engine(modelWith(300, /*isChecked=*/false), {0, 0, kChunk, INT64_MAX});
  int64_t longOne = Ask{std::vector<int32_t>(kChunks * kChunk - 2, 5), 1}.submitTo(engine);
  int64_t stream = Ask{{1, 2}, kChunks - 1}.submitTo(engine);
  Answers answers;
  while (answers[longOne].ending == MPK_TOKEN)
    take(engine.poll(), answers);
  EXPECT_EQ(answers[stream].tokens.size(), kChunks - 1);
  drain(engine, answers);
}

TEST(Engine, RequestsJoinAndLeaveARunningKernelWhichLeavesWhenIdle) {
  mpkc::Engine engine(modelWith(300, true), {0, 0, 0, INT64_MAX});
  int64_t endless = Ask{{1}, 1000}.submitTo(engine);
  Answers answers;
  take(engine.poll(), answers);
  int64_t brief = Ask{{2, 3}, 2}.submitTo(engine);
  while (answers[brief].ending == MPK_TOKEN)
    take(engine.poll(), answers);
  EXPECT_EQ(answers[endless].ending, MPK_TOKEN);
  engine.cancel(endless);
  EXPECT_EQ(drain(engine, answers).at(endless).ending, MPK_CANCELLED);
  EXPECT_EQ(engine.info().launches, 1);

  // Freeing the memory of another model would wait for ever for a kernel that stayed.
  modelWith(1, true);
  EXPECT_EQ(alone(engine, {{2, 3}, 2}), answers[brief]);
  EXPECT_EQ(engine.info().launches, 2);
}

TEST(Engine, AFreeWaitsOnlyForTheEndOfASlice) {
  mpkc::Engine engine(modelWith(300, false), {0, 0, 0, 1});
  int64_t endless = Ask{{1}, 1000}.submitTo(engine);
  Answers answers;
  take(engine.poll(), answers);
  modelWith(1, false);
  take(engine.poll(0, 2000), answers);
  EXPECT_EQ(answers[endless].ending, MPK_TOKEN);
  EXPECT_EQ(engine.info().launches, 2);
}

TEST(Engine, AnEmptyPoolMakesRequestsWaitAndOneThatCanNeverFitIsRefused) {
  mpkc::Engine engine(modelWith(2, true));
  Ask whole{{1, 2, 3, 4, 5}, 4};
  whole.submitTo(engine);
  whole.submitTo(engine);
  EXPECT_THAT(badInput([&] { Ask{whole.prompt, 5}.submitTo(engine); }),
              HasSubstr("do not fit the KV cache, which holds 8"));
  std::vector<mpk_event> events;
  while (engine.info().open_requests != 0)
    events.push_back(engine.poll(-1, 1).at(0));
  Answers answers;
  take(events, answers);
  EXPECT_EQ(answers.at(0), answers.at(1));
  EXPECT_TRUE(std::ranges::is_sorted(events, {}, &mpk_event::request));
}

TEST(Engine, AWaitingRequestThatIsCancelledEndsAtOnceAndLetsOthersBy) {
  mpkc::Engine engine(modelWith(255, true));
  int64_t endless = Ask{{1}, 1000}.submitTo(engine);
  Ask large{std::vector(1000, 1), 1};
  int64_t first = large.submitTo(engine);
  int64_t second = large.submitTo(engine);
  int64_t small = Ask{{1}, 1}.submitTo(engine);
  Answers answers;
  while (answers[endless].tokens.size() < 3)
    take(engine.poll(), answers);
  EXPECT_EQ(answers.size(), 1U);
  for (int64_t id : {second, first}) {
    engine.cancel(id);
    take(engine.poll(0, 1000), answers);
    EXPECT_EQ(answers[id], (Answer{{}, MPK_CANCELLED}));
  }
  while (answers[small].ending == MPK_TOKEN)
    take(engine.poll(), answers);
  EXPECT_EQ(answers[endless].ending, MPK_TOKEN);
}

TEST(Engine, AnIdleOneIsReplacedWithoutWaitingForABusyOne) {
  mpkc::Model model = modelWith(4, true);
  std::optional<mpkc::Engine> idle(model);
  mpkc::Engine busy(modelWith(300, true), {0, 0, 0, INT64_MAX});
  Ask{{1}, 1000}.submitTo(busy);
  busy.poll();
  idle.reset();
  idle.emplace(model);
  EXPECT_LT(busy.info().free_pages, 300);
}

TEST(Engine, AForkedChildIsRefusedAndLeavesCleanly) {
  std::optional<mpkc::Engine> engine(modelWith(4, false));
  auto child = [&] {
    size_t count = 0;
    mpk_status status = mpk_engine_poll(engine->get(), nullptr, 0, &count, 0);
    std::cerr << mpk_last_error();
    engine.reset();
    std::_Exit(status);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(MPK_FAILED), "forked");
}

TEST(Engine, RefusesWrongCallsAndGoesOn) {
  mpkc::Model model = modelWith(300, false);
  EXPECT_THAT(badInput([&] { mpkc::Engine wide(model, {0, 65, 0, 0}); }),
              HasSubstr("max_batch is 65"));
  EXPECT_THAT(badInput([&] { mpkc::Engine hasty(model, {0, 0, 0, -1}); }),
              HasSubstr("slice_ms is -1"));
  mpkc::Engine engine(model);
  auto refusalOf = [&](const Ask &ask) { return badInput([&] { ask.submitTo(engine); }); };
  EXPECT_THAT(refusalOf({{}, 1}), HasSubstr("empty"));
  EXPECT_THAT(refusalOf({{1}, 0}), HasSubstr("max_tokens is 0"));
  EXPECT_THAT(refusalOf({{1}, INT64_MAX}), HasSubstr("context of 1024"));
  EXPECT_THAT(refusalOf({{128}, 1}), HasSubstr("token id 128"));
  EXPECT_THAT(refusalOf({{1}, 1, {}, {NAN, 0, 0, 0}}), HasSubstr("temperature is nan"));
  EXPECT_THAT(refusalOf({{1}, 1, {}, {1, 1.5F, 0, 0}}), HasSubstr("top_p is 1.5"));
  EXPECT_THAT(refusalOf({{1}, 1, {}, {1, 0, -1, 0}}), HasSubstr("top_k is -1"));
  EXPECT_THAT(badInput([&] { engine.cancel(0); }), HasSubstr("no request 0"));
  EXPECT_THAT(badInput([&] { mpkc::Engine second(model); }), HasSubstr("an engine has"));
  EXPECT_THAT(badInput([&] { logitsOf(model, {1}, kVocabulary); }), HasSubstr("an engine has"));
  EXPECT_THAT(engine.poll(), testing::IsEmpty());
  EXPECT_EQ(alone(engine, {{1}, 3}).tokens.size(), 3U);
}

TEST(Engine, TakesCallsFromSeveralThreadsBesideAnotherEngine) {
  Ask ask{{4, 5, 6}, 4, {}, {1, 0.9F, 20, 7}};
  mpkc::Engine shared(modelWith(40, false));
  mpkc::Engine other(modelWith(40, false));
  Answer expected = alone(other, ask);
  Answers answers;
  {
    auto submit = [&] {
      for (int i = 0; i < 20; ++i)
        ask.submitTo(shared);
    };
    std::jthread first(submit);
    std::jthread second(submit);
    std::jthread third([&] { EXPECT_EQ(alone(other, ask), expected); });
    while (answers.size() < 40)
      take(shared.poll(), answers);
  }
  EXPECT_THAT(drain(shared, answers), testing::Each(testing::Pair(testing::_, expected)));
}

} // namespace

} // namespace mpk::test
