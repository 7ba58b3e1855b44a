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

/// Positions are dealt to the splits in turn, a *run* at a time, and a split takes its runs a
/// *tile* at a time. Both are fixed ranges of absolute positions, so a query's bits depend neither
/// on the step's other rows nor on how its sequence was cut into steps.
///
/// Shared memory holds
///
///   keys, values  [tilePositions][paddedHead]
///   queries       [blockQueries][paddedHead]
///   scores        float32 [blockQueries][tilePositions], which become weights in place
///   Softmax       [blockQueries]
struct AttentionLayout {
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

  MPK_ANYWHERE U32 valuesOffset() const { return tilePositions * headPitch(); }
  MPK_ANYWHERE U32 queriesOffset() const { return 2 * valuesOffset(); }
  MPK_ANYWHERE U32 scoresOffset() const { return queriesOffset() + blockQueries * headPitch(); }
  MPK_ANYWHERE U32 softmaxOffset() const { return scoresOffset() + blockQueries * scorePitch(); }
  MPK_ANYWHERE U32 sharedBytes() const { return softmaxOffset() + blockQueries * sizeof(Softmax); }
};

} // namespace mpk::device

#endif
