#include "runtime/tasks/WorkStealing.h"

#include <algorithm>

namespace mpk {
namespace {

std::optional<uint32_t> partialsOf(const Operator &op) {
  return op.kind == "attention" ? op.operand("partials") : std::nullopt;
}

Range bytesInArena(const Buffer &buffer) {
  return buffer.offset ? Range{*buffer.offset, *buffer.offset + buffer.bytes()} : Range{};
}

} // namespace

WorkStealing::WorkStealing(const CheckedPlan &checked)
    : program(checked.program), plan(checked.plan), users(checked.users),
      layouts(program.buffers.size()) {
  for (uint32_t index = 0; index < plan.operators.size(); ++index)
    if (std::optional<uint32_t> partials = partialsOf(plan.operators[index])) {
      Tile extent = checked[index].extent();
      layouts[*partials] = {extent[0].end, extent[1].end, program.buffers[*partials].columns()};
    }
}

std::vector<bool> WorkStealing::standApart() const {
  // Buffers at the same place and of the same layout count once.
  using Place = std::tuple<int64_t, int64_t, std::optional<Layout>>;
  auto placeOf = [&](uint32_t index) {
    Range bytes = bytesInArena(program.buffers[index]);
    return Place{bytes.begin, bytes.end, layouts[index]};
  };
  std::map<Place, bool> isApart;
  for (uint32_t index = 0; index < program.buffers.size(); ++index)
    isApart[placeOf(index)] = true;
  int64_t reached = 0;
  for (auto place = isApart.begin(); place != isApart.end(); ++place) {
    auto [begin, end, layout] = place->first;
    auto next = std::next(place);
    place->second = reached <= begin && (next == isApart.end() || get<0>(next->first) >= end);
    reached = std::max(reached, end);
  }
  std::vector<bool> apart(program.buffers.size());
  // Another reader would wait only for the tasks that it was told of.
  for (uint32_t index = 0; index < apart.size(); ++index)
    apart[index] = isApart[placeOf(index)] && users[index].size() == 2;
  return apart;
}

std::vector<std::optional<uint32_t>> WorkStealing::counters() const {
  std::vector<int64_t> taskCounts(plan.operators.size());
  for (const Task &task : plan.tasks)
    ++taskCounts[task.source];

  std::vector<std::optional<uint32_t>> firstCounters(plan.operators.size());
  std::vector<bool> apart = standApart();
  uint32_t count = 0;
  for (uint32_t index = 0; index < plan.operators.size(); ++index) {
    std::optional<uint32_t> partials = partialsOf(plan.operators[index]);
    if (!partials)
      continue;
    // The verifier leaves no gap, so no split has two tasks if the counts agree.
    const Layout &layout = layouts[*partials].value();
    if (taskCounts[index] == layout.heads * layout.splits && apart[*partials]) {
      firstCounters[index] = count;
      count += layout.heads;
    }
  }

  std::vector<std::optional<uint32_t>> byTask;
  byTask.reserve(plan.tasks.size());
  for (const Task &task : plan.tasks) {
    byTask.push_back(firstCounters[task.source]);
    if (byTask.back())
      *byTask.back() += task.tile[0].begin;
  }
  return byTask;
}

} // namespace mpk
