#ifndef MPK_RUNTIME_DEVICE_MATH_CUH
#define MPK_RUNTIME_DEVICE_MATH_CUH

#include "runtime/device/Arithmetic.h"
#include "runtime/device/Ptx.cuh"

#ifndef __CUDACC_RTC__
// NVRTC has this built in.
__attribute__((device)) float erff(float);
#endif

namespace mpk::device {

constexpr float kLog2E = 1.44269504088896341F;

MPK_DEVICE bool isFinite(U32 floatBits) { return (~floatBits & 0x7f800000) != 0; }

/// Over each group of so many neighbouring lanes.
template <U32 Lanes = kWarpSize>
MPK_DEVICE float warpSum(float value) {
#pragma unroll
  for (U32 mask = Lanes / 2; mask > 0; mask /= 2)
    value += ptx::asFloat(ptx::exchangeXor(ptx::asBits(value), mask));
  return value;
}

/// Flipping a negative float's other bits makes integers order as the floats do, both ways.
MPK_DEVICE U32 flipOrder(U32 bits) { return bits ^ U32(int(bits) >> 31) >> 1; }

MPK_DEVICE float warpMax(float value) {
  return ptx::asFloat(flipOrder(ptx::greatestOfLanes(int(flipOrder(ptx::asBits(value))))));
}

MPK_DEVICE float inverseRms(float sumOfSquares, U32 count, float epsilon) {
  return ptx::inverseSqrt(ptx::fma(sumOfSquares, 1.0F / float(count), epsilon));
}

MPK_DEVICE float sigmoid(float x) { return ptx::reciprocal(1.0F + ptx::exp2(x * -kLog2E)); }

// Activation functions.

struct Identity {
  static MPK_DEVICE float apply(float x) { return x; }
};

struct Silu {
  static MPK_DEVICE float apply(float x) { return x * sigmoid(x); }
};

struct Relu {
  static MPK_DEVICE float apply(float x) { return x < 0 ? 0 : x; }
};

struct GeluTanh {
  /// (1 + tanh u) / 2 is sigmoid(2u), and `tanh.approx` is too coarse for float32 accuracy.
  static MPK_DEVICE float apply(float x) {
    constexpr float kTwiceRootOfTwoOverPi = 1.59576912160573071F;
    return x * sigmoid(kTwiceRootOfTwoOverPi * x * ptx::fma(0.044715F * x, x, 1.0F));
  }
};

struct Gelu {
  static MPK_DEVICE float apply(float x) {
    constexpr float kRootOfHalf = 0.70710678118654752F;
    return 0.5F * x * (1.0F + erff(x * kRootOfHalf));
  }
};

/// cap * tanh(x / cap), for the bits of a float, which cannot itself be a template's argument.
template <U32 CapBits>
struct SoftCap {
  /// Near zero the sigmoid's form cancels, so the series serves there.
  static MPK_DEVICE float apply(float x) {
    float cap = ptx::asFloat(CapBits);
    float u = x * ptx::reciprocal(cap);
    float square = u * u;
    float series = ptx::fma(ptx::fma(-17.0F / 315, square, 2.0F / 15), square, -1.0F / 3);
    return square < 0.04F ? ptx::fma(x * square, series, x)
                          : cap * ptx::fma(2.0F, sigmoid(2 * u), -1.0F);
  }
};

template <U32 FactorBits>
struct Scale {
  static MPK_DEVICE float apply(float x) { return ptx::asFloat(FactorBits) * x; }
};

} // namespace mpk::device

#endif
