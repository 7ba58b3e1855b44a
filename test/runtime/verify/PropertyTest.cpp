#include "runtime/verify/ScheduleJson.h"
#include "support/Files.h"
#include "test/runtime/verify/LayeredSchedule.h"
#include "test/runtime/verify/Oracle.h"
#include "test/support/TestSupport.h"

#include <gtest/gtest.h>
#include <map>
#include <random>

namespace mpk {
namespace {

using Kind = Schedule::BufferKind;

/// Tiny schedules, mostly ordered and initialized so that every verdict is common.
class RandomSchedule {
public:
  explicit RandomSchedule(uint32_t seed) : random(seed) {
    schedule.workers = 1 + below(3);
    schedule.buffers = {{"state", Kind::State, kBytes, std::nullopt},
                        {"own", oneIn(2) ? Kind::Output : Kind::Scratch, kBytes, std::nullopt},
                        {"a", Kind::Scratch, kBytes, below(2 * kBytes)},
                        {"b", Kind::Scratch, kBytes, below(2 * kBytes)},
                        {"c", Kind::Scratch, kBytes, below(4 * kBytes)}};
    schedule.events.resize(1 + below(5));
    signalled.resize(schedule.events.size());
    for (uint32_t left = 2 + below(7); left > 0; --left)
      schedule.tasks.push_back(makeTask());
    if (oneIn(8))
      options.closingTask = schedule.tasks.size() - 1;
    while (oneIn(3))
      std::swap(anyTask(), anyTask());
    if (oneIn(8))
      anyTask().waits.push_back({below(signalled.size()), 1 + below(3)});
  }

  Schedule schedule;
  VerifyOptions options;

private:
  static constexpr uint32_t kBytes = 8;

  uint32_t below(size_t bound) { return random() % bound; }
  bool oneIn(uint32_t odds) { return below(odds) == 0; }
  Schedule::Task &anyTask() { return schedule.tasks[below(schedule.tasks.size())]; }

  Schedule::Region makeRegion() {
    Schedule::Region region{below(schedule.buffers.size()), 0, 1 + below(2), 1 + below(3),
                            1 + below(3)};
    int64_t span = (region.repeat - 1) * region.stride + region.size;
    region.offset = below(kBytes - span + 1) + oneIn(50);
    return region;
  }

  Schedule::Task makeTask() {
    Schedule::Task task;
    if (!oneIn(3))
      task.worker = below(schedule.workers);
    for (uint32_t event = 0; event < signalled.size(); ++event) {
      while (signalled[event] > 0 && task.waits.size() < 6 && !oneIn(3))
        task.waits.push_back({event, oneIn(2) ? signalled[event] : 1 + below(signalled[event])});
      if (oneIn(2)) {
        task.signals.push_back(event);
        ++signalled[event];
      }
    }
    if (schedule.tasks.empty()) {
      for (uint32_t buffer = 1; buffer < schedule.buffers.size(); ++buffer)
        task.writes.push_back({buffer, 0, kBytes - oneIn(10)});
      return task;
    }
    while (oneIn(2))
      task.reads.push_back(oneIn(3) && !reads.empty() ? reads[below(reads.size())] : makeRegion());
    reads.insert(reads.end(), task.reads.begin(), task.reads.end());
    while (oneIn(2))
      task.writes.push_back(makeRegion());
    return task;
  }

