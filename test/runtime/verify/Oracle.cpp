#include "test/runtime/verify/Oracle.h"

#include <algorithm>
#include <bitset>
#include <map>
#include <unordered_set>
#include <utility>

namespace mpk::test {
namespace {

using Kind = Schedule::BufferKind;
using TaskSet = std::bitset<kMaxOracleTasks>;

/// For each task, those that have ended in every state in which it can start. A task that never
/// starts keeps the full set, itself included.
std::vector<TaskSet> findPredecessors(const Schedule &schedule) {
  size_t tasks = schedule.tasks.size();
  std::vector<TaskSet> signallers(schedule.events.size());
  std::vector<TaskSet> queues(schedule.workers);
  std::vector<TaskSet> ahead(tasks);
  for (size_t task = 0; task < tasks; ++task) {
    for (uint32_t event : schedule.tasks[task].signals)
      signallers[event].set(task);
    if (std::optional<uint32_t> worker = schedule.tasks[task].worker) {
      ahead[task] = queues[*worker];
      queues[*worker].set(task);
    }
  }
  auto canStart = [&](size_t task, const TaskSet &ended) {
    return !ended[task] && (ahead[task] & ~ended).none() &&
           std::ranges::all_of(schedule.tasks[task].waits, [&](const Schedule::Wait &wait) {
             return (signallers[wait.event] & ended).count() >= wait.count;
           });
  };

  std::vector<TaskSet> predecessors(tasks, ~TaskSet());
  // Each round has the reachable states in which one more task has ended.
  for (std::unordered_set<TaskSet> states = {TaskSet()}; !states.empty();)
    for (const TaskSet &ended : std::exchange(states, {}))
      for (size_t task = 0; task < tasks; ++task)
        if (canStart(task, ended)) {
          predecessors[task] &= ended;
          states.insert(TaskSet(ended).set(task));
        }
  return predecessors;
}

struct Touch {
  size_t task;
  uint32_t buffer;
  bool writes;

  bool operator==(const Touch &) const = default;
};

/// By address space (a buffer, or -1 for the arena) and address.
using Touches = std::map<std::pair<int64_t, int64_t>, std::vector<Touch>>;

/// The same without addresses, and once for each run of bytes that are touched alike.
using Histories = std::vector<std::vector<Touch>>;

bool addTouches(const Schedule &schedule, const Schedule::Region &region, Touch touch,
                Touches &touches) {
  const Schedule::Buffer &buffer = schedule.buffers[region.buffer];
  int64_t space = buffer.arenaOffset ? -1 : int64_t{region.buffer};
  for (int64_t piece = 0; piece < region.repeat; ++piece)
    for (int64_t byte = 0; byte < region.size; ++byte) {
      int64_t offset = region.offset + piece * region.stride + byte;
      if (offset >= buffer.bytes)
        return false;
      if (buffer.kind != Kind::Weight)
        touches[{space, buffer.arenaOffset.value_or(0) + offset}].push_back(touch);
    }
  return true;
}

bool races(const std::vector<Touch> &touches, const std::vector<TaskSet> &predecessors) {
  for (const Touch &a : touches)
    for (const Touch &b : touches)
      if (a.writes && a.task != b.task && !predecessors[a.task][b.task] &&
          !predecessors[b.task][a.task])
        return true;
  return false;
}

bool seesOwnBuffer(const Touch &read, const std::vector<Touch> &touches,
                   const std::vector<TaskSet> &predecessors) {
  const Touch *last = nullptr;
  for (const Touch &write : touches)
    if (write.writes && predecessors[read.task][write.task] &&
        (!last || !predecessors[last->task][write.task]))
      last = &write;
  return last && last->buffer == read.buffer;
}

bool isInitialized(const Schedule &schedule, Touches &touches, const Histories &histories,
                   const std::vector<TaskSet> &predecessors) {
  for (const std::vector<Touch> &list : histories)
    for (const Touch &touch : list)
      if (!touch.writes && schedule.buffers[touch.buffer].kind >= Kind::Scratch &&
          !seesOwnBuffer(touch, list, predecessors))
        return false;
  for (int64_t buffer = 0; buffer < std::ssize(schedule.buffers); ++buffer)
    if (schedule.buffers[buffer].kind == Kind::Output)
      for (int64_t byte = 0; byte < schedule.buffers[buffer].bytes; ++byte)
        if (std::ranges::none_of(touches[{buffer, byte}], &Touch::writes))
          return false;
  return true;
}

} // namespace

Verdict bruteForceVerdict(const Schedule &schedule, const VerifyOptions &options) {
  size_t tasks = schedule.tasks.size();
  Touches touches;
  for (size_t task = 0; task < tasks; ++task)
    for (bool writes : {false, true})
      for (const auto &region : writes ? schedule.tasks[task].writes : schedule.tasks[task].reads)
        if (!addTouches(schedule, region, {task, region.buffer, writes}, touches))
          return Verdict::OutOfBounds;

  std::vector<TaskSet> predecessors = findPredecessors(schedule);
  for (size_t task = 0; task < tasks; ++task)
    if (predecessors[task][task])
      return Verdict::Deadlock;
  Histories histories;
  for (const auto &[address, list] : touches)
    if (histories.empty() || histories.back() != list)
      histories.push_back(list);
  for (const std::vector<Touch> &list : histories)
    if (races(list, predecessors))
      return Verdict::Race;
  if (std::optional<uint32_t> closing = options.closingTask)
    if (predecessors[*closing].count() != tasks - 1)
      return Verdict::Race;
  return isInitialized(schedule, touches, histories, predecessors) ? Verdict::Safe
                                                                   : Verdict::Uninitialized;
}

} // namespace mpk::test
