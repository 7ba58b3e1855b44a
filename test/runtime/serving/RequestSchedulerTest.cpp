// The scheduler against a model of the kernel, which hears late, reports late, and checks that
// every position it reads still holds what its request wrote there.

#include "runtime/serving/RequestScheduler.h"
#include "support/Arithmetic.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <numeric>
#include <random>

namespace mpk {
namespace {

RequestScheduler::CacheGroup groupOf(int64_t pages, int64_t window = 0) {
  RequestScheduler::CacheGroup group{std::vector<uint32_t>(pages), window};
  std::iota(group.pages.begin(), group.pages.end(), 0);
  return group;
}

class Simulation {
public:
  explicit Simulation(const RequestScheduler::Options &options)
      : scheduler(options), options(options), runs(options.slots) {
    for (const RequestScheduler::CacheGroup &group : options.groups)
      caches.emplace_back(group.pages.size() * options.pageSize);
  }

  void submit(int64_t length, int64_t positions, int64_t stopsAt) {
    scheduler.add(nextId, length, positions);
    open[nextId++] = {length, std::min(positions, stopsAt)};
  }

  void cancel(int64_t id) {
    if (!open.contains(id))
      return;
    bool isWaiting = !hasSlot(id);
    open.at(id).isCancelled = true;
    EXPECT_EQ(scheduler.cancel(id), isWaiting);
    if (isWaiting)
      open.erase(id);
  }

  /// The host takes the kernel's reports, and plans.
  void exchange() {
    for (size_t slot = 0; slot < runs.size(); ++slot)
      if (runs[slot])
        report(slot);
    std::vector<std::optional<RequestSlot>> before = scheduler.slots();
    scheduler.plan();
    checkPlan(before);
    checkPages();
  }

  /// The kernel reads the host's decisions.
  void listen() {
    for (size_t slot = 0; slot < runs.size(); ++slot) {
      const std::optional<RequestSlot> &told = scheduler.slots()[slot];
      if (!told || (runs[slot] && runs[slot]->status != Running))
        continue;
      if (!runs[slot])
        runs[slot] = Run{*told, told->position, open.at(told->request).length};
      runs[slot]->told = *told;
      if (told->isRecalled)
        runs[slot]->status = Recalled;
    }
  }

  void step() {
    for (std::optional<Run> &run : runs)
      if (run && run->status == Running)
        runRows(*run);
  }

  /// With a host that answers at once. It gives up long after all should be done.
  void drain() {
    for (int round = 0; round < 100000 && !open.empty(); ++round) {
      exchange();
      listen();
      step();
    }
    EXPECT_EQ(open.size(), 0U);
    for (const PagePool &pool : scheduler.pools())
      EXPECT_EQ(pool.freePages(), pool.size());
  }

  bool isIdle() const { return open.empty(); }

  RequestScheduler scheduler;
  int64_t nextId = 0;
  /// Steps in which a request had a slot and no page for its next position.
  int64_t stalls = 0;

private:
  enum Status { Running, Ended, Recalled };

  struct Open {
    int64_t length;
    int64_t lastPosition;
    bool isCancelled = false;
  };

  struct Run {
    RequestSlot told;
    int64_t position;
    int64_t promptLength;
    Status status = Running;
  };

  bool hasSlot(int64_t id) const {
    return std::ranges::any_of(scheduler.slots(),
                               [&](const auto &slot) { return slot && slot->request == id; });
  }

  void runRows(Run &run) {
    int64_t id = run.told.request;
    int64_t rows = std::clamp<int64_t>(run.promptLength - run.position, 1, options.prefillChunk);
    rows = std::min(rows, run.told.limit - run.position);
    stalls += rows == 0;
    for (size_t group = 0; rows != 0 && group < caches.size(); ++group) {
      auto cell = [&](int64_t position) -> auto & {
        uint32_t page = run.told.tables[group].pages.at(position / options.pageSize);
        return caches[group][page * options.pageSize + position % options.pageSize];
      };
      for (int64_t position = run.position; position < run.position + rows; ++position)
        cell(position) = {id, position};
      int64_t window = options.groups[group].window;
      int64_t first = window == 0 ? 0 : std::max<int64_t>(run.position + 1 - window, 0);
      for (int64_t position = first; position < run.position + rows; ++position)
        if (cell(position) != std::pair(id, position))
          FAIL() << "position " << position << " of request " << id << " is lost";
    }
    run.position += rows;
    // The length that it started with chose its rotary variants.
    for (int64_t limit : options.restartLengths)
      ASSERT_TRUE(run.promptLength > limit || run.position <= limit);
    if (run.position >= run.promptLength && run.position >= open.at(id).lastPosition)
      run.status = Ended;
  }

