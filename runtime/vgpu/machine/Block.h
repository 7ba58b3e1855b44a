#ifndef MPK_RUNTIME_VGPU_MACHINE_BLOCK_H
#define MPK_RUNTIME_VGPU_MACHINE_BLOCK_H

#include "runtime/vgpu/machine/Mbarriers.h"
#include "runtime/vgpu/machine/Warp.h"

namespace mpk::vgpu {

/// A thread block: its warps, their memory and their barriers. One thread runs it at a time.
class Block {
public:
  /// A warp's arrival at a barrier.
  struct Arrival {
    U32 barrier;
    /// Zero for the whole block.
    U32 threads;
    bool waits;
    bool isAligned;
    Mask votes;
  };

  Block(const Launch &launch, U64 linearIndex, size_t seat, Checker *checker);
  Block(const Block &) = delete;
  Block &operator=(const Block &) = delete;

  /// Runs until the block finishes, only polls, or has had its share. Returns the number of ops
  /// that were not mere polling.
  U64 takeTurn();
  bool isFinished() const { return liveWarps == 0; }

  // For timed mode, which runs the warps itself.

  std::span<Warp> allWarps() { return warps; }
  /// One bit for each warp that waits at a barrier.
  U32 warpsAtBarriers() const { return waitingWarps; }
  /// For a warp whose last lane has exited.
  void retire(const Warp &warp);
  /// Throws Fault if the block is deadlocked, or has finished with copies in flight.
  void checkProgress();

  void arrive(Warp &warp, const Op *op, const Arrival &arrival);
  /// Holds the warp, as a barrier does, until its whole warpgroup has come to `op` with the same
  /// digest. It orders no memory.
  void meetWarpgroup(Warp &warp, const Op *op, U64 digest);

  const Launch &launch;
  const U64 linearIndex;
  const Dim3 index;
  /// Which of the resident blocks it is.
  const size_t seat;
  const U32 sm;
  /// Null in plain mode.
  Checker *const checker;
  Mbarriers mbarriers;
  BulkGroups bulkGroups;

private:
  /// One bit per warp.
  using WarpSet = U32;

  struct Barrier {
    WarpSet waiting = 0;
    U32 arrivedWarps = 0;
    U32 threads = 0;
    BarrierVotes votes;
    /// The aligned instruction at which the whole block must arrive, if there is one.
    const Op *aligned = nullptr;
  };

  struct Meeting {
    WarpSet waiting = 0;
    const Op *op = nullptr;
    U64 digest = 0;
  };

  void requireWholeWarpgroup(U32 number) const;
  U64 runRound(U64 turn);
  U32 expectedWarps(const Barrier &barrier) const;
  void releaseIfComplete(Barrier &barrier);
  [[noreturn]] void reportDeadlock() const;

  std::array<Row, kScratchRows> scratch;
  std::vector<Row> rows;
  std::vector<Mask> predicates;
  std::vector<std::byte> shared;
  std::vector<std::byte> local;
  std::vector<Warp> warps;
  std::array<Barrier, 16> barriers;
  std::array<Meeting, 32 / kWarpgroupWarps> meetings;
  WarpSet liveWarps = 0;
  WarpSet waitingWarps = 0;
  bool madeProgress = false;
};

} // namespace mpk::vgpu

#endif
