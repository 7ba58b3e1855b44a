#include "runtime/vgpu/ptx/Type.h"

#include <unordered_map>

namespace mpk::vgpu {

std::optional<Type> parseType(std::string_view name) {
  [[clang::no_destroy]] static const std::unordered_map<std::string_view, Type> types = {
      {"pred", kPredicate},
      {"b8", {Type::Bits, 8}},
      {"b16", kB16},
      {"b32", kB32},
      {"b64", kB64},
      {"u8", {Type::Unsigned, 8}},
      {"u16", {Type::Unsigned, 16}},
      {"u32", {Type::Unsigned, 32}},
      {"u64", {Type::Unsigned, 64}},
      {"s8", {Type::Signed, 8}},
      {"s16", {Type::Signed, 16}},
      {"s32", {Type::Signed, 32}},
      {"s64", {Type::Signed, 64}},
      {"f16", kF16},
      {"bf16", kBf16},
      {"f16x2", {Type::Float, 32, true}},
      {"bf16x2", {Type::BrainFloat, 32, true}},
      {"tf32", {Type::TensorFloat, 32}},
      {"f32", kF32},
      {"f64", kF64}};
  auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

} // namespace mpk::vgpu
