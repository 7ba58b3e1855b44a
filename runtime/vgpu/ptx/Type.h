#ifndef MPK_RUNTIME_VGPU_PTX_TYPE_H
#define MPK_RUNTIME_VGPU_PTX_TYPE_H

#include "runtime/vgpu/Integers.h"

#include <optional>
#include <string_view>

namespace mpk::vgpu {

struct Type {
  enum Kind : U8 { Bits, Unsigned, Signed, Float, BrainFloat, TensorFloat, Predicate };

  Kind kind = Bits;
  U8 bits = 32;
  /// Two 16-bit numbers in 32 bits.
  bool isPacked = false;

  bool isFloat() const { return kind == Float || kind == BrainFloat || kind == TensorFloat; }
  Type element() const { return isPacked ? Type{kind, 16} : *this; }
  bool operator==(const Type &) const = default;
};

constexpr Type kPredicate{Type::Predicate, 1};
constexpr Type kB16{Type::Bits, 16};
constexpr Type kB32{Type::Bits, 32};
constexpr Type kB64{Type::Bits, 64};
constexpr Type kF16{Type::Float, 16};
constexpr Type kBf16{Type::BrainFloat, 16};
constexpr Type kF32{Type::Float, 32};
constexpr Type kF64{Type::Float, 64};

/// The type that a name such as "u32" stands for.
std::optional<Type> parseType(std::string_view name);

/// Where an address points. Constant memory is part of global memory.
enum class Space : U8 { Generic, Global, Shared, Local, Param };

} // namespace mpk::vgpu

#endif
