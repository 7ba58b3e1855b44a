#ifndef MPK_RUNTIME_VERIFY_REPLAY_H
#define MPK_RUNTIME_VERIFY_REPLAY_H

#include "runtime/verify/Schedule.h"

namespace mpk::verify {

constexpr uint32_t kNoTask = UINT32_MAX;

/// An execution of a well-formed schedule, in which the caller decides when each task ends.
/// Counters only grow, so which tasks become ready does not depend on the order of the others.
class Replay {
public:
  explicit Replay(const Schedule &schedule);

  void restart();

  /// Hands out each task once, when it may start. kNoTask when there is none now.
  uint32_t nextReady() { return handedOut < readyCount ? ready[handedOut++] : kNoTask; }

  void finish(uint32_t task) {
    for (size_t i = firstSignal[task]; i < firstSignal[task + 1]; ++i) {
      size_t level = nextLevel[signals[i]]++;
      for (size_t j = firstWaiter[level]; j < firstWaiter[level + 1]; ++j)
        satisfy(waiters[j]);
    }
    if (queueSuccessor[task] != kNoTask)
      satisfy(queueSuccessor[task]);
  }

  /// Restarts and runs all that can run while `heldBack` does not end. Returns the order.
  std::vector<uint32_t> runWithout(uint32_t heldBack = kNoTask);

  size_t counter(uint32_t event) const { return nextLevel[event] - firstLevel[event]; }
  size_t signallers(uint32_t event) const { return firstLevel[event + 1] - firstLevel[event]; }

private:
  void indexSignals(const Schedule &schedule);
  void indexWaits(const Schedule &schedule);
  void linkQueues(const Schedule &schedule);

  void satisfy(uint32_t task) {
    if (--unmet[task] == 0)
      ready[readyCount++] = task;
  }

  // A level is one value that one event's counter can reach. Each `first` array has an entry per
  // task, event or level and one more, and delimits ranges of the flat array that it names.
  std::vector<size_t> firstSignal, firstLevel, firstWaiter;
  std::vector<uint32_t> signals, waiters;
  std::vector<uint32_t> queueSuccessor;
  /// Per task: its waits, and one more if it is behind another in a queue.
  std::vector<uint32_t> conditions;
  std::vector<uint32_t> readyAtStart;

  std::vector<size_t> nextLevel;
  std::vector<uint32_t> unmet;
  std::vector<uint32_t> ready;
  size_t readyCount = 0;
  size_t handedOut = 0;
};

} // namespace mpk::verify

#endif
