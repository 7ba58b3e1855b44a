#include "runtime/verify/Deadlock.h"

#include "runtime/verify/Wording.h"

#include <algorithm>

namespace mpk::verify {
namespace {

/// A cycle has at most two links for each worker, so only one of unplaced tasks gets this long on
/// any GPU. The notes always have the whole cycle.
constexpr size_t kLinksInMessage = 512;

/// The state in which a run has stopped. If no count exceeds its event's signallers, every stuck
/// task is held up by another, so following them leads into a cycle.
class Standstill {
public:
  Standstill(const Schedule &schedule, Replay &replay)
      : schedule(schedule), replay(replay), say(schedule), stuck(schedule.tasks.size(), true),
        places(schedule.tasks.size()), queueHeads(schedule.workers, kNoTask),
        stuckSignallers(schedule.events.size(), kNoTask) {
    for (uint32_t task : replay.runWithout())
      stuck[task] = false;
    std::vector<uint32_t> lengths(schedule.workers);
    for (uint32_t index = 0; index < stuck.size(); ++index) {
      const Schedule::Task &task = schedule.tasks[index];
      if (task.worker)
        places[index] = lengths[*task.worker]++;
      if (!stuck[index])
        continue;
      if (task.worker)
        queueHeads[*task.worker] = std::min(queueHeads[*task.worker], index);
      for (uint32_t event : task.signals)
        stuckSignallers[event] = std::min(stuckSignallers[event], index);
    }
  }

  Finding explain() const {
    Finding finding{Verdict::Deadlock,
                    fmt::format("{} of {} tasks never start, because of a cycle",
                                std::count(stuck.begin(), stuck.end(), true), stuck.size()),
                    {}};
    std::vector<uint32_t> tasks = cycle();
    for (uint32_t task : tasks) {
      finding.notes.push_back({task, describeHoldUp(task)});
      if (finding.notes.size() <= kLinksInMessage)
        finding.message += fmt::format("{} {} {}", task == tasks[0] ? ":" : ";", say.task(task),
                                       finding.notes.back().message);
    }
    if (tasks.size() > kLinksInMessage)
      finding.message += fmt::format("; and {} more links", tasks.size() - kLinksInMessage);
    return finding;
  }

private:
  bool isBehindInQueue(uint32_t task) const {
    std::optional<uint32_t> worker = schedule.tasks[task].worker;
    return worker && queueHeads[*worker] != task;
  }

  const Schedule::Wait &unmetWait(uint32_t task) const {
    return *std::ranges::find_if(schedule.tasks[task].waits, [&](const Schedule::Wait &wait) {
      return replay.counter(wait.event) < wait.count;
    });
  }

  uint32_t heldUpBy(uint32_t task) const {
    return isBehindInQueue(task) ? queueHeads[*schedule.tasks[task].worker]
                                 : stuckSignallers[unmetWait(task).event];
  }

  /// Starts at the task listed first, which waits for one listed after it.
  std::vector<uint32_t> cycle() const {
    std::vector<bool> visited(stuck.size());
    uint32_t start = std::find(stuck.begin(), stuck.end(), true) - stuck.begin();
    for (; !visited[start]; start = heldUpBy(start))
      visited[start] = true;
    std::vector<uint32_t> tasks = {start};
    for (uint32_t task = heldUpBy(start); task != start; task = heldUpBy(task))
      tasks.push_back(task);
    std::ranges::rotate(tasks, std::ranges::min_element(tasks));
    return tasks;
  }

  std::string describeHoldUp(uint32_t task) const {
    uint32_t other = heldUpBy(task);
    if (isBehindInQueue(task))
      return fmt::format("is at place {} in the queue of worker {}, behind {} at place {}",
                         places[task], *schedule.tasks[task].worker, say.task(other),
                         places[other]);
    const Schedule::Wait &wait = unmetWait(task);
    return fmt::format("waits for {} to reach {}, but it stays at {} without {}",
                       say.event(wait.event), wait.count, replay.counter(wait.event),
                       say.task(other));
  }

  const Schedule &schedule;
  const Replay &replay;
  Wording say;
  std::vector<bool> stuck;
  std::vector<uint32_t> places;
  /// The first stuck task of each worker, and the first that would signal each event.
  std::vector<uint32_t> queueHeads, stuckSignallers;
};

} // namespace

Finding explainDeadlock(const Schedule &schedule, Replay &replay) {
  Wording say(schedule);
  for (uint32_t task = 0; task < schedule.tasks.size(); ++task)
    for (const Schedule::Wait &wait : schedule.tasks[task].waits)
      if (size_t signallers = replay.signallers(wait.event); wait.count > signallers)
        return say.blame(
            Verdict::Deadlock, task,
            fmt::format("waits for {} to reach {}, but the number of tasks that signal "
                        "it is {}; lower the count or add the missing signals",
                        say.event(wait.event), wait.count, signallers));
  return Standstill(schedule, replay).explain();
}

} // namespace mpk::verify
