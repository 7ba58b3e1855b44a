#include "runtime/host/Queues.h"

#include "runtime/host/CacheLayout.h"

#include <algorithm>
#include <utility>

namespace mpk {
namespace {

using device::TaskDescriptor;

uint32_t narrow(int64_t stride, const Buffer &buffer) {
  if (stride > UINT32_MAX)
    throw BadInput("a page of '{}' is over 4 GiB; use a smaller --page-size", buffer.name);
  return stride;
}

/// What all tasks of an operator share.
TaskDescriptor describeOperator(const Program &program, const Operation &operation, uint32_t kind,
                                std::span<const uint64_t> addresses) {
  TaskDescriptor descriptor{};
  descriptor.kind = kind;
  for (size_t slot = 0; slot < device::kMaxOperands; ++slot) {
    std::optional<uint32_t> index = operation.slots()[slot];
    if (!index)
      continue;
    const Buffer &buffer = program.buffers[*index];
    descriptor.address[slot] = addresses[*index];
    descriptor.stride[slot] = buffer.pitch();
    if (buffer.kind == BufferKind::Cache) {
      CacheLayout layout(buffer, program.options.pageSize);
      descriptor.stride[slot] = narrow(layout.pageStride, buffer);
      descriptor.cacheTokenStride = layout.tokenStride;
      descriptor.cacheHeadStride = layout.headStride;
    }
  }
  return descriptor;
}

void enqueue(std::vector<TaskDescriptor> &queue, TaskDescriptor work, const Task &task,
             const std::vector<std::vector<uint32_t>> &signallers, bool waitsWhenIdle) {
  TaskDescriptor relay{};
  relay.kind = device::kRelayKind;
  relay.activeFrom = waitsWhenIdle ? 0 : work.activeFrom;
  relay.id = work.id;

  auto relayWaits = [&] {
    TaskDescriptor &before = queue.emplace_back(relay);
    before.waitCount = std::exchange(work.waitCount, 0);
    std::ranges::copy(work.waits, before.waits);
  };
  for (Schedule::Wait wait : task.waits) {
    if (work.waitCount == device::kMaxWaits)
      relayWaits();
    work.waits[work.waitCount++] = {wait.event, wait.count,
                                    static_cast<uint32_t>(signallers[wait.event].size())};
  }
  if (work.waitCount != 0 && relay.activeFrom != work.activeFrom)
    relayWaits();
  queue.push_back(work);
  for (uint32_t event : task.signals) {
    if (queue.back().signalCount == device::kMaxSignals)
      queue.push_back(relay);
    queue.back().signals[queue.back().signalCount++] = event;
  }
}

} // namespace

Queues linkQueues(const Artifact &artifact, const Operations &operations,
                  std::span<const uint64_t> addresses) {
  const Program &program = artifact.program;
  std::vector<TaskDescriptor> byOperator;
  byOperator.reserve(program.operators.size());
  for (uint32_t i = 0; i < program.operators.size(); ++i)
    byOperator.push_back(
        describeOperator(program, operations[i], artifact.kernel.kinds[i], addresses));

  std::vector<std::vector<uint32_t>> signallers = program.signallers();
  std::vector<std::vector<TaskDescriptor>> byWorker(program.options.workers);
  for (uint32_t id = 0; id < program.tasks.size(); ++id) {
    const Task &task = program.tasks[id];
    TaskDescriptor work = byOperator[task.source];
    work.id = id;
    work.activeFrom = operations.activeFrom(task);
    for (int axis : {0, 1})
      work.tile[axis] = {static_cast<uint32_t>(task.tile[axis].begin),
                         static_cast<uint32_t>(task.tile[axis].end)};
    enqueue(byWorker[*task.worker], work, task, signallers, program.idleTasksWait);
  }

  Queues queues{{}, {0}};
  for (const std::vector<TaskDescriptor> &queue : byWorker) {
    queues.descriptors.insert(queues.descriptors.end(), queue.begin(), queue.end());
    queues.starts.push_back(queues.descriptors.size());
  }
  return queues;
}

} // namespace mpk
