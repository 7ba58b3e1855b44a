#include "runtime/tasks/StaticSchedule.h"

#include "runtime/tasks/Proof.h"
#include "runtime/verify/Replay.h"
#include "support/Arithmetic.h"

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
void placeAlong(Plan &plan, int64_t workers, const std::vector<uint32_t> &order) {
  std::vector<Task> tasks;
  std::vector<size_t> lastUse(workers);
  for (uint32_t index : order) {
    Task &task = tasks.emplace_back(std::move(plan.tasks[index]));
    if (!task.worker)
      task.worker = std::ranges::min_element(lastUse) - lastUse.begin();
    lastUse[*task.worker] = tasks.size();
  }
  plan.tasks = std::move(tasks);
}

std::string unusedEventName(const Plan &plan, std::string_view stem) {
  std::string name(stem);
  for (int number = 1; std::ranges::count(plan.events, name) != 0; ++number)
    name = fmt::format("{}{}", stem, number);
  return name;
}

/// Lets the last task wait for the end of each queue that it does not follow yet.
void closeStep(Plan &plan, Replay replay) {
  std::map<uint32_t, uint32_t> lastInQueue;
  for (uint32_t task = 0; task < plan.tasks.size(); ++task)
    lastInQueue[*plan.tasks[task].worker] = task;
  Schedule::Wait wait{static_cast<uint32_t>(plan.events.size()), 0};
  for (auto [worker, task] : lastInQueue)
    if (std::ranges::count(replay.runWithout(task), plan.tasks.size() - 1) != 0) {
      plan.tasks[task].signals.push_back(wait.event);
      ++wait.count;
    }
  if (wait.count == 0)
    return;
  plan.tasks.back().waits.push_back(wait);
  plan.events.push_back(unusedEventName(plan, "step.end"));
}

} // namespace

void appendToArena(Program &program) {
  int64_t end = std::max(program.arenaBytes(), program.spanOf(BufferKind::Inbox).end);
  std::vector<bool> isPrompts = program.promptBuffers();
  for (Buffer &buffer : program.buffers)
    if (buffer.isPlanned() && !buffer.offset && !isPrompts[&buffer - program.buffers.data()]) {
      buffer.offset = roundUp(end, kScratchAlignment);
      end = *buffer.offset + buffer.bytes();
    }
}

void makeStatic(Plan &plan, const CheckedPlan &checked) {
  auto longForm = [&] { return scheduleOf(checked, checked.stepForms().back()); };
  Schedule given = longForm();
  requireSafe(verifySchedule(given));
  placeAlong(plan, checked.program.options.workers, executionOrder(given));
  closeStep(plan, Replay(longForm()));
  plan.idleTasksWait = false;
  plan.idleTasksWait = !verifyPlan(checked).isSafe();
}

} // namespace mpk
