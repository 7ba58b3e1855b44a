#ifndef MPK_PASSES_TASK_ORDERING_H
#define MPK_PASSES_TASK_ORDERING_H

#include "runtime/tasks/CheckedProgram.h"

namespace mpk {

/// What is sure to have ended before each task starts, in one form of step. It errs towards
/// knowing less: a wait for only some signallers, or for one written later, counts for nothing.
class Ordering {
public:
  /// For each worker, how many of its tasks have ended.
  using Clock = std::vector<uint32_t>;

  /// One for each form of step. Throws BadInput unless every task has a worker.
  static std::vector<Ordering> ofAllForms(const CheckedPlan &checked);

  bool isActive(uint32_t task) const { return active[task]; }
  bool skipsWaits(uint32_t task) const { return !active[task] && !idleTasksWait; }
  /// When the task has finished waiting.
  const Clock &atStart(uint32_t task) const { return starts[task]; }
  /// When its worker reaches the task.
  Clock whenReached(uint32_t task) const;
  /// What this wait of the task guarantees, or null.
  const Clock *afterWait(uint32_t task, Schedule::Wait wait) const;

  bool hasEnded(uint32_t task, const Clock &clock) const {
    return clock[workers[task]] > places[task];
  }
  void markEnded(uint32_t task, Clock &clock) const;
  Clock zero() const { return Clock(workerCount); }

  static void join(Clock &clock, const Clock &other);
  static bool isWithin(const Clock &clock, const Clock &bound);

private:
  struct Event {
    Clock clock;
    uint32_t signals = 0;
    uint32_t lastSignaller = 0;
  };

  Ordering(const CheckedPlan &checked, int64_t lastPosition);

  size_t workerCount;
  bool idleTasksWait;
  std::vector<uint32_t> workers;
  std::vector<uint32_t> places;
  std::vector<std::optional<uint32_t>> previousInQueue;
  std::vector<bool> active;
  std::vector<Clock> starts;
  std::vector<Event> events;
};

} // namespace mpk

#endif
