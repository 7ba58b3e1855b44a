#ifndef MPK_RUNTIME_VGPU_INSTRUCTIONS_LANEWISE_H
#define MPK_RUNTIME_VGPU_INSTRUCTIONS_LANEWISE_H

#include "runtime/vgpu/instructions/Instructions.h"
#include "runtime/vgpu/instructions/Rows.h"

#include <type_traits>

// Makes a vectorised handler of a lambda that computes one lane. Its parameter and result types
// say what the operands are; bool is a predicate. It runs for inactive lanes too, on any bits, so
// it must not trap.

namespace mpk::vgpu {

/// 64 bits as they lie in rows, for operations that need not put them together.
struct Halves {
  U32 low;
  U32 high;
};

template <typename T>
constexpr int kSlots = sizeof(T) == 8 ? 2 : 1;

template <typename T>
constexpr Type kTypeOf = std::is_same_v<T, bool>       ? kPredicate
                         : std::is_floating_point_v<T> ? Type{Type::Float, 8 * sizeof(T)}
                                                       : Type{Type::Bits, 8 * sizeof(T)};

/// "s32" for S32.
template <typename T>
std::string typeName() {
  char letter = std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 's' : 'u';
  return letter + std::to_string(8 * sizeof(T));
}

template <typename T>
class LaneSource {
public:
  MPK_INLINE LaneSource(const Warp &warp, const Operand *operands)
      : low(warp.source(operands[0])), high(warp.source(operands[kSlots<T> - 1])) {}

  MPK_INLINE T operator[](int lane) const {
    if constexpr (std::is_same_v<T, Halves>)
      return {low[lane], high[lane]};
    else if constexpr (sizeof(T) == 8)
      return std::bit_cast<T>(low[lane] | U64(high[lane]) << 32);
    else if constexpr (sizeof(T) == 4)
      return std::bit_cast<T>(low[lane]);
    else
      return T(low[lane]);
  }

private:
  const Row &low;
  const Row &high;
};

template <>
class LaneSource<bool> {
public:
  MPK_INLINE LaneSource(const Warp &warp, const Operand *operands)
      : mask(warp.predicate(operands[0])) {}
  MPK_INLINE bool operator[](int lane) const { return (mask & kLaneBit[lane]) != 0; }

private:
  Mask mask;
};

/// Every NaN becomes the canonical one, since its payload would depend on the host's instructions.
template <typename T>
MPK_INLINE Halves laneBits(T value) {
  if constexpr (std::is_same_v<T, Halves>)
    return value;
  else if constexpr (std::is_same_v<T, float>)
    return {isNaN(value) ? ~U32(0) >> 1 : std::bit_cast<U32>(value), 0};
  else if constexpr (std::is_same_v<T, double>)
    return laneBits(isNaN(value) ? ~U64(0) >> 1 : std::bit_cast<U64>(value));
  else
    return {U32(value), U32(U64(value) >> 32)};
}

template <typename Function, typename Call = decltype(&Function::operator())>
struct Lanewise;

template <typename Function, typename Result, typename... Sources>
struct Lanewise<Function, Result (Function::*)(Sources...) const> {
  static constexpr Type kResult = kTypeOf<Result>;
  static constexpr std::array<Type, sizeof...(Sources)> kSources = {kTypeOf<Sources>...};

  MPK_INLINE static const Op *run(Warp &warp, const Op *op, Mask lanes) {
    const Operand *next = op->operands.data() + kSlots<Result>;
    // Braces evaluate in order.
    Loop{warp, op, lanes,
         LaneSource<Sources>(warp, std::exchange(next, next + kSlots<Sources>))...};
    return op + 1;
  }

private:
  struct Loop {
    MPK_INLINE Loop(Warp &warp, const Op *op, Mask lanes, LaneSource<Sources>... sources) {
      if constexpr (std::is_same_v<Result, bool>) {
        Mask mask = 0;
#pragma clang loop vectorize_width(kWarpSize) unroll(disable)
        for (int lane = 0; lane < kWarpSize; ++lane) [[clang::always_inline]]
          mask |= kLaneBit[lane] & -Mask(Function()(sources[lane]...));
        warp.setPredicate(op->operands[0], mask, lanes);
      } else {
        ResultRows<kSlots<Result>> results(warp, op, lanes);
        // A result may be a source too, but no lane reads another's.
#pragma clang loop vectorize(assume_safety) vectorize_width(kWarpSize) unroll(disable)
        for (int lane = 0; lane < kWarpSize; ++lane) {
          Halves bits;
          [[clang::always_inline]] bits = laneBits(Function()(sources[lane]...));
          results[0][lane] = bits.low;
          if constexpr (kSlots<Result> == 2)
            results[1][lane] = bits.high;
        }
        results.commit();
      }
    }
  };
};

template <typename Function>
constexpr Handlers handlersOf(Function) {
  return kVectorised<&Lanewise<Function>::run>;
}

/// Decodes `name d, a, b, ...` as one op.
Decode plainDecoder(Handlers handlers, Type result, std::span<const Type> sources);

template <typename Function>
Decode lanewise(Function function) {
  return plainDecoder(handlersOf(function), Lanewise<Function>::kResult,
                      Lanewise<Function>::kSources);
}

} // namespace mpk::vgpu

#endif
