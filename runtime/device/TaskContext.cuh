#ifndef MPK_RUNTIME_DEVICE_TASKCONTEXT_CUH
#define MPK_RUNTIME_DEVICE_TASKCONTEXT_CUH

#include "runtime/device/Arithmetic.h"
#include "runtime/device/Events.cuh"

namespace mpk::device {

MPK_DEVICE const Segment &segmentOf(const Step &step, U32 row) {
  const Segment *segment = step.segment;
#pragma unroll 1
  while (row >= segment->firstRow + segment->rowCount)
    ++segment;
  return *segment;
}

MPK_DEVICE U32 positionOfRow(const Step &step, U32 row) {
  const Segment &segment = segmentOf(step, row);
  return segment.firstPosition + row - segment.firstRow;
}

MPK_DEVICE U32 tokenOfRow(const LaunchParams &launch, const Step &step, U32 row) {
  if (step.isPrompt == 0)
    return step.token[row];
  const Segment &segment = segmentOf(step, row);
  U32 index = step.token[&segment - step.segment] + row - segment.firstRow;
  const List &tokens = launch.promptTokens;
  return tokens.address == 0 ? index : ptx::loadWord(tokens.address + index * tokens.entryBytes);
}

/// A task that writes an output works only on the rows that the step asks for.
template <typename Config>
MPK_DEVICE U32 rowCountOf(const Step &step) {
  return Config::kOnOutputRows ? step.outputCount : step.rowCount;
}

/// What a task sees. A task is a type with `static bool run(const TaskContext &)`, which every
/// thread of the block calls. It starts the loads that depend on no other task, calls
/// awaitInputs() exactly once, and returns false at once if that does.
struct TaskContext {
  const LaunchParams &launch;
  WorkerState &worker;
  const TaskDescriptor &task;
  /// Dynamic shared memory. Nothing in it outlives the task, but for a routing that the next
  /// reuses.
  char *shared;
  U32 thread;

  /// The same context, from which the compiler must derive addresses anew. It keeps those of one
  /// phase from being computed early and held in registers through another.
  MPK_DEVICE TaskContext afresh() const {
    return {launch, worker, task, shared, ptx::threadIndex()};
  }

  MPK_DEVICE U32 warp() const { return thread / kWarpSize; }
  MPK_DEVICE U32 lane() const { return thread % kWarpSize; }
  MPK_DEVICE const Step &step() const { return worker.step; }

  MPK_DEVICE U64 address(U32 operand) const { return task.address[operand]; }
  /// For a network's input or output, of which the descriptor has only the number.
  MPK_DEVICE U64 port(U32 operand) const {
    return static_cast<const NetworkLaunchParams &>(launch).ports[U32(task.address[operand])];
  }
  /// The same for a decoder's.
  MPK_DEVICE const NamedOutput &namedOutput(U32 operand) const {
    return static_cast<const DecoderLaunchParams &>(launch).outputs[U32(task.address[operand])];
  }
  MPK_DEVICE U64 row(U32 operand, U32 index) const {
    return task.address[operand] + U64(index) * task.stride[operand];
  }

  /// The step's logits go where the launch says, so that no table holds the caller's address.
  MPK_DEVICE U64 resultRow(U32 index) const {
    return launch.results.rows + U64(index) * launch.results.rowStride;
  }
  template <typename Config>
  MPK_DEVICE U64 outputRow(U32 operand, U32 index) const {
    return Config::kWritesResults ? resultRow(index) : row(operand, index);
  }

  template <typename Config>
  MPK_DEVICE U32 rowCount() const {
    return rowCountOf<Config>(step());
  }

  /// The step's rows that belong to an axis of the tile.
  MPK_DEVICE Range rowsOfTile(U32 axis) const {
    Range rows = task.tile[axis];
    U32 count = step().rowCount;
    if (step().isPrompt != 0)
      return {rows.begin * count / launch.promptRows, rows.end * count / launch.promptRows};
    return {rows.begin, smaller(rows.end, count)};
  }
  /// For a task that takes all rows, but in a prompt's step those of tile 1.
  template <bool OnOutputRows>
  MPK_DEVICE Range mappedRows() const {
    if (!OnOutputRows && step().isPrompt != 0)
      return rowsOfTile(1);
    return {0, OnOutputRows ? step().outputCount : step().rowCount};
  }
  /// A team member's part of so many rows.
  MPK_DEVICE Range ownRows(U32 count) const {
    return {count * task.team.member / task.team.members,
            count * (task.team.member + 1) / task.team.members};
  }

  /// Where a task finds the inputs for its row `index`.
  template <typename Config>
  MPK_DEVICE U32 inputRow(U32 index) const {
    return Config::kOnOutputRows ? step().outputRow[index] : index;
  }

  /// One thread keeps the time, so that a task's marks are in order.
  MPK_DEVICE void mark([[maybe_unused]] Mark reached) const {
#ifdef MPK_TRACES
    if (thread == kEventWarp * kWarpSize) {
      U64 now = ptx::nanoseconds();
      U32 place = worker.places[&task != worker.descriptors];
      ptx::storePair(launch.trace + place * sizeof(TaskTimes) + U32(reached) * sizeof(U64),
                     U32(now), U32(now >> 32));
    }
    ptx::syncWarp();
#endif
  }

  /// Gives all threads the same answer, so that the block leaves as one.
  MPK_DEVICE bool awaitInputs() const {
    bool failed = false;
    mark(Mark::Waiting);
    if (warp() == kEventWarp) {
      if (lane() < task.waitCount) {
        const Wait &wait = task.waits[lane()];
        int missing = awaitSignals(launch, counterAddress(launch, wait.event),
                                   worker.epoch * wait.signallers + wait.count);
        failed = missing > 0;
        wait.count = missing;
      }
      ptx::syncWarp();
    }
    failed = ptx::syncBlockAny(failed);
    ptx::label(task.id | kHasWaited);
    mark(Mark::Ready);
    return !failed;
  }
};

} // namespace mpk::device

#endif
