#include "runtime/tasks/StaticSchedule.h"

#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/Proof.h"
#include "runtime/verify/Replay.h"

#include <algorithm>
#include <queue>

namespace mpk {
namespace {

using verify::kNoTask;
using verify::Replay;

/// An order in which the tasks can run one at a time: the listed one, if that is such an order.
std::vector<uint32_t> executionOrder(const Schedule &schedule) {
  Replay replay(schedule);
  std::priority_queue<uint32_t, std::vector<uint32_t>, std::greater<>> ready;
  std::vector<uint32_t> order;
  while (order.size() < schedule.tasks.size()) {
    for (uint32_t task = replay.nextReady(); task != kNoTask; task = replay.nextReady())
      ready.push(task);
    order.push_back(ready.top());
    ready.pop();
    replay.finish(order.back());
  }
  return order;
}

/// Queues that follow one execution cannot deadlock. A task without a worker goes to the one that
/// has gone longest without a task.
void placeAlong(Program &program, const std::vector<uint32_t> &order) {
  std::vector<Task> tasks;
  std::vector<size_t> lastUse(program.options.workers);
  for (uint32_t index : order) {
    Task &task = tasks.emplace_back(std::move(program.tasks[index]));
    if (!task.worker)
      task.worker = std::ranges::min_element(lastUse) - lastUse.begin();
    lastUse[*task.worker] = tasks.size();
  }
  program.tasks = std::move(tasks);
}

std::string unusedEventName(const Program &program, std::string_view stem) {
  std::string name(stem);
  for (int number = 1; std::ranges::count(program.events, name) != 0; ++number)
    name = fmt::format("{}{}", stem, number);
  return name;
}

/// Lets the last task wait for the end of each queue that it does not follow yet.
void closeStep(Program &program, Replay replay) {
  std::map<uint32_t, uint32_t> lastInQueue;
  for (uint32_t task = 0; task < program.tasks.size(); ++task)
    lastInQueue[*program.tasks[task].worker] = task;
  Schedule::Wait wait{static_cast<uint32_t>(program.events.size()), 0};
  for (auto [worker, task] : lastInQueue)
    if (std::ranges::count(replay.runWithout(task), program.tasks.size() - 1) != 0) {
      program.tasks[task].signals.push_back(wait.event);
      ++wait.count;
    }
  if (wait.count == 0)
    return;
  program.tasks.back().waits.push_back(wait);
  program.events.push_back(unusedEventName(program, "step.end"));
}

void appendToArena(Program &program) {
  int64_t end = std::max(program.arenaBytes(), program.spanOf(BufferKind::Inbox).end);
  for (Buffer &buffer : program.buffers)
    if (buffer.isPlanned() && !buffer.offset) {
      buffer.offset = roundUp(end, kScratchAlignment);
      end = *buffer.offset + buffer.bytes();
    }
}

} // namespace

void makeStatic(Program &program, const Operations &operations) {
  auto longForm = [&] { return scheduleOf(program, operations, operations.stepForms().back()); };
  Schedule given = longForm();
  requireSafe(verifySchedule(given));
  placeAlong(program, executionOrder(given));
  closeStep(program, Replay(longForm()));
  appendToArena(program);
  program.idleTasksWait = false;
  program.idleTasksWait = !verifyProgram(program, operations).isSafe();
}

} // namespace mpk
