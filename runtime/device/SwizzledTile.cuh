#ifndef MPK_RUNTIME_DEVICE_SWIZZLEDTILE_CUH
#define MPK_RUNTIME_DEVICE_SWIZZLEDTILE_CUH

#include "runtime/device/Fragments.cuh"
#include "runtime/device/PtxWarpgroups.cuh"
#include "runtime/device/TaskContext.cuh"
#include "runtime/device/tasks/TiledLayout.h"

namespace mpk::device {

/// How `wgmma` finds a SwizzledTile. Only the low word varies.
struct MatrixDescriptor {
  U32 low;

  /// That of what lies so many bytes further on.
  MPK_DEVICE MatrixDescriptor after(U32 bytes) const { return {low + bytes / 16}; }
  MPK_DEVICE U64 bits() const { return ptx::join(low, 1U << 30 | kSwizzleBytes / 16); }
};

/// A lane's piece of a fragment in a SwizzledTile, which one instruction takes to another step.
struct LaneAddress {
  U32 shared;

  /// `bytes` is a multiple of kSwizzleBytes.
  MPK_DEVICE LaneAddress after(U32 bytes) const { return {shared + bytes}; }
  /// The steps that it is taken through must have no bit in common.
  MPK_DEVICE LaneAddress atStep(U32 step) const { return {shared ^ 32 * step}; }
};

/// Lines of shared memory, in which each 16-byte *piece* has its number XORed with its line's. So
/// eight lines that are read together fall in different banks. Tensor copies write this layout and
/// `wgmma` reads it, if it starts at a multiple of kSwizzleBytes.
template <typename T>
struct SwizzledTile {
  static constexpr U32 kPieces = kLineBytes / 16;
  static constexpr U32 kLineDepth = kLineBytes / T::kBytes;
  /// The `mma`s along a line.
  static constexpr U32 kSteps = kLineDepth / kMmaDepth<T>;

  struct TwoB {
    FragmentB<T> first;
    FragmentB<T> second;
  };

  char *base;

  /// `line` is a multiple of 8.
  MPK_DEVICE SwizzledTile from(U32 line) const { return {base + line * kLineBytes}; }
  MPK_DEVICE char *piece(U32 line, U32 index) const {
    return base + (line * kLineBytes + (index ^ line % 8) * 16);
  }
  MPK_DEVICE U32 word(U32 line, U32 index) const {
    return reinterpret_cast<const U32 *>(piece(line, index / 4))[index % 4];
  }

  /// For the first 16 lines. Where the lines run along K, it also serves loadTwoBTransposed().
  MPK_DEVICE LaneAddress addressOfA(U32 lane) const {
    return {ptx::sharedAddress(piece(lane % 16, lane / 16))};
  }
  /// For the first eight lines, and the eight that start `distance` later.
  MPK_DEVICE LaneAddress addressOfTwoB(U32 distance, U32 lane) const {
    return {ptx::sharedAddress(piece(lane % 8, lane / 8 % 2)) + lane / 16 * distance * kLineBytes};
  }

  static MPK_DEVICE FragmentA<T> loadA(LaneAddress at) {
    return {ptx::loadFourMatrices(at.shared)};
  }
  static MPK_DEVICE TwoB loadTwoB(LaneAddress at) {
    return split(ptx::loadFourMatrices(at.shared));
  }
  static MPK_DEVICE TwoB loadTwoBTransposed(LaneAddress at) {
    return split(ptx::loadFourMatricesTransposed(at.shared));
  }

  /// For `wgmma`. Where the lines run along K, the next kLineDepth columns are `panelBytes` on.
  MPK_DEVICE MatrixDescriptor descriptor(U32 panelBytes = 16) const {
    return {panelBytes / 16 << 16 | ptx::sharedAddress(base) / 16 % (1 << 14)};
  }

private:
  static MPK_DEVICE TwoB split(const Words<4> &bits) {
    return {FragmentB<T>::ofVector(bits, 0), FragmentB<T>::ofVector(bits, 1)};
  }
};

/// The shared memory of a prompt's task that has swizzled tiles.
template <typename Config>
MPK_DEVICE char *swizzledMemory(const TaskContext &context) {
  extern MPK_SHARED Words<4> taskMemory[] __attribute__((aligned(128)));
  char *start = Config::kLiesOverRing ? reinterpret_cast<char *>(taskMemory) + sizeof(RingControl)
                                      : context.shared;
  return Config::kUsesWarpgroups ? start + -ptx::sharedAddress(start) % kSwizzleBytes : start;
}

/// The same in all lanes, in a way that ptxas can see.
MPK_DEVICE U32 warpgroupOf(const TaskContext &context) {
  return ptx::valueOfLane(context.warp() / kGroupWarps, 0);
}

} // namespace mpk::device

#endif
