// How attention for prompts divides its work and its shared memory. Host and kernel share this
// file.

#ifndef MPK_RUNTIME_DEVICE_TASKS_PROMPTATTENTIONLAYOUT_H
#define MPK_RUNTIME_DEVICE_TASKS_PROMPTATTENTIONLAYOUT_H

#include "runtime/device/tasks/TiledLayout.h"

namespace mpk::device {

/// A *query* is one head of one row. An *item* is a block of one sequence's queries for one KV
/// head, and one *part* of the head's value dimensions. Queries are numbered row by row from the
/// start of their segment.
struct AttentionItem {
  U32 segment;
  U32 kvHead;
  U32 firstDimension;
  U32 firstQuery;
  U32 queries;
  /// Those that any of the queries sees.
  Range positions;
};

/// A warp has 16 queries of an item. Keys and values come a *tile* at a time, and are weighed a
/// *run* at a time. Runs are fixed ranges of absolute positions, so a query's bits depend neither
/// on the step's other rows nor on how its sequence was cut into steps.
///
/// A *panel* has a line of each of some heads. Shared memory holds
///
///   queries        [keyPanels][blockQueries]
///   two slots, of  keys [keyPanels][tilePositions] and values [valuePanels][tilePositions]
///   AttentionItem
struct PromptAttentionLayout {
  static constexpr U32 kWarpQueries = 16;

  /// Of an element of the cache.
  U32 cacheBytes;
  U32 headSize;
  /// Of a part. A warp keeps so many sums for each query in registers.
  U32 valueDimensions;
  U32 tilePositions;
  U32 blockQueries;
  bool usesWarpgroups;

  /// From one head of a row of queries to the next, so that each starts a piece.
  static MPK_ANYWHERE U32 queryPitch(U32 headSize) { return roundUp(headSize, 8); }

  MPK_ANYWHERE U32 runPositions() const { return cacheBytes == 2 ? 32 : 16; }
  MPK_ANYWHERE U32 panelDimensions() const { return kLineBytes / cacheBytes; }
  MPK_ANYWHERE U32 keyPanels() const { return divideUp(headSize, panelDimensions()); }
  MPK_ANYWHERE U32 valuePanels() const { return valueDimensions / panelDimensions(); }
  MPK_ANYWHERE U32 valueParts() const { return divideUp(headSize, valueDimensions); }

  MPK_ANYWHERE U32 slotLines() const { return (keyPanels() + valuePanels()) * tilePositions; }
  MPK_ANYWHERE U32 firstSlotLine() const { return keyPanels() * blockQueries; }
  MPK_ANYWHERE U32 itemOffset() const { return (firstSlotLine() + 2 * slotLines()) * kLineBytes; }
  MPK_ANYWHERE U32 sharedBytes() const {
    return (usesWarpgroups ? kSwizzleBytes : 0) + itemOffset() + roundUp(sizeof(AttentionItem), 16);
  }
};

} // namespace mpk::device

#endif
