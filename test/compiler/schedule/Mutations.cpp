#include "test/compiler/schedule/Mutations.h"

#include <algorithm>

namespace mpk::test {
namespace {

using Random = std::mt19937_64;

template <typename Items>
auto pick(Items &items, Random &random) {
  return items.begin() + random() % items.size();
}

/// Calls `edit` on one of the items that suit, if any does.
template <typename Item, typename Suits, typename Edit>
void editOne(std::vector<Item> &items, Random &random, Suits suits, Edit edit) {
  std::vector<Item *> suitable;
  for (Item &item : items)
    if (suits(item))
      suitable.push_back(&item);
  if (!suitable.empty())
    edit(**pick(suitable, random));
}

bool hasWaits(const Task &task) { return !task.waits.empty(); }

void dropWait(Program &program, Random &random) {
  editOne(program.mainPlan().tasks, random, hasWaits,
          [&](Task &task) { task.waits.erase(pick(task.waits, random)); });
}

void weakenWait(Program &program, Random &random) {
  editOne(program.mainPlan().tasks, random, hasWaits, [&](Task &task) {
    uint32_t &count = pick(task.waits, random)->count;
    count -= count > 1 ? 1 : 0;
  });
}

void dropSignal(Program &program, Random &random) {
  editOne(
      program.mainPlan().tasks, random, [](const Task &task) { return !task.signals.empty(); },
      [&](Task &task) { task.signals.erase(pick(task.signals, random)); });
}

void addEvent(Program &program, Random &random) {
  uint32_t event = program.mainPlan().events.size();
  program.mainPlan().events.push_back("added" + std::to_string(event));
  pick(program.mainPlan().tasks, random)->signals.push_back(event);
  pick(program.mainPlan().tasks, random)->waits.push_back({event, 1});
}

void moveTask(Program &program, Random &random) {
  pick(program.mainPlan().tasks, random)->worker = random() % program.options.workers;
}

void unplaceTask(Program &program, Random &random) {
  pick(program.mainPlan().tasks, random)->worker.reset();
}

void swapQueuePlaces(Program &program, Random &random) {
  auto first = pick(program.mainPlan().tasks, random);
  auto next =
      std::ranges::find(first + 1, program.mainPlan().tasks.end(), first->worker, &Task::worker);
  if (next != program.mainPlan().tasks.end())
    std::iter_swap(first, next);
}

/// The prompt plan's buffers are not in the file, and would take most of the draws.
void shiftOffset(Program &program, Random &random) {
  std::vector<bool> isPrompts = program.promptBuffers();
  auto isMovable = [&](const Buffer &buffer) {
    return buffer.offset.has_value() && !isPrompts[&buffer - program.buffers.data()];
  };
  int64_t end = 0;
  for (const Buffer &buffer : program.buffers)
    if (isMovable(buffer))
      end = std::max(end, buffer.offset.value() + buffer.bytes());
  editOne(program.buffers, random, isMovable,
          [&](Buffer &buffer) { buffer.offset = random() % (end / 16 + 8) * 16; });
}

constexpr Mutation kMutations[] = {
    {"drop a wait", dropWait},        {"weaken a wait", weakenWait},
    {"drop a signal", dropSignal},    {"add an event", addEvent},
    {"move a task", moveTask},        {"unplace a task", unplaceTask},
    {"swap places", swapQueuePlaces}, {"shift an offset", shiftOffset}};

} // namespace

std::span<const Mutation> mutations() { return kMutations; }

} // namespace mpk::test