  void report(size_t slot) {
    const Run &run = *runs[slot];
    int64_t id = run.told.request;
    Open &request = open.at(id);
    request.length = std::max(request.length, run.position + 1);
    scheduler.advance(slot, run.position);
    if (run.status == Running)
      return;
    if (run.status == Ended)
      scheduler.finish(slot);
    else
      EXPECT_EQ(scheduler.vacate(slot), request.isCancelled);
    if (run.status == Ended || request.isCancelled)
      open.erase(id);
    runs[slot].reset();
  }

  void checkPlan(const std::vector<std::optional<RequestSlot>> &before) const {
    int64_t youngest = -1;
    for (const std::optional<RequestSlot> &slot : scheduler.slots())
      youngest = std::max(youngest, slot ? slot->request : -1);
    for (size_t index = 0; index < before.size(); ++index) {
      const std::optional<RequestSlot> &slot = scheduler.slots()[index];
      if (before[index]) {
        ASSERT_TRUE(slot && slot->request == before[index]->request);
        ASSERT_GE(slot->limit, before[index]->limit);
        ASSERT_TRUE(slot->isRecalled == before[index]->isRecalled || slot->request == youngest);
      } else if (slot) {
        ASSERT_GT(slot->limit, slot->position);
        for (auto older = open.begin(); older->first < slot->request; ++older)
          ASSERT_TRUE(hasSlot(older->first)) << slot->request << " passed " << older->first;
      }
    }
  }

  /// Each page is free or has one holder.
  void checkPages() const {
    for (size_t group = 0; group < caches.size(); ++group) {
      const PagePool &pool = scheduler.pools()[group];
      std::vector<int> holders(pool.size());
      for (const std::optional<RequestSlot> &slot : scheduler.slots()) {
        if (!slot)
          continue;
        const BlockTable &table = slot->tables[group];
        for (uint32_t page : std::span(table.pages).subspan(table.firstHeld))
          ++holders.at(page);
      }
      ASSERT_LE(std::ranges::max(holders), 1);
      ASSERT_EQ(std::ranges::count(holders, 0), pool.freePages());
    }
  }

