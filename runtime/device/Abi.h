// The structures that host and kernel share. NVRTC compiles this file too, so it includes nothing.

#ifndef MPK_RUNTIME_DEVICE_ABI_H
#define MPK_RUNTIME_DEVICE_ABI_H

namespace mpk::device {

using U32 = unsigned;
using U64 = unsigned long long;

/// Raise it with any change to this file, or to what a task reads and writes: an artifact of
/// another version is compiled again from its graph.
constexpr U32 kAbiVersion = 2;

constexpr U32 kWarpSize = 32;
constexpr U32 kWarps = 16;
/// The threads that run tasks.
constexpr U32 kThreads = kWarps * kWarpSize;
/// The further warps of a kernel with a ring. One alone issues a bulk copy only every 45 ns.
constexpr U32 kLoaderWarps = 4;
constexpr U32 kRingControlBytes = 512;
constexpr U32 kMaxRows = 64;
/// The rows of one `mma`. Steps with no more than this take the narrow body of a task.
constexpr U32 kRowTile = 8;

/// Consecutive rows of a step that continue one sequence.
struct Segment {
  U32 firstRow;
  U32 rowCount;
  U32 firstPosition;
  /// The row of the block table that lists its pages.
  U32 sequence;
};

/// A last position at which no task is idle.
constexpr U32 kEveryTask = ~0U;

/// What one pass through the task graph works on. A row is one token of one sequence.
struct alignas(16) Step {
  U32 rowCount;
  U32 segmentCount;
  U32 outputCount;
  /// kEveryTask if the step has any sequence but the first.
  U32 lastPosition;
  /// The kernel ends before this step. If it has rows, the next launch runs it.
  U32 leave;
  U32 reserved[3];
  U32 token[kMaxRows];
  /// The rows that go through the output head.
  U32 outputRow[kMaxRows];
  Segment segment[kMaxRows];
};

constexpr U32 kMaxOperands = 10;
constexpr U32 kMaxWaits = 4;
constexpr U32 kMaxSignals = 12;

/// Counters are never reset, so in step `epoch` this waits for `epoch * signallers + count`.
struct Wait {
  U32 event;
  U32 count;
  U32 signallers;
};

struct Range {
  U32 begin;
  U32 end;
};

/// One entry of a worker's queue.
struct alignas(16) TaskDescriptor {
  U32 kind;
  /// The task has no work in a step whose last position is below this, and skips its waits.
  U32 activeFrom;
  /// For messages: its index in the program.
  U32 id;
  unsigned short waitCount;
  unsigned short signalCount;
  Range tile[2];
  U64 address[kMaxOperands];
  /// Bytes from one row of a matrix, or one page of a cache, to the next.
  U32 stride[kMaxOperands];
  U32 cacheTokenStride;
  U32 cacheHeadStride;
  Wait waits[kMaxWaits];
  U32 signals[kMaxSignals];
};
static_assert(sizeof(TaskDescriptor) == 256, "a descriptor is two cache lines");

/// The kind of an entry that only waits and signals, for a task whose lists do not fit in one.
constexpr U32 kRelayKind = ~0U;

/// Counters have a cache line each, so that polls of one do not delay signals to another.
constexpr U32 kCounterBytes = 128;
/// Stands for the event that ends a step, in a Fault.
constexpr U32 kStepEvent = ~0U;

/// For the virtual GPU's checked mode, a warp labels itself with its task's id, plus this once the
/// task has waited.
constexpr U32 kHasWaited = 1U << 31;
/// The bits from here to kHasWaited hold 1 + a row, while the warp may touch no other of scratch.
constexpr U32 kLabelRowShift = 24;
constexpr U32 kOutsideTasks = ~0U;

enum class FaultCode : U32 { None, TimedOut, Cancelled, LogitsNotFinite };

/// The first fault wins and is sticky: launches exit at once until the host clears it.
struct Fault {
  FaultCode code;
  U32 task;
  U32 event;
  U32 missingSignals;
};

struct Control {
  /// Steps finished so far. It is both the event that starts a step and the epoch of all others.
  alignas(kCounterBytes) U32 steps;
  alignas(kCounterBytes) Fault fault;
};

/// One request for the token loop. Addresses are device addresses.
struct Generation {
  /// Zero makes the launch a single step.
  U32 maxTokens;
  U32 promptLength;
  U32 chunkRows;
  U32 stopCount;
  U64 prompt;
  U64 stopTokens;
  /// The graph's outputs.
  U64 chosenToken;
  U64 logits;
  U32 vocabulary;
  /// Where row i of float32 logits is kept for token i, or 0.
  U64 keptLogits;
  /// Host memory, zero at launch. Word i becomes 1 + token i, so one store carries value and flag.
  U64 mailbox;
  /// Host memory. The host sets it to stop the kernel.
  U64 cancel;
  /// The kernel leaves between steps once it has run this long, for a watchdog's sake.
  U64 sliceNanoseconds;
};

/// What a task has come to. Only a task that streams weights or a cache has the middle two.
enum class Mark : U32 { Begun, Waiting, Ready, Streaming, Streamed, Ended };

/// `%globaltimer` at each mark, or 0 at those that the task did not pass.
struct TaskTimes {
  U64 nanoseconds[U32(Mark::Ended) + 1];
};

struct LaunchParams {
  /// All queues in a row; worker w owns entries queueStarts[w] to queueStarts[w + 1].
  U64 descriptors;
  U64 queueStarts;
  U64 counters;
  U64 control;
  U64 step;
  U64 blockTable;
  U32 blockTableStride;
  /// The worker whose last task follows all others. It ends the step.
  U32 closingWorker;
  U64 waitLimitNanoseconds;
  /// TaskTimes for each descriptor. Only a kernel compiled to trace writes them.
  U64 trace;
  Generation generation;
};

/// The static shared memory of a block. Tasks use dynamic shared memory alone.
struct WorkerState {
  Step step;
  TaskDescriptor descriptors[2];
  U64 startTime;
  U32 epoch;
  /// Its places among the descriptors. The tasks leave no registers for this.
  Range queue;
  /// The current descriptor's, when tracing.
  U32 place;
};

} // namespace mpk::device

#endif
