#ifndef MPK_TEST_RUNTIME_VGPU_CASES_H
#define MPK_TEST_RUNTIME_VGPU_CASES_H

#include "test/runtime/vgpu/TestGpu.h"

#include <fmt/core.h>
#include <span>

namespace mpk::test {

/// What one thread starts with.
struct Inputs {
  U64 a, b, c, e;
};

/// A thread, for working out what it must compute.
struct Thread : Inputs {
  U32 lane;
  std::span<const Inputs> warp;
};

/// The edge values that inputs are drawn from.
enum class Domain { Integers, F16, Bf16, F32, F64 };

/// Some PTX and its result.
///
/// It reads input `a` as a16, a32 or a64, or its lowest bit as ap; `b`, `c` and `e` likewise. It
/// writes one of x16, x32, x64 and xp. It may use h0 to h3, what kernelWith() declares, and 32
/// bytes of its own at the global address `slot`, the shared address `cell`, and the local `frame`.
struct Case {
  std::string ptx;
  std::function<U64(const Thread &)> expected;
  Domain domain = Domain::Integers;
  /// In units of the last place.
  U64 tolerance = 0;
};

class Cases : public std::vector<Case> {
public:
  void add(const std::string &ptx, std::function<U64(const Thread &)> expected,
           Domain domain = Domain::Integers, U64 tolerance = 0) {
    push_back({ptx, std::move(expected), domain, tolerance});
  }

  /// A result worked out from the specification.
  void example(const std::string &ptx, U64 expected) {
    add(ptx, [=](const Thread &) { return expected; });
  }
};

Cases integerCases();
Cases bitCases();
Cases floatCases();
Cases conversionCases();
Cases memoryCases();
Cases warpCases();
Cases asyncCases();

// Those that MatrixTest, TensorCopyTest and WarpgroupTest run.
std::vector<std::string> matrixOpcodes();
std::vector<std::string> tensorCopyOpcodes();
std::vector<std::string> warpgroupOpcodes();

/// An integer type, with arithmetic that cannot overflow.
struct IntegerType {
  char letter;
  int bits;

  std::string name() const { return letter + std::to_string(bits); }
  bool isSigned() const { return letter == 's'; }
  __int128_t lowest() const { return isSigned() ? -(__int128_t(1) << (bits - 1)) : 0; }
  __int128_t highest() const { return lowest() + (__int128_t(1) << bits) - 1; }
  /// The number in the low bits.
  __int128_t operator()(U64 raw) const {
    __int128_t value = raw % (__int128_t(1) << bits);
    return value > highest() ? value - (__int128_t(1) << bits) : value;
  }
};

constexpr std::array<IntegerType, 6> kIntegerTypes = {
    {{'u', 16}, {'u', 32}, {'u', 64}, {'s', 16}, {'s', 32}, {'s', 64}}};

/// A 16-bit floating-point type.
struct HalfType {
  const char *name;
  int fractionBits;
  Domain domain;

  double operator()(U64 raw) const;
  /// Found by searching all values. NaN gives the canonical one.
  U64 nearest(long double value) const;
};

constexpr HalfType kHalf{"f16", 10, Domain::F16};
constexpr HalfType kBrain{"bf16", 7, Domain::Bf16};

inline float f32(U64 raw) { return std::bit_cast<float>(U32(raw)); }
inline double f64(U64 raw) { return std::bit_cast<double>(raw); }
inline U64 bitsOf(float value) { return value != value ? 0x7fffffff : std::bit_cast<U32>(value); }
inline U64 bitsOf(double value) {
  return value != value ? ~U64(0) >> 1 : std::bit_cast<U64>(value);
}

} // namespace mpk::test

#endif
