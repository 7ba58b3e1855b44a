#ifndef MPK_RUNTIME_VGPU_MACHINE_WARP_H
#define MPK_RUNTIME_VGPU_MACHINE_WARP_H

#include "runtime/vgpu/Fault.h"
#include "runtime/vgpu/machine/Launch.h"
#include "runtime/vgpu/machine/PendingCopy.h"

#include <bit>
#include <utility>

namespace mpk::vgpu {

class Block;
class Checker;

/// The numbers of a mask's set bits, as a range.
struct SetBits {
  explicit SetBits(U32 bits) : bits(bits) {}
  SetBits begin() const { return *this; }
  SetBits end() const { return SetBits(0); }
  int operator*() const { return std::countr_zero(bits); }
  void operator++() { bits &= bits - 1; }
  bool operator==(const SetBits &) const = default;

  U32 bits;
};

constexpr int kScratchRows = 8;

/// A warp's part of its block's memory.
struct WarpMemory {
  Row *rows;
  const Row *constantsEnd;
  Mask *predicates;
  /// Free for use within one op.
  Row *scratch;
  Storage shared;
  std::byte *local;
};

struct BarrierVotes {
  U32 cast = 0;
  U32 inFavour = 0;
};

/// 32 threads, each with its own progress. Those at the same op form a path and run together.
class Warp : public WarpMemory {
public:
  Warp(Block &block, U32 index, const WarpMemory &memory);

  /// Runs until the warp exits, waits at a barrier, polls, or has executed `budget` ops. Returns
  /// how many it executed.
  U64 run(U64 budget);

  /// The same, but polling does not end it. `admit(op, lanes)` is asked before every op, and ends
  /// the run by returning false.
  template <typename Admit>
  void runWhile(Admit admit) {
    barrier = nullptr;
    while (live != 0 && !barrier) {
      const Op *op = resume();
      if (!op) {
        if (!wakePollingPaths())
          meetAcrossOps();
        continue;
      }
      const Mask pathLanes = active;
      do {
        Mask lanes = pathLanes & predicates[op->guard];
        if (!admit(op, lanes))
          return park({op, active});
        op = lanes ? op->run(*this, op, lanes) : op + 1;
      } while (op && op->rank < rankLimit);
      if (op)
        park({op, active});
    }
  }

  Mask liveLanes() const { return live; }
  /// The barrier that ended the last run, if one did.
  const Op *stoppedAtBarrier() const { return barrier; }

  // For handlers.

  const Row &source(Operand operand) const { return (operand < 0 ? constantsEnd : rows)[operand]; }
  Row &result(Operand operand) const { return rows[operand]; }
  Mask predicate(Operand operand) const { return predicates[operand]; }
  void setPredicate(Operand operand, Mask value, Mask lanes) const {
    Mask merged = (predicates[operand] & ~lanes) | (value & lanes);
    predicates[operand] = merged;
    predicates[operand ^ 1] = ~merged;
  }

  /// Sends `lanes` to `target` and the other active lanes to the next op.
  const Op *branch(const Op *op, const Op *target, Mask lanes) {
    if (lanes == active && !closesPollingLoop(op, target))
      return target;
    divert(op, target, lanes);
    return leave(op);
  }
  /// Takes `lanes` from the active ones and sends them to `target`. leave() must follow.
  void divert(const Op *op, const Op *target, Mask lanes);
  /// Sends the lanes that are still active to the next op, and gives the null to return.
  const Op *leave(const Op *op);
  const Op *exit(const Op *op, Mask lanes);

  /// Whether all live `members` are among `lanes`. If not, these wait for them and the handler
  /// must return null. Lanes at an aligned op wait for that very op, others for any of its kind.
  bool gather(const Op *op, Mask lanes, Mask members, bool isAligned) {
    if ((members & live & ~lanes) == 0)
      return true;
    wait(op, lanes, members, isAligned);
    return false;
  }
  void stopAtBarrier(const Op *op) {
    barrier = op;
    rankLimit = 0;
  }

  /// Marks an op that looks for another thread's doing. A loop around it yields.
  void notePoll(const Op *op) {
    hasPolledAgain = pollRank == op->rank;
    pollRank = op->rank;
  }

  /// Throws Fault, naming the first of `lanes`.
  [[noreturn]] void fault(const Op *op, Mask lanes, CUresult code, const std::string &what) const;

private:
  struct Path {
    enum State : U8 { Ready, Polling, Waiting, WaitingAligned };

    const Op *op;
    Mask lanes;
    State state = Ready;
    Mask members = 0;
  };

  static constexpr U32 kNoRank = ~U32(0);

  bool closesPollingLoop(const Op *op, const Op *target) const {
    return (pollRank <= op->rank && pollRank >= target->rank) || hasPolledAgain;
  }
  bool wakePollingPaths();
  const Op *resume();
  void park(const Path &path);
  void wait(const Op *op, Mask lanes, Mask members, bool isAligned);
  void meetAcrossOps();
  void runPooled(const std::vector<Path> &group, Mask lanes);

  Mask active = 0;
  Mask live;
  /// The active path gives way on reaching this rank.
  U32 rankLimit = kNoRank;
  U32 pollRank = kNoRank;
  /// A loop can also be closed by falling through to its head. Its next branch then yields.
  bool hasPolledAgain = false;
  const Op *barrier = nullptr;
  /// The op that a pooled copy stands for, while that runs.
  const Op *pooledOriginal = nullptr;
  /// All but the active one.
  std::vector<Path> paths;

public:
  Block &block;
  const Launch &launch;
  /// Null in plain mode.
  Checker *const checker;
  const U32 index;
  /// See Monitor.
  U32 label = ~U32(0);
  /// Set by writes that could end another thread's wait.
  bool hasPublished = false;
  /// The outcome of the last barrier.
  BarrierVotes votes;
  std::vector<PendingCopy> pendingCopies;
  std::array<U32, kWarpSize> committedGroups = {};
  U32 copyArrivals = 0;
  Products products;
  /// In timed mode, what the next read of a clock gives.
  U64 clockReading = 0;
};

} // namespace mpk::vgpu

#endif
