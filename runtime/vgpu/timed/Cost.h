#ifndef MPK_RUNTIME_VGPU_TIMED_COST_H
#define MPK_RUNTIME_VGPU_TIMED_COST_H

#include "runtime/vgpu/check/Semantics.h"

#include <vector>

namespace mpk::vgpu {

struct Draft;
struct Kernel;
struct Timing;

/// The last sources of a tensor op are so many sums.
constexpr int kTensorSums = 4;

/// How a global access treats the caches.
struct Caching {
  bool readsL1 : 1 = false;
  bool fillsL1 : 1 = false;
  bool isEvictedFirst : 1 = false;
  /// A miss in L2 fetches whole groups of so many sectors.
  U8 sectorsPerFetch : 3 = 1;
};

/// What timed mode knows of an op.
struct alignas(64) Cost {
  enum Kind : U8 {
    /// What ptxas folds into other instructions, such as a move.
    Free,
    Arithmetic,
    /// Arithmetic that no op may be moved across.
    Control,
    Tensor,
    Exchange,
    LoadMatrices,
    Load,
    Store,
    Atomic,
    Prefetch,
    Copy,
    // From here on, no op is moved across.
    CommitCopies,
    AwaitCopies,
    ArriveAfterCopies,
    BulkLoad,
    BulkStore,
    BulkPrefetch,
    AwaitBulkStores,
    Product,
    CommitProducts,
    AwaitProducts,
    UpdateMbarrier,
    TestMbarrier,
    TryMbarrier,
    Barrier,
    Fence,
    Sleep,
    ReadCycles,
    ReadNanoseconds,
  };

  /// The units of a partition that take more than a cycle for a warp.
  enum Unit : U8 { NoUnit, Logic, Multiplier, Special, Memory, TensorCore, kUnitCount };

  Kind kind = Free;
  /// An instruction may be several ops, and the others are free.
  bool isInstruction = false;
  /// The machine instructions that it becomes.
  U8 issueSlots = 1;
  Unit unit = NoUnit;
  U8 unitCycles = 0;
  /// Further cycles before its warp can issue again, whether any lane executes it or none.
  U8 stallCycles = 0;
  /// Yet more if some lane does.
  U8 takenCycles = 0;
  U16 latency = 0;
  bool isCarriedLoad : 1 = false;
  bool isBranch : 1 = false;
  bool isGuarded : 1 = false;
  /// `ldmatrix` or `stmatrix`.
  bool movesMatrices : 1 = false;
  /// The line of the instruction caches that holds it.
  U32 codeLine = 0;
  Semantics semantics;
  Caching caching;

  /// The results, then the sources and the guard: rows, or predicates counted on from the rows.
  U8 resultCount = 0;
  U8 registerCount = 0;
  std::array<U16, 17> registers = {};
};

/// One for each op, without registers.
std::vector<Cost> costsOf(const Draft &draft, const Timing &timing, int arch);
/// Adds them, from the ops of the finished kernel.
void addRegisters(Kernel &kernel);

} // namespace mpk::vgpu

#endif
