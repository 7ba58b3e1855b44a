// What the code that is generated from a formula calls. runtime/formula/Semantics.cpp says what
// each function must give. Halves are held as floats.

#ifndef MPK_RUNTIME_DEVICE_TASKS_FORMULA_CUH
#define MPK_RUNTIME_DEVICE_TASKS_FORMULA_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"

#ifndef __CUDACC_RTC__
// NVRTC has these built in.
#define MPK_BUILT_IN(T)                                                                            \
  __attribute__((device)) T exp(T), log(T), rint(T), fabs(T), sinpi(T), cospi(T), fma(T, T, T);
MPK_BUILT_IN(float)
MPK_BUILT_IN(double)
#undef MPK_BUILT_IN
#endif

namespace mpk::device {

using I64 = long long;

template <typename To, typename From>
MPK_DEVICE To bitsAs(From value) {
  static_assert(sizeof(To) == sizeof(From));
  union {
    From from;
    To to;
  } both = {value};
  return both.to;
}

/// Where a generic or a product task finds its operands. Bit n of `Config::kPorts` says that the
/// launch has the address of operand n, and the descriptor only its number.
template <typename Config>
class Tensors {
public:
  explicit MPK_DEVICE Tensors(const TaskContext &context) : context(context) {
#pragma unroll
    for (U32 slot = 0; slot < Config::kOperands; ++slot)
      addresses[slot] = Config::kPorts >> slot & 1 ? context.port(slot) : context.address(slot);
  }

  template <typename T>
  MPK_DEVICE T load(U32 slot, U32 row, U32 index) const {
    U64 address = rowOf(slot, row) + U64(index) * sizeof(T);
    if constexpr (sizeof(T) == 8)
      return bitsAs<T>(ptx::loadDoubleWord(address));
    else if constexpr (sizeof(T) == 4)
      return bitsAs<T>(ptx::loadWord(address));
    else
      return T(sizeof(T) == 2 ? ptx::loadHalfWord(address) : ptx::loadByte(address));
  }

  template <typename T>
  MPK_DEVICE void store(U32 row, U32 column, T value) const {
    U64 address =
        addresses[Config::kOutput] + U64(row) * Config::kOutputPitch + U64(column) * sizeof(T);
    if constexpr (sizeof(T) == 8)
      ptx::storeDoubleWord(address, bitsAs<U64>(value));
    else if constexpr (sizeof(T) == 4)
      ptx::storeWord(address, bitsAs<U32>(value));
    else if constexpr (sizeof(T) == 2)
      ptx::storeHalfWord(address, U32(value));
    else
      ptx::storeByte(address, U32(value));
  }

  /// A negative index counts from the end. One that is outside is reported, and stands for 0.
  MPK_DEVICE int checked(I64 index, int extent) const {
    if (index >= -extent && index < extent)
      return int(index) + (index < 0 ? extent : 0);
    refuse(context.launch, RefusalCode::Index, context.task.id, index);
    return 0;
  }

private:
  /// A dense operand is all one row, which leaves nothing of this.
  MPK_DEVICE U64 rowOf(U32 slot, U32 row) const {
    return addresses[slot] + U64(row) * context.task.stride[slot];
  }

  const TaskContext &context;
  U64 addresses[Config::kOperands];
};

MPK_DEVICE unsigned short bitsOfF16(float x) { return ptx::narrowToF16(x); }
MPK_DEVICE unsigned short bitsOfBF16(float x) {
  return static_cast<unsigned short>(BF16::pack(x, 0));
}

template <typename T>
MPK_DEVICE bool isNan(T x) {
  return x != x; // NOLINT(misc-redundant-expression)
}

/// PTX converts NaN to 2^63 where 64 bits are involved.
template <typename Integer, typename Real>
MPK_DEVICE Integer cutToInteger(Real x) {
  return isNan(x) ? Integer(0) : Integer(x);
}

template <typename T>
MPK_DEVICE T least(T a, T b) {
  return a < b || isNan(a) ? a : b;
}
template <typename T>
MPK_DEVICE T greatest(T a, T b) {
  return a > b || isNan(a) ? a : b;
}

template <typename T>
constexpr bool kSigned = T(-1) < T(0);

template <typename T>
MPK_DEVICE T quotient(T a, T b) {
  return b == 0 ? T(0) : kSigned<T> && b == T(-1) ? T(0 - U64(a)) : T(a / b);
}
template <typename T>
MPK_DEVICE T remainderOf(T a, T b) {
  return b == 0 || (kSigned<T> && b == T(-1)) ? T(0) : T(a % b);
}

template <typename T>
MPK_DEVICE T shiftLeft(T a, T b) {
  return U64(b) < 8 * sizeof(T) ? T(U64(a) << b) : T(0);
}
template <typename T>
MPK_DEVICE T shiftRight(T a, T b) {
  return U64(b) < 8 * sizeof(T) ? T(a >> b) : kSigned<T> ? T(a >> (8 * sizeof(T) - 1)) : T(0);
}

template <typename T>
MPK_DEVICE T raise(T base, U64 exponent) {
  T result = 1;
#pragma unroll 1
  for (; exponent != 0; exponent /= 2, base *= base)
    if (exponent % 2 != 0)
      result *= base;
  return result;
}

template <typename T>
MPK_DEVICE T wholePower(T base, T exponent) {
  bool vanishes = kSigned<T> && I64(exponent) < 0 && base != 1 && base != T(-1);
  return vanishes ? T(0) : T(raise(U64(base), U64(exponent)));
}

// The built-in forms of these bring a call or a stack.

MPK_DEVICE double realPower(double base, double exponent) {
  bool isWhole = exponent == rint(exponent);
  if (isWhole && fabs(exponent) <= 64)
    return raise(exponent < 0 ? 1 / base : base, U64(fabs(exponent)));
  double size = base == 1 ? 1 : exp(exponent * log(isWhole ? fabs(base) : base));
  return base < 0 && isWhole && exponent / 2 != rint(exponent / 2) ? -size : size;
}

/// The sine of x plus `quarters` of a turn. The angle is reduced well up to about 2^50.
template <typename T>
MPK_DEVICE T sine(T x, U32 quarters) {
  constexpr double kInversePi = 0.31830988618379067;
  double whole = rint(2 * kInversePi * x);
  double rest = fma(-whole, 6.123233995736766e-17, fma(-whole, 1.5707963267948966, double(x)));
  quarters += U32(I64(whole));
  T size = quarters % 2 == 0 ? sinpi(T(rest * kInversePi)) : cospi(T(rest * kInversePi));
  return quarters % 4 < 2 ? size : -size;
}

} // namespace mpk::device

#endif
