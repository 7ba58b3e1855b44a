// The ring's shared memory. Host and kernel share this file.

#ifndef MPK_RUNTIME_DEVICE_RINGLAYOUT_H
#define MPK_RUNTIME_DEVICE_RINGLAYOUT_H

#include "runtime/device/codecs/RowLayout.h"

namespace mpk::device {

constexpr U32 kMaxRingSlots = 24;
/// The matrices that a task can select among.
constexpr U32 kMaxStackedMatrices = 512;

/// The start of the ring's memory. Ring.cuh says who uses what, and when.
struct alignas(128) RingControl {
  struct SlotBarriers {
    U64 filled;
    /// It takes kWarps arrivals, however many warps read the slot.
    U64 emptied;
  };

  SlotBarriers slots[kMaxRingSlots];
  /// Barriers: all loaders are waiting for a new selection, and a task has written it.
  U64 selectionWanted;
  U64 selectionPublished;
  /// A bit for each matrix.
  U32 selection[kMaxStackedMatrices / 32];
  /// Of the phase of `selectionWanted` that the next selection waits for.
  U32 selectionParity;
  /// Set once the tasks have left after a fault, and so will empty and select no more.
  U32 abandoned;
  /// The first position that no task has reserved. Each warp has its own copy, and so needs no
  /// barrier.
  unsigned short unreserved[kWarps];
};

/// A *slot* holds the same *segment* of each row of one tile.
struct RingLayout {
  U32 slots;
  U32 segmentBytes;
  /// Slots. Every other access to memory queues behind the bytes in flight, so these are few.
  U32 inFlight;

  MPK_ANYWHERE bool operator==(const RingLayout &other) const {
    return slots == other.slots && segmentBytes == other.segmentBytes && inFlight == other.inFlight;
  }

  /// With the padding, two rows that are read together fall in different banks.
  MPK_ANYWHERE U32 pitch() const { return segmentBytes + kQuadBytes; }
  MPK_ANYWHERE U32 slotBytes() const { return kTileRows * pitch(); }
  MPK_ANYWHERE U32 sharedBytes() const { return sizeof(RingControl) + slots * slotBytes(); }

  /// The k-steps of a row in one slot, or 0 if none fit. Scales take the padding, and if that is
  /// too little, the place of some k-steps.
  MPK_ANYWHERE U32 stepsInSlot(RowLayout row) const {
    U32 steps = segmentBytes / kQuadBytes;
    while (row.bytesOfSteps(steps) > pitch())
      steps /= 2;
    return row.scaleBytes == 0 || steps >= RowLayout::kScaleRun ? steps : 0;
  }
};

} // namespace mpk::device

#endif
