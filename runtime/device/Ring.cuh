// The ring: slots of shared memory that loader warps fill with weights, far ahead of the tasks
// that use them, so that memory keeps streaming while those wait for their inputs.
//
// No wait in this file has a time limit, and none needs one. A task waits here only for its own
// block's loaders, and only when they need nothing more from another block. They all fill each slot
// that any has begun, also after a fault.

#ifndef MPK_RUNTIME_DEVICE_RING_CUH
#define MPK_RUNTIME_DEVICE_RING_CUH

#include "runtime/device/PtxBarriers.cuh"
#include "runtime/device/TileStream.cuh"

namespace mpk::device {

/// A *position* counts slots through two laps, since the parity of the lap is all that a barrier
/// tells.
template <U32 Slots, U32 SegmentBytes, U32 InFlight>
struct Ring {
  static MPK_DEVICE constexpr RingLayout layout() { return {Slots, SegmentBytes, InFlight}; }

  static constexpr bool kExists = true;
  static constexpr U32 kSlots = Slots;
  static constexpr U32 kInFlight = InFlight;
  static constexpr U32 kPitch = layout().pitch();
  static constexpr U32 kSharedBytes = layout().sharedBytes();
  static constexpr U32 kSelectionWords = kMaxStackedMatrices / 32;

  char *base;

  /// It lies just below the tasks' shared memory.
  static MPK_DEVICE Ring below(char *taskMemory) { return {taskMemory - kSharedBytes}; }

  static MPK_DEVICE U32 after(U32 position, U32 slots) { return (position + slots) % (2 * Slots); }
  /// The same for at most two laps, without a division.
  static MPK_DEVICE U32 shortlyAfter(U32 position, U32 slots) {
    return position + slots - (position + slots >= 2 * Slots ? 2 * Slots : 0);
  }
  static MPK_DEVICE U32 lap(U32 position) { return position >= Slots; }
  static MPK_DEVICE U32 index(U32 position) { return position - (position >= Slots ? Slots : 0); }

  MPK_DEVICE RingControl &control() const { return *reinterpret_cast<RingControl *>(base); }
  MPK_DEVICE char *slot(U32 position) const {
    return base + U32(sizeof(RingControl)) + index(position) * layout().slotBytes();
  }
  MPK_DEVICE U64 *filled(U32 position) const { return &control().slots[index(position)].filled; }
  MPK_DEVICE U64 *emptied(U32 position) const { return &control().slots[index(position)].emptied; }

  /// For one thread. A barrier must follow.
  MPK_DEVICE void initialise() const {
#pragma unroll 1
    for (U32 position = 0; position < Slots; ++position) {
      ptx::initialiseBarrier(filled(position),
                             kLoaderWarps * (ptx::kHasBulkCopies ? 1 : kWarpSize));
      ptx::initialiseBarrier(emptied(position), kWarps);
    }
    ptx::initialiseBarrier(&control().selectionWanted, kLoaderWarps);
    ptx::initialiseBarrier(&control().selectionPublished, 1);
    control().selectionParity = 0;
    control().abandoned = 0;
#pragma unroll
    for (unsigned short &position : control().unreserved)
      position = 0;
    ptx::fenceSharedForBulkCopies();
  }

  /// Returns the position of the first of a task's next slots. Every warp must reserve them all.
  MPK_DEVICE U32 reserve(U32 slots, U32 warp, U32 lane) const {
    U32 first = control().unreserved[warp];
    ptx::syncWarp();
    if (lane == 0)
      control().unreserved[warp] = static_cast<unsigned short>(after(first, slots));
    ptx::syncWarp();
    return first;
  }

  /// The slot must have been filled in the lap before, or this mistakes that lap for its own. It
  /// was, if the caller has seen one filled that lies at most Slots - InFlight earlier.
  MPK_DEVICE void awaitFilled(U32 position) const {
    while (!ptx::hasPhaseEnded(filled(position), lap(position))) {
    }
    ptx::syncWarp();
  }

  /// The same, where the last slot that the caller has seen filled lies up to Slots earlier. The
  /// loaders had then seen this one emptied two laps ago, so its other barrier is not in doubt.
  MPK_DEVICE void awaitRefilled(U32 position) const {
    while (!ptx::hasPhaseEnded(emptied(position), lap(position) ^ 1)) {
    }
    awaitFilled(position);
  }

  /// Each lane that `arrives` gives its slot one arrival, once the warp has read it.
  MPK_DEVICE void release(U32 position, bool arrives) const {
    // An arrival does not wait for loads that are still open, which the refill could overtake.
    ptx::fenceSharedForBulkCopies();
    ptx::syncWarp();
    if (arrives)
      ptx::arrive(emptied(position));
    ptx::syncWarp();
  }

  // A task that selects matrices clears the selection, sets its bits and publishes it, with a block
  // barrier between each two. A task that reuses the last selection does none of that.

  /// For one warp. The loaders ask for a selection once they have requested all earlier slots.
  MPK_DEVICE void clearSelection(U32 lane) const {
    U32 parity = control().selectionParity;
    while (!ptx::hasPhaseEnded(&control().selectionWanted, parity)) {
    }
    ptx::syncWarp();
    if (lane < kSelectionWords)
      control().selection[lane] = 0;
    if (lane == 0)
      control().selectionParity = parity ^ 1;
    ptx::syncWarp();
  }

  /// For one thread. At least one matrix must be selected.
  MPK_DEVICE void publishSelection() const { ptx::arrive(&control().selectionPublished); }

  /// For a whole warp.
  MPK_DEVICE U32 countSelected(U32 lane) const {
    U32 word = control().selection[lane % kSelectionWords];
    return ptx::sumOfLanes(lane < kSelectionWords ? ptx::countBits(word) : 0);
  }
};

/// Tasks load their weights themselves.
struct NoRing {
  static constexpr bool kExists = false;
  static constexpr U32 kSharedBytes = 0;
};

} // namespace mpk::device

#endif
