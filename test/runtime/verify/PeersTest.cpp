// The proof for several GPUs looks at two of them for two steps. Here it is held against executions
// of three GPUs for three steps, with the counters that the kernel really has.

#include "runtime/verify/Verifier.h"

#include <gmock/gmock.h>
#include <map>
#include <random>

namespace mpk {
namespace {

using testing::HasSubstr;

constexpr uint32_t kGpus = 3;
constexpr uint32_t kSteps = 3;

/// A send and a receive for each exchange, in the order of a queue for each worker.
Schedule exchanges(const std::vector<int64_t> &offsets, uint32_t workers = 1) {
  Schedule schedule{.workers = workers, .buffers = {}, .events = {}, .tasks = {}, .gpus = kGpus};
  for (uint32_t index = 0; index < offsets.size(); ++index) {
    std::string number = std::to_string(index);
    schedule.buffers.push_back(
        {"inbox" + number, Schedule::BufferKind::Scratch, 1, offsets[index], true});
    schedule.events.push_back("sent" + number);
    schedule.systemEvents.insert(index);
    schedule.tasks.push_back({"send" + number, 0, {}, {index}, {}, {{index, 0, 1}}});
    schedule.tasks.push_back({"receive" + number, 0, {{index, 1}}, {}, {{index, 0, 1}}, {}});
  }
  return schedule;
}

TEST(SeveralGpus, AnInboxIsReusedOnlyAfterAnotherExchange) {
  for (const std::vector<int64_t> &offsets :
       std::vector<std::vector<int64_t>>{{0, 1}, {0, 1, 0, 1}, {0, 1, 0, 2}, {0, 1, 2}})
    EXPECT_EQ(verifySchedule(exchanges(offsets)).message, "");
  EXPECT_THAT(verifySchedule(exchanges({0, 0, 1})).message,
              HasSubstr(R"("send1" of one GPU writes what task "receive0" of another reads)"));
  for (const std::vector<int64_t> &offsets : std::vector<std::vector<int64_t>>{{0}, {0, 1, 0}}) {
    Schedule schedule = exchanges(offsets);
    EXPECT_THAT(verifySchedule(schedule).message, HasSubstr("may be a step ahead"));
    schedule.gpus = 1;
    EXPECT_TRUE(verifySchedule(schedule).isSafe());
  }
}

TEST(SeveralGpus, GpuScopeOrdersNothingBetweenThem) {
  Schedule schedule = exchanges({0, 1, 2});
  schedule.systemEvents.erase(1);
  Finding finding = verifySchedule(schedule);
  EXPECT_EQ(finding.verdict, Verdict::Race);
  EXPECT_THAT(finding.message, HasSubstr(R"("sent1" has GPU scope)"));
}

TEST(SeveralGpus, ACounterMustNotRunAheadEither) {
  Schedule schedule = exchanges({0});
  schedule.buffers[0].isInbox = false;
  EXPECT_THAT(verifySchedule(schedule).message, HasSubstr("may be a step ahead"));
}

TEST(SeveralGpus, ASystemEventIsAwaitedWhole) {
  Schedule schedule = exchanges({0, 1});
  schedule.tasks[2].signals.push_back(0);
  EXPECT_EQ(verifySchedule(schedule).verdict, Verdict::Malformed);
}

/// Runs tasks whole, one at a time, and notes whether a read finds another step's or task's data.
class Execution {
public:
  Execution(const Schedule &schedule, uint64_t seed) : schedule(schedule), random(seed) {
    for (auto &ofGpu : speeds)
      for (uint32_t worker = 0; worker < schedule.workers; ++worker)
        ofGpu.push_back(uint64_t(1) << random() % 4 * 8);
  }

  bool goesWrong() {
    while (!isWrong) {
      std::vector<std::pair<uint32_t, uint32_t>> ready;
      std::vector<uint64_t> weights;
      for (uint32_t gpu = 0; gpu < kGpus; ++gpu)
        for (uint32_t task = 0; task < schedule.tasks.size(); ++task)
          if (isReady(gpu, task)) {
            ready.emplace_back(gpu, task);
            weights.push_back(speeds[gpu][*schedule.tasks[task].worker]);
          }
      if (ready.empty())
        break;
      auto [gpu, task] =
          ready[std::discrete_distribution<size_t>(weights.begin(), weights.end())(random)];
      run(gpu, task);
    }
    return isWrong;
  }

private:
  uint32_t stepOf(uint32_t gpu) const { return finished[gpu] / schedule.tasks.size(); }

  bool isReady(uint32_t gpu, uint32_t index) {
    const Schedule::Task &task = schedule.tasks[index];
    uint32_t step = stepOf(gpu);
    bool isFree = step < kSteps && runs[{gpu, index}] == step;
    for (uint32_t other = 0; other < index; ++other)
      isFree &= schedule.tasks[other].worker != task.worker || runs[{gpu, other}] > step;
    for (Schedule::Wait wait : task.waits)
      isFree &= counters[{gpu, wait.event}] >=
                (step + 1) * (schedule.systemEvents.contains(wait.event) ? kGpus : 1);
    return isFree;
  }

  void run(uint32_t gpu, uint32_t index) {
    const Schedule::Task &task = schedule.tasks[index];
    for (uint32_t other = 0; other < kGpus; ++other) {
      for (const Schedule::Region &read : task.reads)
        isWrong |= slots[{gpu, other, *schedule.buffers[read.buffer].arenaOffset}] !=
                   std::pair(stepOf(gpu) + 1, read.buffer);
      for (const Schedule::Region &write : task.writes)
        slots[{other, gpu, *schedule.buffers[write.buffer].arenaOffset}] = {stepOf(gpu) + 1,
                                                                            write.buffer};
      for (uint32_t event : task.signals)
        counters[{other, event}] += other == gpu || schedule.systemEvents.contains(event);
    }
    ++runs[{gpu, index}];
    ++finished[gpu];
  }

  const Schedule &schedule;
  std::mt19937_64 random;
  std::array<std::vector<uint64_t>, kGpus> speeds;
  std::array<size_t, kGpus> finished = {};
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> runs;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> counters;
  std::map<std::tuple<uint32_t, uint32_t, int64_t>, std::pair<uint32_t, uint32_t>> slots;
  bool isWrong = false;
};

TEST(SeveralGpus, RandomSchedulesAreSafeExactlyIfNoExecutionGoesWrong) {
  int safe = 0;
  int racy = 0;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    std::mt19937_64 random(seed);
    std::vector<int64_t> offsets(1 + random() % 4);
    for (int64_t &offset : offsets)
      offset = int64_t(random() % 5);
    Schedule schedule = exchanges(offsets, 2);
    for (Schedule::Task &task : schedule.tasks)
      task.worker = random() % 4 == 0;
    if (random() % 4 == 0)
      schedule.systemEvents.erase(random() % offsets.size());
    Schedule alone = schedule;
    alone.gpus = 1;
    if (!verifySchedule(alone).isSafe())
      continue;

    bool isSafe = verifySchedule(schedule).isSafe();
    bool goesWrong = false;
    for (uint64_t order = 0; order < (isSafe ? 15 : 2000) && !goesWrong; ++order)
      goesWrong = Execution(schedule, order).goesWrong();
    EXPECT_NE(isSafe, goesWrong) << seed;
    ++(isSafe ? safe : racy);
  }
  EXPECT_GT(safe, 20);
  EXPECT_GT(racy, 20);
}

} // namespace
} // namespace mpk
