#ifndef MPK_RUNTIME_FORMATS_ELEMENTTYPE_H
#define MPK_RUNTIME_FORMATS_ELEMENTTYPE_H

#include <cstdint>
#include <optional>
#include <string_view>

namespace mpk {

/// Artifacts store these by number, so new ones go last.
enum class ElementType { BF16, F16, F32, I32, I64, F64, Bool, I8, I16, U8, U16, U32, U64 };

struct ElementTraits {
  enum class Family { Real, Signed, Unsigned };

  ElementType type;
  std::string_view name;
  int64_t bytes;
  Family family;
};

inline constexpr ElementTraits kElementTypes[] = {
    {ElementType::BF16, "bf16", 2, ElementTraits::Family::Real},
    {ElementType::F16, "f16", 2, ElementTraits::Family::Real},
    {ElementType::F32, "f32", 4, ElementTraits::Family::Real},
    {ElementType::I32, "i32", 4, ElementTraits::Family::Signed},
    {ElementType::I64, "i64", 8, ElementTraits::Family::Signed},
    {ElementType::F64, "f64", 8, ElementTraits::Family::Real},
    {ElementType::Bool, "bool", 1, ElementTraits::Family::Unsigned},
    {ElementType::I8, "i8", 1, ElementTraits::Family::Signed},
    {ElementType::I16, "i16", 2, ElementTraits::Family::Signed},
    {ElementType::U8, "u8", 1, ElementTraits::Family::Unsigned},
    {ElementType::U16, "u16", 2, ElementTraits::Family::Unsigned},
    {ElementType::U32, "u32", 4, ElementTraits::Family::Unsigned},
    {ElementType::U64, "u64", 8, ElementTraits::Family::Unsigned}};

constexpr const ElementTraits &traitsOf(ElementType type) {
  return kElementTypes[static_cast<int>(type)];
}

constexpr int64_t bytesOf(ElementType type) { return traitsOf(type).bytes; }
constexpr std::string_view toString(ElementType type) { return traitsOf(type).name; }

constexpr bool isReal(ElementType type) {
  return traitsOf(type).family == ElementTraits::Family::Real;
}

/// Bool is too.
constexpr bool isUnsigned(ElementType type) {
  return traitsOf(type).family == ElementTraits::Family::Unsigned;
}

/// The two types that are only stored. They are computed with as f32.
constexpr bool isHalf(ElementType type) { return isReal(type) && bytesOf(type) == 2; }

/// Those that the tuned tasks take.
constexpr bool isTunedType(ElementType type) { return isHalf(type) || type == ElementType::F32; }

constexpr std::optional<ElementType> parseElementType(std::string_view name) {
  for (const ElementTraits &traits : kElementTypes)
    if (traits.name == name)
      return traits.type;
  return std::nullopt;
}

} // namespace mpk

#endif
