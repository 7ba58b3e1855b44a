#include "test/runtime/verify/Oracle.h"

#include <algorithm>
#include <map>

namespace mpk::test {
namespace {

using Kind = Schedule::BufferKind;
using TaskSet = uint32_t;

bool has(TaskSet set, size_t task) { return (set >> task & 1) != 0; }

bool canStart(const Schedule &schedule, size_t index, TaskSet ended) {
  const Schedule::Task &task = schedule.tasks[index];
  for (size_t earlier = 0; earlier < index; ++earlier)
    if (task.worker && schedule.tasks[earlier].worker == task.worker && !has(ended, earlier))
      return false;
  return std::ranges::all_of(task.waits, [&](const Schedule::Wait &wait) {
    uint32_t counter = 0;
    for (size_t other = 0; other < schedule.tasks.size(); ++other)
      if (has(ended, other))
        counter += std::ranges::count(schedule.tasks[other].signals, wait.event);
    return counter >= wait.count;
  });
}

/// For each task, those that have ended in every state in which it can start. A task that never
/// starts keeps the full set, itself included.
std::vector<TaskSet> findPredecessors(const Schedule &schedule) {
  size_t tasks = schedule.tasks.size();
  std::vector<TaskSet> predecessors(tasks, ~TaskSet());
  std::vector<bool> reachable(size_t{1} << tasks);
  reachable[0] = true;
  for (TaskSet ended = 0; ended < reachable.size(); ++ended)
    for (size_t task = 0; task < tasks && reachable[ended]; ++task)
      if (!has(ended, task) && canStart(schedule, task, ended)) {
        predecessors[task] &= ended;
        reachable[ended | 1 << task] = true;
      }
  return predecessors;
}

struct Touch {
  size_t task;
  uint32_t buffer;
  bool writes;
};

/// By address space (a buffer, or -1 for the arena) and address.
using Touches = std::map<std::pair<int64_t, int64_t>, std::vector<Touch>>;

bool addTouches(const Schedule &schedule, const Schedule::Region &region, Touch touch,
                Touches &touches) {
  const Schedule::Buffer &buffer = schedule.buffers[region.buffer];
  int64_t space = buffer.arenaOffset ? -1 : int64_t{region.buffer};
  for (int64_t piece = 0; piece < region.repeat; ++piece)
    for (int64_t byte = 0; byte < region.size; ++byte) {
      int64_t offset = region.offset + piece * region.stride + byte;
      if (offset >= buffer.bytes)
        return false;
      touches[{space, buffer.arenaOffset.value_or(0) + offset}].push_back(touch);
    }
  return true;
}

bool races(const std::vector<Touch> &touches, const std::vector<TaskSet> &predecessors) {
  for (const Touch &a : touches)
    for (const Touch &b : touches)
      if (a.writes && a.task != b.task && !has(predecessors[a.task], b.task) &&
          !has(predecessors[b.task], a.task))
        return true;
  return false;
}

bool seesOwnBuffer(const Touch &read, const std::vector<Touch> &touches,
                   const std::vector<TaskSet> &predecessors) {
  const Touch *last = nullptr;
  for (const Touch &write : touches)
    if (write.writes && has(predecessors[read.task], write.task) &&
        (!last || !has(predecessors[last->task], write.task)))
      last = &write;
  return last && last->buffer == read.buffer;
}

bool isInitialized(const Schedule &schedule, Touches &touches,
                   const std::vector<TaskSet> &predecessors) {
  for (const auto &[address, list] : touches)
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
    if (has(predecessors[task], task))
      return Verdict::Deadlock;
  for (const auto &[address, list] : touches)
    if (races(list, predecessors))
      return Verdict::Race;
  if (std::optional<uint32_t> closing = options.closingTask)
    if ((predecessors[*closing] | 1 << *closing) != (TaskSet{1} << tasks) - 1)
      return Verdict::Race;
  return isInitialized(schedule, touches, predecessors) ? Verdict::Safe : Verdict::Uninitialized;
}

} // namespace mpk::test
