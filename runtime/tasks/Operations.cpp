#include "runtime/tasks/Operations.h"

#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/BufferRules.h"

#include <algorithm>

namespace mpk {
namespace {

void checkTile(const Operation &operation, const Tile &tile) {
  Tile extent = operation.extent();
  for (int axis : {0, 1}) {
    Range range = tile[axis];
    if (range.begin < 0 || range.size() < 1 || range.end > extent[axis].end)
      throw BadInput("a task has the range {}:{}; expected one within 0:{}", range.begin, range.end,
                     extent[axis].end);
    if (operation.takesOneIndex(axis) && range.size() != 1)
      throw BadInput("a task has the range {}:{}; expected a single index", range.begin, range.end);
  }
}

/// The verifier takes a task to read all its inputs before it writes, but real ones interleave.
void checkResultsStandApart(const Program &program, const Operation &operation, const Tile &tile) {
  std::vector<Access> accesses = operation.accesses(tile);
  for (const Access &written : accesses) {
    const Buffer &result = program.buffers[written.buffer];
    if (!written.writes || result.kind == BufferKind::Cache)
      continue;
    for (const Access &access : accesses) {
      const Buffer &other = program.buffers[access.buffer];
      bool shareArena = result.offset && other.offset &&
                        Range{*result.offset, *result.offset + result.bytes()}.overlaps(
                            {*other.offset, *other.offset + other.bytes()});
      if (&other == &result ? !access.writes : shareArena)
        throw BadInput("it writes '{}' over its operand '{}'; no task works in place", result.name,
                       other.name);
    }
  }
}

} // namespace

BufferUsers usersOfBuffers(const Program &program) {
  BufferUsers users(program.buffers.size());
  for (uint32_t index = 0; index < program.operators.size(); ++index)
    for (const auto &[role, buffer] : program.operators[index].operands)
      users[buffer].push_back(index);
  return users;
}

Operations::Operations(const Program &program) {
  program.options.check();
  checkBuffers(program);
  if (program.options.gpus == 1 &&
      (!program.systemEvents.empty() || program.bytesOfKind(BufferKind::Inbox) != 0))
    throw BadInput("it has inboxes or events of system scope, which need tensor_parallel");
  if (program.options.gpus != 1 && program.bytesOfKind(BufferKind::Inbox) == 0)
    throw BadInput("it is for {} GPUs, which exchange nothing", program.options.gpus);
  if (program.ports().size() > device::kMaxPorts)
    throw BadInput("it has {} inputs and outputs; the limit is {}", program.ports().size(),
                   device::kMaxPorts);

  BufferUsers users = usersOfBuffers(program);
  std::set<int64_t> thresholds = {0};
  uint32_t blamed = 0;
  try {
    for (; blamed < program.operators.size(); ++blamed) {
      operations.push_back(Operation::create({program, program.operators[blamed], users}));
      const Operation &operation = *operations.back();
      if (operation.ring() && sharedRing && operation.ring() != sharedRing)
        throw BadInput("its ring differs from an earlier operator's, and a kernel has one");
      if (operation.ring())
        sharedRing = operation.ring();
      checkResultsStandApart(program, operation, {{{0, 1}, {0, 1}}});
    }
    int64_t limit =
        taskSharedLimit(program.options.target) - (sharedRing ? sharedRing->sharedBytes() : 0);
    for (blamed = 0; blamed < operations.size(); ++blamed)
      if (operations[blamed]->sharedBytes() > limit)
        throw BadInput("it needs {} bytes of shared memory, and {} has {} for a task{}",
                       operations[blamed]->sharedBytes(), program.options.target.name,
                       std::max<int64_t>(limit, 0), sharedRing ? " beside the ring" : "");
    for (const Task &task : program.tasks) {
      blamed = task.source;
      checkTile(*operations[task.source], task.tile);
      thresholds.insert(activeFrom(task));
    }
  } catch (const BadInput &error) {
    throw BadOperator(program, blamed, error.what());
  }
  forms.assign(thresholds.begin(), thresholds.end());
}

int64_t Operations::sharedBytes() const {
  int64_t most = device::kStepSharedBytes;
  for (const auto &operation : operations)
    most = std::max(most, operation->sharedBytes());
  return most + (sharedRing ? sharedRing->sharedBytes() : 0);
}

std::optional<std::string> findGap(const Program &program, const Operations &operations) {
  std::vector<std::vector<Tile>> tiles(program.operators.size());
  for (const Task &task : program.tasks)
    tiles[task.source].push_back(task.tile);
  for (uint32_t index = 0; index < tiles.size(); ++index) {
    Tile extent = operations[index].extent();
    std::ranges::sort(tiles[index], {}, [](const Tile &tile) { return tile[1].begin; });
    // A gap starts at 0 or where some tile ends.
    std::set<int64_t> starts = {0};
    for (const Tile &tile : tiles[index])
      starts.insert(tile[0].end % extent[0].end);
    for (int64_t first : starts) {
      int64_t covered = 0;
      for (const Tile &tile : tiles[index])
        if (tile[0].overlaps({first, first + 1}) && tile[1].begin <= covered)
          covered = std::max(covered, tile[1].end);
      if (covered < extent[1].end)
        return fmt::format("no task of '{}' computes [{}, {}]", program.operators[index].name,
                           first, covered);
    }
  }
  return std::nullopt;
}

void requireWorkers(const Program &program) {
  for (const Task &task : program.tasks)
    if (!task.worker)
      throw BadOperator(program, task.source, "a task has no worker; mpk-place gives it one");
}

int64_t taskSharedLimit(const Target &target) {
  return target.sharedBytes - roundUp(sizeof(device::WorkerState), 128);
}

} // namespace mpk
