#include "runtime/tasks/Teams.h"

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

Teams::Teams(const Program &program, const Operations &operations)
    : program(program), layouts(program.buffers.size()) {
  for (uint32_t index = 0; index < program.operators.size(); ++index)
    if (std::optional<uint32_t> partials = partialsOf(program.operators[index])) {
      Tile extent = operations[index].extent();
      layouts[*partials] = {extent[0].end, extent[1].end, program.buffers[*partials].columns()};
    }
}

bool Teams::standsApart(uint32_t partials) const {
  const Buffer &own = program.buffers[partials];
  for (uint32_t index = 0; index < program.buffers.size(); ++index)
    if (const Buffer &other = program.buffers[index];
        bytesInArena(own).overlaps(bytesInArena(other)) &&
        (other.offset != own.offset || !mayShareBytes(partials, index)))
      return false;
  // Another reader would wait only for the tasks that it was told of.
  return std::ranges::count_if(program.operators, [&](const Operator &op) {
           return std::ranges::count(op.operands, partials,
                                     &std::pair<std::string, uint32_t>::second) != 0;
         }) == 2;
}

std::vector<std::optional<uint32_t>> Teams::claiming() const {
  std::vector<int64_t> taskCounts(program.operators.size());
  for (const Task &task : program.tasks)
    ++taskCounts[task.source];

  std::vector<std::optional<uint32_t>> firstTeams(program.operators.size());
  uint32_t teams = 0;
  for (uint32_t index = 0; index < program.operators.size(); ++index) {
    std::optional<uint32_t> partials = partialsOf(program.operators[index]);
    if (!partials)
      continue;
    // The verifier leaves no gap, so no split has two tasks if the counts agree.
    const Layout &layout = layouts[*partials].value();
    if (taskCounts[index] == layout.heads * layout.splits && standsApart(*partials)) {
      firstTeams[index] = teams;
      teams += layout.heads;
    }
  }

  std::vector<std::optional<uint32_t>> byTask;
  byTask.reserve(program.tasks.size());
  for (const Task &task : program.tasks) {
    byTask.push_back(firstTeams[task.source]);
    if (byTask.back())
      *byTask.back() += task.tile[0].begin;
  }
  return byTask;
}

} // namespace mpk
