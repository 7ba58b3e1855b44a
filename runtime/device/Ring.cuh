// The ring: slots of shared memory that loader warps fill with weights, far ahead of the tasks
// that use them, so that memory keeps streaming while those wait for their inputs.

#ifndef MPK_RUNTIME_DEVICE_RING_CUH
#define MPK_RUNTIME_DEVICE_RING_CUH

#include "runtime/device/PtxBarriers.cuh"

namespace mpk::device {

/// A slot holds a *segment* of each of the 16 rows of one tile. A *position* counts slots through
/// two laps, since the parity of the lap is all that a barrier tells.
template <U32 Slots, U32 SegmentBytes, U32 InFlight>
struct Ring {
  static constexpr bool kExists = true;
  static constexpr U32 kSlots = Slots;
  static constexpr U32 kSegmentBytes = SegmentBytes;
  /// Every other access to memory queues behind the bytes in flight, so these are few.
  static constexpr U32 kInFlight = InFlight;

  static constexpr U32 kPitch = SegmentBytes + kRingPaddingBytes;
  static constexpr U32 kSlotBytes = 16 * kPitch;
  static constexpr U32 kSharedBytes = kRingControlBytes + Slots * kSlotBytes;
  static_assert(16 * Slots + (1 + kWarps) * sizeof(U32) <= kRingControlBytes);

  char *base;

  static MPK_DEVICE U32 after(U32 position, U32 slots) { return (position + slots) % (2 * Slots); }
  /// The same for at most two laps, without a division.
  static MPK_DEVICE U32 shortlyAfter(U32 position, U32 slots) {
    return position + slots - (position + slots >= 2 * Slots ? 2 * Slots : 0);
  }
  static MPK_DEVICE U32 lap(U32 position) { return position >= Slots; }
  static MPK_DEVICE U32 index(U32 position) { return position - (position >= Slots ? Slots : 0); }

  MPK_DEVICE char *slot(U32 position) const {
    return base + kRingControlBytes + index(position) * kSlotBytes;
  }
  MPK_DEVICE char *filled(U32 position) const { return base + 16 * index(position); }
  /// It takes kWarps arrivals, however many warps read the slot.
  MPK_DEVICE char *emptied(U32 position) const { return filled(position) + 8; }
  /// Set once the tasks have left after a fault, and so will empty no more slots.
  MPK_DEVICE char *abandoned() const { return base + 16 * Slots; }
  /// The first position that no task has taken. Each warp has its own copy, and so needs no
  /// barrier.
  MPK_DEVICE U32 &untaken(U32 warp) const { return reinterpret_cast<U32 *>(abandoned())[1 + warp]; }

  /// For one thread. A barrier must follow.
  MPK_DEVICE void initialise() const {
#pragma unroll 1
    for (U32 position = 0; position < Slots; ++position) {
      ptx::initialiseBarrier(filled(position),
                             kLoaderWarps * (ptx::kHasBulkCopies ? 1 : kWarpSize));
      ptx::initialiseBarrier(emptied(position), kWarps);
    }
#pragma unroll 1
    for (U32 warp = 0; warp < kWarps; ++warp)
      untaken(warp) = 0;
    *reinterpret_cast<U32 *>(abandoned()) = 0;
    ptx::fenceSharedForBulkCopies();
  }

  /// Loaders wait for nothing but this block's own progress, and all of them fill each slot that
  /// any has begun, also after a fault. So this wait ends.
  MPK_DEVICE void awaitFilled(U32 position) const {
    while (!ptx::hasPhaseEnded(filled(position), lap(position))) {
    }
    ptx::syncWarp();
  }
};

/// Tasks load their weights themselves.
struct NoRing {
  static constexpr bool kExists = false;
  static constexpr U32 kSharedBytes = 0;
};

/// How a kind of task takes its weights from the ring, in LinearShape's words. For each run over
/// the weights, pass and round, there is a slot for each tile.
struct RingUse {
  /// Zero if it does not.
  U32 rowBytes;
  /// Of a row in one slot. The scales of a quantised matrix may reach into the padding.
  U32 slotBytes;
  U32 tiles;
  U32 rowsPerRun;
  bool isGated;
  bool isOnOutputRows;
};

} // namespace mpk::device

#endif
