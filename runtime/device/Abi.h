// The structures that host and kernel share. NVRTC compiles this file too, so it includes nothing.

#ifndef MPK_RUNTIME_DEVICE_ABI_H
#define MPK_RUNTIME_DEVICE_ABI_H

namespace mpk::device {

using U32 = unsigned;
using U64 = unsigned long long;

constexpr U32 kWarpSize = 32;
constexpr U32 kWarps = 16;
/// The threads that run tasks.
constexpr U32 kThreads = kWarps * kWarpSize;
/// The further warps of a kernel with a ring. One alone issues a bulk copy only every 45 ns.
constexpr U32 kLoaderWarps = 4;
/// The most that each thread of a block with loaders can have.
constexpr U32 kRegistersBesideLoaders = 96;
/// Of a decode step, and of any step's outputs. Each plan has a limit of its own, up to this.
constexpr U32 kMaxRows = 64;
constexpr U32 kMaxPromptRows = 8192;
constexpr U32 kMaxSequences = 64;
/// The rows of one `mma`.
constexpr U32 kRowTile = 8;
constexpr U32 kMaxPlans = 4;

/// Consecutive rows of a step that continue one sequence.
struct Segment {
  U32 firstRow;
  U32 rowCount;
  U32 firstPosition;
  /// The entry at which its pages start, in the block table of every cache group.
  U32 pages;
};

/// A last position at which no task is idle.
constexpr U32 kEveryTask = ~0U;

/// What one pass through the task graph works on. A row is one token of one sequence.
struct alignas(16) Step {
  /// Without rows, the kernel leaves.
  U32 rowCount;
  U32 segmentCount;
  U32 outputCount;
  /// kEveryTask if the step has several segments.
  U32 lastPosition;
  /// Whether any output's token is drawn at random.
  U32 samples;
  /// Whether it takes the prompt plan.
  U32 isPrompt;
  U32 reserved[2];
  /// For each row. A prompt has too many, so there each segment has the index of its first in
  /// LaunchParams::promptTokens.
  U32 token[kMaxRows];
  /// The rows that go through the output head.
  U32 outputRow[kMaxRows];
  Segment segment[kMaxSequences];
  /// For each segment, the length of sequence that chooses the variant of a rotary table.
  U32 reach[kMaxSequences];
};

constexpr U32 kMaxOperands = 10;
constexpr U32 kMaxWaits = 4;
constexpr U32 kMaxSignals = 11;
constexpr U32 kNoCounter = ~0U;

constexpr U32 kMaxGpus = 8;
/// In a descriptor, an event of system scope has from this bit on 1 + the GPU whose counter is
/// meant. Those come first among its signals.
constexpr U32 kEventGpuShift = 28;

/// Counters are never reset, so in step `epoch` this waits for `epoch * signallers + count`.
struct Wait {
  U32 event;
  /// In a worker's copy, the wait leaves here the signals that it still missed.
  mutable int count;
  U32 signallers;
};

struct Range {
  U32 begin;
  U32 end;
};

/// The tasks of a *team* deal out their operator's work as they run, by the rows of the step.
struct TeamWork {
  U32 member;
  U32 members;
  /// Of a product, so that those of all sizes run the same code.
  U32 width;
  U32 depth;
};

/// One entry of a worker's queue.
struct alignas(16) TaskDescriptor {
  U32 kind;
  /// The task has no work in a step whose last position is below this, and skips its waits.
  U32 activeFrom;
  /// For messages: its number among the tasks of all plans.
  U32 id;
  unsigned char waitCount;
  unsigned char signalCount;
  /// For experts: the task before it in the queue leaves their routing in shared memory.
  bool followsRouting;
  union {
    Range tile[2];
    TeamWork team;
  };
  /// For an operand that tensor copies bring, that of its tensor maps.
  U64 address[kMaxOperands];
  /// Bytes from one row of a matrix, or one page of a cache, to the next.
  U32 stride[kMaxOperands];
  /// Bytes between a cache's positions and between its heads; or between the columns of a linear
  /// task's weight and of its gate; or between those of an embedding's table.
  U32 innerStride[2];
  /// The counter by which it steals work from the other tasks of its KV head, or kNoCounter.
  U32 stealCounter;
  Wait waits[kMaxWaits];
  U32 signals[kMaxSignals];
};
static_assert(sizeof(TaskDescriptor) == 256, "a descriptor is two cache lines");

/// The kind of an entry that only waits and signals, for a task whose lists do not fit in one.
constexpr U32 kRelayKind = ~0U;

/// Counters have a cache line each, so that polls of one do not delay signals to another.
constexpr U32 kCounterBytes = 128;
/// Stands for any wait between steps, in a Fault, whose task is then the worker.
constexpr U32 kStepEvent = ~0U;
/// The same for a wait for other GPUs.
constexpr U32 kPeersEvent = kStepEvent - 1;

/// For the virtual GPU's checked mode, a warp labels itself with its task's id, plus this once the
/// task has waited.
constexpr U32 kHasWaited = 1U << 31;
/// The bits from here to kHasWaited hold 1 + a row modulo kMaxRows, while the warp may touch no
/// other of scratch.
constexpr U32 kLabelRowShift = 24;
constexpr U32 kOutsideTasks = ~0U;

enum class FaultCode : U32 {
  None,
  TimedOut,
  /// The workspace of the GPU in `task` is not that of this program's rank of that number.
  WrongPeer
};

/// The first fault wins and is sticky: launches exit at once until the host clears it.
struct Fault {
  FaultCode code;
  U32 task;
  U32 event;
  U32 missingSignals;
};

enum class RefusalCode : U32 {
  None,
  QueryStart,
  Position,
  PositionOrder,
  Token,
  TableTooShort,
  Page,
  Slot,
  SharedSlot,
  OutputRow,
  Sampling,
  NotFinite,
  Index
};

/// What was wrong with a caller's step. The first is kept for the host, and stops no later step.
struct Refusal {
  RefusalCode code;
  /// The row, sequence, output or task. For a page, kMaxSequences times its group is added.
  U32 index;
  /// For results that are not finite, 0 for the logits or 1 + the number of a named output.
  long long value;
};

/// What the arrivals of all workers at the barrier before a step add up to.
constexpr U32 kRound = 1 << 16;

struct Control {
  /// The steps that each plan has finished, which is the epoch of its events.
  alignas(kCounterBytes) U32 steps[kMaxPlans];
  /// The barrier before a step: see gather().
  alignas(kCounterBytes) U32 arrivals;
  /// The round of that barrier in which a worker last refused the step.
  U32 refusedRound;
  /// Workers that have drawn this step's tokens.
  alignas(kCounterBytes) U32 samplers;
  alignas(kCounterBytes) Fault fault;
  Refusal refusal;
};

/// The start of the workspace that each GPU opens to its peers. A counter for each event follows,
/// and then a slot of the inboxes for each GPU.
struct PeerControl {
  /// 1 + a GPU that has given up. It is sticky, as a fault is.
  alignas(kCounterBytes) U32 failedGpu;
  /// The host writes Peers::fingerprint + its own number.
  U32 identity;
  /// For the engine: the steps that this GPU has asked for, the first GPU's count of those
  /// requests, and the others' count of its answers.
  alignas(kCounterBytes) U32 rounds;
  alignas(kCounterBytes) U32 readiness;
  alignas(kCounterBytes) U32 answers;
  alignas(kCounterBytes) Step step;
};

struct Peers {
  /// Each GPU's, this one's included, at the address by which this one reaches it.
  U64 workspaces[kMaxGpus];
  U64 own;
  U64 slotBytes;
  U32 gpu;
  U32 fingerprint;
};

/// As mpk_sampling.
struct Sampling {
  float temperature;
  float topP;
  long long topK;
  U64 seed;
};

/// Where a step's results are. Addresses are device addresses.
struct Results {
  /// Logits, a row for each output. Zero without an output head, as are the next two.
  U64 rows;
  /// For each output, its token and the bits of its greatest logit.
  U64 chosen;
  /// For each output, the best of each part of the vocabulary.
  U64 candidates;
  /// One for each output, if the step samples.
  U64 samplings;
  U32 rowStride;
  U32 candidateStride;
  U32 vocabulary;
  U32 partWidth;
};

/// Integers of 4 or 8 bytes. The address of an absent list is zero.
struct List {
  U64 address;
  U32 entryBytes;
};

/// A step as a serving engine describes it: see mpk_step. None of its data is trusted.
struct CallerStep {
  List tokens;
  List queryStarts;
  List lengths;
  List positions;
  List tableStarts;
  List slots;
  List outputRows;
  List chosenTokens;
  U64 embeddings;
  U32 embeddingStride;
  U32 rows;
  U32 sequences;
  U32 outputs;
  /// In entries of the block table: from one sequence to the next, the most of one, and all.
  U32 tableStride;
  U32 tableWidth;
  U32 tableEntries;
  U32 tokenLimit;
  U32 positionLimit;
  U32 isPrompt;
};

constexpr U32 kMaxCacheGroups = 4;

/// Caches that share a block table.
struct CacheGroup {
  U64 blockTable;
  /// The pages that each of the caches has.
  U32 pages;
  /// A row reads at most so many positions of them, its own included. Zero is all.
  U32 window;
};

/// The engine's memory and limits: see steps/Requests.h.
struct Serving {
  U64 board;
  U64 state;
  /// The kernel leaves between steps once it has run this long.
  U64 sliceNanoseconds;
  U32 slots;
  /// Of one slot's block table in one cache group.
  U32 tableEntries;
  U32 maxRows;
  U32 chunkRows;
};

/// Who says what a step works on. Only the engine runs more than one step in a launch.
enum class StepSource : U32 { Host, Caller, Engine };

/// The dynamic shared memory that the code between steps may use.
constexpr U32 kStepSharedBytes = 6144;

/// What a task has come to. Only a task that streams weights or a cache has the middle two.
enum class Mark : U32 { Begun, Waiting, Ready, Streaming, Streamed, Ended };

/// `%globaltimer` at each mark, or 0 at those that the task did not pass.
struct TaskTimes {
  U64 nanoseconds[U32(Mark::Ended) + 1];
};

/// A worker has tasks in every plan or in none.
struct WorkerEntry {
  /// Its places among the descriptors, in each plan.
  Range queues[kMaxPlans];
  /// Its place among the workers that have tasks. The closing worker's is 0.
  alignas(sizeof(Range)) U32 rank;
};

struct LaunchParams {
  /// The TaskDescriptors of all queues in a row.
  U64 descriptors;
  /// A WorkerEntry for each block.
  U64 workers;
  U64 counters;
  U64 control;
  U64 step;
  CacheGroup cacheGroups[kMaxCacheGroups];
  U32 cacheGroupCount;
  U32 pageSize;
  /// The worker whose last task follows all others, in every plan. It ends the step.
  unsigned short closingWorker;
  unsigned short rankCount;
  StepSource source;
  /// The plan that the first step is likely to take. A wrong guess costs a round trip.
  U32 expectedPlan;
  /// Those of the prompt plan, or zero.
  U32 promptRows;
  /// Without an address, a row's index stands for its token.
  List promptTokens;
  U64 waitLimitNanoseconds;
  /// TaskTimes for each descriptor. Only a kernel compiled to trace writes them.
  U64 trace;
  Results results;
  CallerStep caller;
  Serving serving;
  Peers peers;
};

/// Of a decoder, beside its logits: those of its graph, and its hidden states.
constexpr U32 kMaxNamedOutputs = 17;

/// Where the caller wants one, with a row for each of the step's outputs. Without an address it is
/// not wanted.
struct NamedOutput {
  enum class Type : U32 { F32, BF16, F16 };

