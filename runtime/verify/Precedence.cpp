#include "runtime/verify/Precedence.h"

#include <algorithm>

namespace mpk::verify {
namespace {

constexpr uint32_t kCovered = UINT32_MAX;
constexpr size_t kStampsPerBatch = 16 << 20;
/// Each batch sweeps all accesses. The queues of any real GPU fit in one, so time stays linear.
constexpr size_t kLeastChainsPerBatch = 192;

} // namespace

Precedence::Precedence(const Schedule &schedule, Replay &replay)
    : replay(replay), members(schedule.tasks.size()) {
  for (const Schedule::Task &task : schedule.tasks)
    groups.push_back(task.worker.value_or(schedule.workers));
}

void Precedence::stampNextBatch() {
  std::ranges::fill(members, Member());
  size_t chains = std::max(kLeastChainsPerBatch, kStampsPerBatch / (members.size() + 1));
  for (size_t chain = 0; chain < chains && hasMoreBatches(); ++chain) {
    if (chain == stampsByChain.size())
      stampsByChain.emplace_back(members.size());
    while (groups[firstUncovered] == kCovered)
      ++firstUncovered;
    stampChain(groups[firstUncovered], stampsByChain[chain].data());
  }
}

/// The chain is found on the way. Whatever becomes ready only after a task is released is preceded
/// by it, so the first such task of the group can be the next link. For a worker, that is its
/// queue.
void Precedence::stampChain(uint32_t group, uint32_t *stamps) {
  replay.restart();
  for (uint32_t released = 0;; ++released) {
    uint32_t held = kNoTask;
    for (uint32_t task = replay.nextReady(); task != kNoTask; task = replay.nextReady()) {
      stamps[task] = released;
      if (groups[task] == group && held == kNoTask)
        held = task;
      else
        replay.finish(task);
    }
    if (held == kNoTask)
      return;
    members[held] = {stamps, released};
    groups[held] = kCovered;
    ++coveredCount;
    replay.finish(held);
  }
}

} // namespace mpk::verify
