#ifndef MPK_RUNTIME_FORMATS_ELEMENTTYPE_H
#define MPK_RUNTIME_FORMATS_ELEMENTTYPE_H

#include <cstdint>
#include <optional>
#include <string_view>

namespace mpk {

enum class ElementType { BF16, F16, F32, I32 };

constexpr int64_t bytesOf(ElementType type) {
  return type == ElementType::BF16 || type == ElementType::F16 ? 2 : 4;
}

constexpr std::string_view toString(ElementType type) {
  constexpr std::string_view kNames[] = {"bf16", "f16", "f32", "i32"};
  return kNames[static_cast<int>(type)];
}

constexpr std::optional<ElementType> parseElementType(std::string_view name) {
  for (ElementType type : {ElementType::BF16, ElementType::F16, ElementType::F32, ElementType::I32})
    if (toString(type) == name)
      return type;
  return std::nullopt;
}

} // namespace mpk

#endif