  U64 address;
  U32 rowStride;
  Type type;
};

/// A kernel without named outputs takes only the base of this.
struct DecoderLaunchParams : LaunchParams {
  NamedOutput outputs[kMaxNamedOutputs];
};

/// Of a network's inputs and outputs together, so that a launch's parameters fit 4 KiB.
constexpr U32 kMaxPorts = 448;

struct NetworkLaunchParams : LaunchParams {
  U64 ports[kMaxPorts];
};
static_assert(sizeof(NetworkLaunchParams) <= 4096);

/// The static shared memory of a block. Tasks use dynamic shared memory alone.
struct WorkerState {
  Step step;
  TaskDescriptor descriptors[2];
  U64 startTime;
  /// The latest step's plan, with its epoch and this worker's queue in it. The tasks leave no
  /// registers for these.
  U32 plan;
  U32 epoch;
  Range queue;
  /// The same for each plan. The latest plan's epoch is out of date here.
  U32 epochs[kMaxPlans];
  Range queues[kMaxPlans];
  /// Where in the queues each of the descriptors is.
  U32 places[2];
  U32 rank;
  /// The work that the current task takes next.
  U32 ticket;
  /// Whether a task has run since the last fence. Only the event warp uses it.
  U32 hasWorkToRelease;
};

} // namespace mpk::device

#endif
