// How attention divides its work and its shared memory. Host and kernel share this file.

#ifndef MPK_RUNTIME_DEVICE_TASKS_ATTENTIONLAYOUT_H
#define MPK_RUNTIME_DEVICE_TASKS_ATTENTIONLAYOUT_H

#include "runtime/device/Arithmetic.h"

namespace mpk::device {

/// The running softmax of one query, in powers of two.
struct Softmax {
  float maximum;
  float sum;
  /// What the latest tile makes earlier outputs worth.
  float decay;
};

/// Some rows of one sequence, with all the query heads of one KV head, in one split. A *query* is
/// one head of one row; they are numbered row by row from the start of the segment.
struct QueryBlock {
  Segment segment;
  U32 segmentIndex;
  U32 split;
  U32 first;
  U32 count;
  /// One past the last position that any of these queries sees.
  U32 endPosition;
  /// Positions from here on are not in the cache yet.
  U32 cachedEnd;
};

/// One tile of one block. A turn without queries ends the task.
struct alignas(16) AttentionTurn {
  QueryBlock block;
  /// The tile's first.
  U32 position;
  bool startsBlock;
  /// It is not, if the block before had only this tile, which is then still in shared memory.
  bool isCopied;
};

/// Positions are dealt to the splits in turn, a *run* at a time, and a split takes its runs a
/// *tile* at a time. Both are fixed ranges of absolute positions, so a query's bits depend neither
/// on the step's other rows nor on how its sequence was cut into steps.
///
/// Shared memory holds
///
///   turns         [kTurns]
///   keys, values  [tilePositions][paddedHead]
///   queries       [blockQueries][paddedHead]
///   scores        float32 [blockQueries][tilePositions], which become weights in place
///   Softmax       [blockQueries]
struct AttentionLayout {
  /// The current one and two that are planned ahead, rounded up.
  static constexpr U32 kTurns = 4;

  /// Of an element of the cache.
  U32 cacheBytes;
  U32 headSize;
  /// Query heads for each KV head.
  U32 group;
  U32 tilePositions;
  U32 runPositions;
  U32 splits;
  U32 blockQueries;

  /// The floats that a split leaves for the merge, for one head of one row: its unnormalised
  /// output, its maximum and its sum.
  static MPK_ANYWHERE U32 partialFloats(U32 headSize) { return headSize + 2; }
  /// The same for all heads of a group.
  MPK_ANYWHERE U32 partialWidth() const { return group * partialFloats(headSize); }

  /// Head vectors are padded with zeros to whole `mma` tiles in shared memory only.
  MPK_ANYWHERE U32 paddedHead() const { return roundUp(headSize, 16); }
  /// An odd number of 16-byte units, so that `ldmatrix` meets no bank conflict.
  MPK_ANYWHERE U32 headPitch() const { return paddedHead() * cacheBytes + 16; }
  MPK_ANYWHERE U32 scorePitch() const { return tilePositions * sizeof(float) + 16; }

  MPK_ANYWHERE U32 keysOffset() const { return roundUp(kTurns * sizeof(AttentionTurn), 128); }
  MPK_ANYWHERE U32 valuesOffset() const { return keysOffset() + tilePositions * headPitch(); }
  MPK_ANYWHERE U32 queriesOffset() const { return valuesOffset() + tilePositions * headPitch(); }
  MPK_ANYWHERE U32 scoresOffset() const { return queriesOffset() + blockQueries * headPitch(); }
  MPK_ANYWHERE U32 softmaxOffset() const { return scoresOffset() + blockQueries * scorePitch(); }
  MPK_ANYWHERE U32 sharedBytes() const { return softmaxOffset() + blockQueries * sizeof(Softmax); }
};

} // namespace mpk::device

#endif
