#ifndef MPK_RUNTIME_DEVICE_SWIZZLEDTILE_CUH
#define MPK_RUNTIME_DEVICE_SWIZZLEDTILE_CUH

#include "runtime/device/Fragments.cuh"
#include "runtime/device/PtxWarpgroups.cuh"
#include "runtime/device/TaskContext.cuh"
#include "runtime/device/tasks/TiledLayout.h"

namespace mpk::device {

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

  MPK_DEVICE FragmentA<T> loadA(U32 step, U32 lane) const {
    return {ptx::loadFourMatrices(piece(lane % 16, 2 * step + lane / 16))};
  }
  /// The first eight lines, and the eight that start `distance` later.
  MPK_DEVICE TwoB loadTwoB(U32 step, U32 distance, U32 lane) const {
    return split(ptx::loadFourMatrices(piece(lane % 8, 2 * step + lane / 8 % 2) +
                                       lane / 16 * distance * kLineBytes));
  }
  /// Where the lines run along K: 16 of them, by the 16 columns of `step`.
  MPK_DEVICE TwoB loadTwoBTransposed(U32 step, U32 lane) const {
    return split(ptx::loadFourMatricesTransposed(piece(lane % 16, 2 * step + lane / 16)));
  }

  /// For `wgmma`. Where the lines run along K, the next kLineDepth columns are `panelBytes` on.
  MPK_DEVICE U64 descriptor(U32 panelBytes = 16) const {
    constexpr U64 kLayout = U64(1) << 62 | U64(kSwizzleBytes / 16) << 32;
    return kLayout | (panelBytes / 16 << 16 | ptx::sharedAddress(base) / 16 % (1 << 14));
  }
  /// The descriptor of what lies so many bytes further on.
  static MPK_DEVICE U64 advanced(U64 descriptor, U32 bytes) {
    return descriptor >> 32 << 32 | (U32(descriptor) + bytes / 16);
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
