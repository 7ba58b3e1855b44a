#ifndef MPK_RUNTIME_DEVICE_TASKS_ATTENTIONHEAD_CUH
#define MPK_RUNTIME_DEVICE_TASKS_ATTENTIONHEAD_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/Math.cuh"

namespace mpk::device {

/// One head across a warp. A lane holds the dimensions that rotary rotates into each other.
template <typename Config>
struct WarpHead {
  static constexpr U32 kHalf = Config::kHeadSize / 2;
  /// The dimensions after these are paired too, and the table rotates them by nothing.
  static constexpr U32 kRotatedPairs = Config::kRotatedDimensions / 2;
  static constexpr U32 kPairs = divideUp(kHalf, kWarpSize);

  float pair[kPairs][2];

  /// Calls `visit(i, half, dimension)` for each `pair[i][half]` that the head has.
  template <typename Visit>
  static MPK_DEVICE void forEachElement(U32 lane, Visit visit) {
#pragma unroll
    for (U32 i = 0; i < kPairs; ++i) {
      U32 index = i * kWarpSize + lane;
      bool rotates = kRotatedPairs == kHalf || index < kRotatedPairs;
      if (index < kHalf) {
        visit(i, 0, index + (rotates ? 0 : kRotatedPairs));
        visit(i, 1, index + (rotates ? kRotatedPairs : kHalf));
      }
    }
    ptx::syncWarp();
  }

  /// Zeros, if T is absent.
  template <typename T>
  static MPK_DEVICE WarpHead load(U64 address, U32 lane) {
    WarpHead head = {};
    if constexpr (kPresent<T>)
      forEachElement(lane, [&](U32 i, U32 half, U32 dimension) {
        head.pair[i][half] = loadElement<T>(address, dimension);
      });
    return head;
  }

  MPK_DEVICE void normalise(const WarpHead &weight) {
    float squares = 0;
#pragma unroll
    for (const auto &own : pair)
      squares = ptx::fma(own[0], own[0], ptx::fma(own[1], own[1], squares));
    float scale = inverseRms(warpSum(squares), Config::kHeadSize, Config::kEpsilon);
#pragma unroll
    for (U32 i = 0; i < kPairs; ++i) {
      pair[i][0] *= scale * weight.pair[i][0];
      pair[i][1] *= scale * weight.pair[i][1];
    }
  }

  /// Each pair of `angle` is a cosine and a sine.
  MPK_DEVICE void rotate(const WarpHead &angle) {
#pragma unroll
    for (U32 i = 0; i < kPairs; ++i) {
      auto [x, y] = pair[i];
      auto [cosine, sine] = angle.pair[i];
      pair[i][0] = ptx::fma(x, cosine, -y * sine);
      pair[i][1] = ptx::fma(y, cosine, x * sine);
    }
  }
};

} // namespace mpk::device

#endif
