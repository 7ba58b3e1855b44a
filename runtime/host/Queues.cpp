#include "runtime/host/Queues.h"

#include "runtime/tasks/Experts.h"
#include "runtime/tasks/Teams.h"

#include <algorithm>
#include <utility>

namespace mpk {
namespace {

using device::TaskDescriptor;

/// What all tasks of an operator share.
TaskDescriptor describeOperator(const Program &program, const Operation &operation, uint32_t kind,
                                std::span<const Placement> placements) {
  TaskDescriptor descriptor{};
  descriptor.kind = kind;
  size_t stridedWeights = 0;
  for (unsigned slot = 0; slot < device::kMaxOperands; ++slot) {
    std::optional<uint32_t> index = operation.slots()[slot];
    if (!index)
      continue;
    const Placement &placement = placements[*index];
    descriptor.address[slot] = placement.address;
    descriptor.stride[slot] = placement.stride;
    if (program.buffers[*index].kind == BufferKind::Cache)
      std::ranges::copy(placement.innerStride, descriptor.innerStride);
    else if (program.buffers[*index].kind == BufferKind::Weight &&
             operation.layoutOf(slot) == WeightLayout::Any)
      descriptor.innerStride[stridedWeights++] = placement.innerStride[0];
  }
  return descriptor;
}

/// A program's events as the descriptors of one GPU name them.
class EventLinker {
public:
  EventLinker(const Program &program, int64_t gpu)
      : program(program), signallers(program.signallers()), gpu(gpu), gpus(program.options.gpus) {}

  device::Wait waitOf(Schedule::Wait wait) const {
    auto all = static_cast<uint32_t>(signallers[wait.event].size());
    if (!program.systemEvents.contains(wait.event))
      return {wait.event, wait.count, all};
    return {on(gpu, wait.event), gpus * wait.count, gpus * all};
  }

  /// Each GPU starts with the next, so that not all turn to one peer at once.
  std::vector<uint32_t> signalsOf(const Task &task) const {
    std::vector<uint32_t> signals;
    for (uint32_t event : task.signals)
      for (uint32_t turn = 1; turn <= gpus && program.systemEvents.contains(event); ++turn)
        signals.push_back(on((gpu + turn) % gpus, event));
    for (uint32_t event : task.signals)
      if (!program.systemEvents.contains(event))
        signals.push_back(event);
    return signals;
  }

private:
  static uint32_t on(uint32_t owner, uint32_t event) {
    return (owner + 1) << device::kEventGpuShift | event;
  }

  const Program &program;
  std::vector<std::vector<uint32_t>> signallers;
  uint32_t gpu;
  uint32_t gpus;
};

void enqueue(std::vector<TaskDescriptor> &queue, TaskDescriptor work, const Task &task,
             const EventLinker &linker, bool waitsWhenIdle) {
  TaskDescriptor relay{};
  relay.kind = device::kRelayKind;
  relay.activeFrom = waitsWhenIdle ? 0 : work.activeFrom;
  relay.id = work.id;
  relay.claimCounter = device::kNoCounter;

  auto relayWaits = [&] {
    TaskDescriptor &before = queue.emplace_back(relay);
    before.waitCount = std::exchange(work.waitCount, 0);
    std::ranges::copy(work.waits, before.waits);
  };
  for (Schedule::Wait wait : task.waits) {
    if (work.waitCount == device::kMaxWaits)
      relayWaits();
    work.waits[work.waitCount++] = linker.waitOf(wait);
  }
  if (work.waitCount != 0 && relay.activeFrom != work.activeFrom)
    relayWaits();
  queue.push_back(work);
  for (uint32_t event : linker.signalsOf(task)) {
    if (queue.back().signalCount == device::kMaxSignals)
      queue.push_back(relay);
    queue.back().signals[queue.back().signalCount++] = event;
  }
}

} // namespace

Queues linkQueues(const Artifact &artifact, const Operations &operations,
                  std::span<const Placement> placements, int64_t gpu) {
  const Program &program = artifact.program;
  std::vector<TaskDescriptor> byOperator;
  byOperator.reserve(program.operators.size());
  for (uint32_t i = 0; i < program.operators.size(); ++i)
    byOperator.push_back(
        describeOperator(program, operations[i], artifact.kernel.kinds[i], placements));

  EventLinker linker(program, gpu);
  std::vector<std::optional<uint32_t>> teams = Teams(program, operations).claiming();
  std::vector<bool> reusesRouting = findReusedRoutings(program, operations);
  auto events = static_cast<uint32_t>(program.events.size());
  Queues queues{.descriptors = {}, .starts = {0}, .counterCount = events};
  std::vector<std::vector<TaskDescriptor>> byWorker(program.options.workers);
  for (uint32_t id = 0; id < program.tasks.size(); ++id) {
    const Task &task = program.tasks[id];
    TaskDescriptor work = byOperator[task.source];
    work.id = id;
    work.claimCounter = teams[id] ? events + *teams[id] : device::kNoCounter;
    if (teams[id])
      queues.counterCount = std::max(queues.counterCount, work.claimCounter + 1);
    if (reusesRouting[id])
      device::setReusesRouting(work, true);
    work.activeFrom = operations.activeFrom(task);
    for (int axis : {0, 1})
      work.tile[axis] = {static_cast<uint32_t>(task.tile[axis].begin),
                         static_cast<uint32_t>(task.tile[axis].end)};
    enqueue(byWorker[*task.worker], work, task, linker, program.idleTasksWait);
  }

  queues.rankCount = 1;
  for (const std::vector<TaskDescriptor> &queue : byWorker) {
    bool isClosing = queues.ranks.size() == *program.tasks.back().worker;
    queues.ranks.push_back(isClosing || queue.empty() ? 0 : queues.rankCount++);
    queues.descriptors.insert(queues.descriptors.end(), queue.begin(), queue.end());
    queues.starts.push_back(queues.descriptors.size());
  }
  return queues;
}

} // namespace mpk