  std::mt19937 random;
  std::vector<uint32_t> signalled;
  /// Some are repeated, as in a real layer.
  std::vector<Schedule::Region> reads;
};

TEST(VerifierProperty, AgreesWithBruteForce) {
  std::map<Verdict, int> seen;
  for (uint32_t seed = 0; seed < 20000; ++seed) {
    RandomSchedule sample(seed);
    Verdict expected = test::bruteForceVerdict(sample.schedule, sample.options);
    Finding finding = verifySchedule(sample.schedule, sample.options);
    ASSERT_EQ(toString(finding.verdict), toString(expected))
        << "seed " << seed << ": " << finding.message;
    ASSERT_EQ(finding.message.empty(), finding.isSafe());
    ++seen[expected];
  }
  for (Verdict verdict : {Verdict::OutOfBounds, Verdict::Deadlock, Verdict::Race,
                          Verdict::Uninitialized, Verdict::Safe})
    EXPECT_GT(seen[verdict], 500) << toString(verdict);
}

TEST(VerifierProperty, AgreesWithTheExternalCases) {
  auto path = test::externalCase("schedules.jsonl");
  if (!path)
    GTEST_SKIP() << "no external cases";
  std::istringstream lines(readFile(*path));
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    JsonValue sample = JsonValue::parse(line, "line " + std::to_string(++number));
    Finding finding = verifySchedule(readSchedule(sample.at("schedule")));
    EXPECT_EQ(toString(finding.verdict), sample.at("verdict").string())
        << sample.place() << ": " << finding.message;
  }
  EXPECT_GT(number, 0);
}

TEST(VerifierAtScale, FindsOneFaultAmongThousandsOfTasks) {
  constexpr uint32_t kLayers = 80, kWorkers = 132, kVictim = 77 * kWorkers + 100;
  const Schedule safe = test::layeredSchedule(kLayers, kWorkers);
  auto verdictAfter = [&](const std::function<void(Schedule::Task &)> &mutate) {
    Schedule schedule = safe;
    mutate(schedule.tasks[kVictim]);
    return toString(verifySchedule(schedule).verdict);
  };
  EXPECT_EQ(verdictAfter([](auto &) {}), "safe");
  EXPECT_EQ(verdictAfter([](auto &task) { task.worker.reset(); }), "safe");
  EXPECT_EQ(verdictAfter([](auto &task) { --task.waits[0].count; }), "race");
  EXPECT_EQ(verdictAfter([](auto &task) { ++task.writes[0].size; }), "race");
  EXPECT_EQ(verdictAfter([](auto &task) { --task.writes[0].size; }), "uninitialized");
  EXPECT_EQ(verdictAfter([](auto &task) { task.waits[0].event += 2; }), "deadlock");
  EXPECT_EQ(verdictAfter([](auto &task) { ++task.writes[0].repeat; }), "out-of-bounds");
}

TEST(VerifierAtScale, ChecksLayersOfUnplacedTasks) {
  Schedule schedule = test::layeredSchedule(40, 132);
  for (Schedule::Task &task : schedule.tasks)
    task.worker.reset();
  EXPECT_TRUE(verifySchedule(schedule).isSafe());
  --schedule.tasks.back().waits[0].count;
  EXPECT_EQ(toString(verifySchedule(schedule).verdict), "race");
}

// Independent tasks need a chain each, and 5,000 chains are more than one batch.
TEST(VerifierAtScale, ChecksEveryBatchOfChains) {
  constexpr uint32_t kWidth = 5000;
  Schedule schedule{1, {{"h", Kind::Scratch, kWidth + 1, std::nullopt}}, {"done"}, {}};
  for (uint32_t byte = 0; byte < kWidth; ++byte)
    schedule.tasks.push_back({"part", std::nullopt, {}, {0}, {}, {{0, byte, 1}}});
  schedule.tasks.push_back({"join", std::nullopt, {{0, kWidth}}, {}, {{0, 0, kWidth}}, {}});
  EXPECT_TRUE(verifySchedule(schedule, {kWidth}).isSafe());
  ++schedule.tasks[kWidth].reads[0].size;
  EXPECT_EQ(toString(verifySchedule(schedule).verdict), "uninitialized");
  ++schedule.tasks[kWidth - 2].writes[0].size;
  EXPECT_EQ(toString(verifySchedule(schedule).verdict), "race");
}

} // namespace
} // namespace mpk