  RequestScheduler::Options options;
  std::map<int64_t, Open> open;
  std::vector<std::optional<Run>> runs;
  /// For each group, the request and the position that each slot of the cache holds.
  std::vector<std::vector<std::pair<int64_t, int64_t>>> caches;
};

constexpr int64_t kLongest = 150;

/// Each pool has from the least that the longest request needs to a few times that.
RequestScheduler::Options randomOptions(std::mt19937_64 &random) {
  auto upTo = [&](int64_t most) { return int64_t(1 + random() % most); };
  RequestScheduler::Options options{.slots = upTo(6),
                                    .pageSize = upTo(2) == 1 ? upTo(5) : 16,
                                    .prefillChunk = upTo(20),
                                    .restartLengths = {},
                                    .groups = {}};
  while (upTo(3) == 1)
    options.restartLengths.insert(upTo(kLongest));
  for (int64_t groups = upTo(3); groups > 0; --groups) {
    int64_t window = upTo(2) == 1 ? 0 : upTo(60);
    int64_t least = window == 0 ? divideUp(kLongest, options.pageSize)
                                : divideUp(window - 1, options.pageSize) + 1;
    options.groups.push_back(groupOf(least - 1 + upTo(upTo(4) * least), window));
  }
  return options;
}

void submitAtRandom(Simulation &simulation, std::mt19937_64 &random) {
  auto positions = int64_t(1 + random() % kLongest);
  auto length = int64_t(1 + random() % (1 + random() % positions));
  simulation.submit(length, positions, int64_t(random() % (3 * kLongest)));
}

TEST(RequestScheduler, NoPageIsLostOrSharedAndEveryRequestEndsHoweverLateEitherSideIs) {
  int64_t timesPutAside = 0;
  for (uint64_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Simulation simulation(randomOptions(random));
    uint64_t hostDelay = 1 + random() % 20;
    for (int round = 0; round < 400; ++round) {
      if (random() % 25 == 0)
        submitAtRandom(simulation, random);
      if (random() % 60 == 0)
        simulation.cancel(int64_t(random() % (simulation.nextId + 1)));
      if (random() % hostDelay == 0)
        simulation.exchange();
      if (random() % 2 == 0)
        simulation.listen();
      simulation.step();
    }
    simulation.drain();
    timesPutAside += simulation.scheduler.timesPutAside();
  }
  EXPECT_GT(timesPutAside, 100);
}

TEST(RequestScheduler, WithEnoughPagesNoTokenWaitsForAHostThatIsSeveralStepsLate) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    std::mt19937_64 random(seed);
    RequestScheduler::Options options = randomOptions(random);
    options.restartLengths.clear();
    for (RequestScheduler::CacheGroup &group : options.groups)
      group = groupOf(options.slots * divideUp(kLongest, options.pageSize), group.window);
    Simulation simulation(options);
    for (int request = 0; request < 10; ++request)
      submitAtRandom(simulation, random);
    while (!simulation.isIdle()) {
      simulation.exchange();
      simulation.listen();
      for (int step = 0; step < 8; ++step)
        simulation.step();
    }
    EXPECT_EQ(simulation.stalls, 0) << seed;
    EXPECT_EQ(simulation.scheduler.timesPutAside(), 0) << seed;
  }
}

TEST(RequestScheduler, RequestsThatMayFillTheCacheRunTogetherUntilThePoolIsDry) {
  RequestScheduler scheduler({4, 16, 64, {}, {groupOf(12)}});
  for (int64_t id = 0; id < 3; ++id)
    scheduler.add(id, 10, 192);
  scheduler.plan();
  const auto &slots = scheduler.slots();
  for (size_t slot = 0; slot < 3; ++slot)
    EXPECT_EQ(slots[slot]->limit, 48);
  auto runAllTo = [&](int64_t position) {
    for (size_t slot = 0; slot < 3; ++slot)
      scheduler.advance(slot, position);
    scheduler.plan();
  };

  runAllTo(20);
  EXPECT_EQ(scheduler.pools()[0].freePages(), 0);
  runAllTo(55);
  EXPECT_EQ(scheduler.timesPutAside(), 0);
  runAllTo(56);
  EXPECT_TRUE(slots[2]->isRecalled);
  EXPECT_EQ(slots[0]->limit, 64);

  EXPECT_FALSE(scheduler.vacate(2));
  scheduler.plan();
  EXPECT_EQ(slots[0]->limit, 96);
  EXPECT_EQ(slots[1]->limit, 96);
  EXPECT_FALSE(slots[2]);
  scheduler.finish(0);
  scheduler.plan();
  EXPECT_EQ(slots[0]->request, 2);
  EXPECT_EQ(slots[0]->position, 0);
}

TEST(RequestScheduler, AGroupWithAWindowHoldsNoMorePagesAsTheSequenceGrows) {
  RequestScheduler scheduler({1, 16, 64, {}, {groupOf(100), groupOf(100, 64)}});
  scheduler.add(0, 1, 1600);
  for (int64_t position = 1; position < 1500; ++position) {
    scheduler.plan();
    ASSERT_GE(scheduler.pools()[1].freePages(), 100 - 8);
    scheduler.advance(0, position);
  }
  EXPECT_EQ(scheduler.pools()[0].freePages(), 4);
}

TEST(RequestScheduler, ALongPromptLeavesRoomInASmallPoolWithAWindow) {
  RequestScheduler scheduler({3, 16, 2048, {}, {groupOf(200), groupOf(60, 150)}});
  scheduler.add(0, 3, 203);
  scheduler.add(1, 1000, 1001);
  scheduler.add(2, 4, 5);
  scheduler.plan();
  for (const auto &slot : scheduler.slots())
    EXPECT_TRUE(slot.has_value());
}

} // namespace
} // namespace mpk
