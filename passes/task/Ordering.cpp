#include "passes/task/Ordering.h"

#include <algorithm>
#include <utility>

namespace mpk {

std::vector<Ordering> Ordering::ofAllForms(const CheckedPlan &checked) {
  checked.requireWorkers();
  std::vector<Ordering> orderings;
  for (int64_t lastPosition : checked.stepForms())
    orderings.push_back({checked, lastPosition});
  return orderings;
}

Ordering::Ordering(const CheckedPlan &checked, int64_t lastPosition)
    : workerCount(checked.program.options.workers), idleTasksWait(checked.plan.idleTasksWait),
      events(checked.plan.events.size(), {zero()}) {
  const Plan &plan = checked.plan;
  for (uint32_t task = 0; task < plan.tasks.size(); ++task)
    for (uint32_t event : plan.tasks[task].signals) {
      ++events[event].signals;
      events[event].lastSignaller = task;
    }

  std::vector<std::optional<uint32_t>> latest(workerCount);
  for (uint32_t index = 0; index < plan.tasks.size(); ++index) {
    const Task &task = plan.tasks[index];
    std::optional<uint32_t> previous = std::exchange(latest[*task.worker], index);
    workers.push_back(*task.worker);
    places.push_back(previous ? places[*previous] + 1 : 0);
    previousInQueue.push_back(previous);
    active.push_back(checked.activeFrom(task) <= lastPosition);

    Clock start = whenReached(index);
    for (Schedule::Wait wait : task.waits)
      if (const Clock *awaited = afterWait(index, wait))
        join(start, *awaited);
    for (uint32_t event : task.signals) {
      join(events[event].clock, start);
      markEnded(index, events[event].clock);
    }
    starts.push_back(std::move(start));
  }
}

Ordering::Clock Ordering::whenReached(uint32_t task) const {
  std::optional<uint32_t> previous = previousInQueue[task];
  if (!previous)
    return zero();
  Clock clock = starts[*previous];
  markEnded(*previous, clock);
  return clock;
}

const Ordering::Clock *Ordering::afterWait(uint32_t task, Schedule::Wait wait) const {
  const Event &event = events[wait.event];
  bool isKnown = !skipsWaits(task) && wait.count == event.signals && event.lastSignaller < task;
  return isKnown ? &event.clock : nullptr;
}

void Ordering::markEnded(uint32_t task, Clock &clock) const {
  clock[workers[task]] = std::max(clock[workers[task]], places[task] + 1);
}

void Ordering::join(Clock &clock, const Clock &other) {
  std::ranges::transform(clock, other, clock.begin(), std::ranges::max);
}

bool Ordering::isWithin(const Clock &clock, const Clock &bound) {
  return std::ranges::equal(clock, bound, std::less_equal());
}

} // namespace mpk
