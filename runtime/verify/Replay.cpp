#include "runtime/verify/Replay.h"

#include <algorithm>
#include <numeric>

namespace mpk::verify {

Replay::Replay(const Schedule &schedule)
    : conditions(schedule.tasks.size()), ready(schedule.tasks.size()) {
  indexSignals(schedule);
  indexWaits(schedule);
  linkQueues(schedule);
  for (uint32_t task = 0; task < conditions.size(); ++task)
    if (conditions[task] == 0)
      readyAtStart.push_back(task);
  restart();
}

void Replay::indexSignals(const Schedule &schedule) {
  firstSignal.push_back(0);
  firstLevel.resize(schedule.events.size() + 1);
  for (const Schedule::Task &task : schedule.tasks) {
    signals.insert(signals.end(), task.signals.begin(), task.signals.end());
    firstSignal.push_back(signals.size());
  }
  for (uint32_t event : signals)
    ++firstLevel[event + 1];
  std::partial_sum(firstLevel.begin(), firstLevel.end(), firstLevel.begin());
}

void Replay::indexWaits(const Schedule &schedule) {
  std::vector<std::pair<size_t, uint32_t>> byLevel;
  for (uint32_t task = 0; task < schedule.tasks.size(); ++task)
    for (const Schedule::Wait &wait : schedule.tasks[task].waits) {
      ++conditions[task];
      if (wait.count <= signallers(wait.event))
        byLevel.emplace_back(firstLevel[wait.event] + wait.count - 1, task);
    }
  std::ranges::sort(byLevel);
  firstWaiter.resize(signals.size() + 1);
  for (auto [level, task] : byLevel) {
    ++firstWaiter[level + 1];
    waiters.push_back(task);
  }
  std::partial_sum(firstWaiter.begin(), firstWaiter.end(), firstWaiter.begin());
}

void Replay::linkQueues(const Schedule &schedule) {
  queueSuccessor.assign(schedule.tasks.size(), kNoTask);
  std::vector<uint32_t> tails(schedule.workers, kNoTask);
  for (uint32_t task = 0; task < schedule.tasks.size(); ++task) {
    std::optional<uint32_t> worker = schedule.tasks[task].worker;
    if (!worker)
      continue;
    if (tails[*worker] != kNoTask) {
      queueSuccessor[tails[*worker]] = task;
      ++conditions[task];
    }
    tails[*worker] = task;
  }
}

void Replay::restart() {
  nextLevel = firstLevel;
  unmet = conditions;
  std::ranges::copy(readyAtStart, ready.begin());
  readyCount = readyAtStart.size();
  handedOut = 0;
}

std::vector<uint32_t> Replay::runWithout(uint32_t heldBack) {
  restart();
  std::vector<uint32_t> order;
  for (uint32_t task = nextReady(); task != kNoTask; task = nextReady())
    if (task != heldBack) {
      finish(task);
      order.push_back(task);
    }
  return order;
}

} // namespace mpk::verify
