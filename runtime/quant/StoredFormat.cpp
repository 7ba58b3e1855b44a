#include "runtime/quant/StoredFormat.h"

#include "runtime/support/Arithmetic.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk::quant {
namespace {

using Scheme = StoredFormat::Scheme;

// In the order of their enumerators.
constexpr std::string_view kCodeNames[] = {"int4", "int8", "fp8"};
constexpr std::string_view kSchemeNames[] = {"gptq", "gptq_v2", "awq", "fp8", "matmul_nbits"};

/// Keeps a column's number in 32 bits, and every product of sizes in 64.
constexpr int64_t kMaxSize = 1 << 30;

std::string_view nameOf(Scheme scheme) { return kSchemeNames[static_cast<int>(scheme)]; }

template <typename Enum>
Enum readName(const JsonValue &value, std::span<const std::string_view> names) {
  auto found = std::ranges::find(names, value.string());
  if (found == names.end())
    value.refuse(
        fmt::format("expected one of {}, found {}", fmt::join(names, ", "), value.excerpt()));
  return static_cast<Enum>(found - names.begin());
}

Shape withoutOnes(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

} // namespace

std::string_view toString(Code code) { return kCodeNames[static_cast<int>(code)]; }

std::optional<Code> parseCode(std::string_view name) {
  for (Code code : {Code::Int4, Code::Int8, Code::Fp8})
    if (toString(code) == name)
      return code;
  return std::nullopt;
}

void StoredFormat::check() const {
  for (auto [key, size] :
       {std::pair{"rows", rows}, {"depth", depth}, {"group", group}, {"group_rows", groupRows}})
    if (size < 1 || size > kMaxSize)
      throw BadInput("{} is {}; expected 1 to {}", key, size, kMaxSize);
  if (group < depth && group % kGroupUnit != 0)
    throw BadInput("a group of {} columns is not supported; expected a multiple of {}, or a whole "
                   "row of {}",
                   group, kGroupUnit, depth);

  bool isFp8 = scheme == Scheme::Fp8;
  if (isFp8 != (code == Code::Fp8) || (scheme == Scheme::Awq && code != Code::Int4))
    throw BadInput("the scheme {} has no {} codes; expected {}", nameOf(scheme), toString(code),
                   isFp8                   ? "fp8"
                   : scheme == Scheme::Awq ? "int4"
                                           : "int4 or int8");
  if (isFp8 && hasZeros)
    throw BadInput("the scheme fp8 has no zero points; expected zeros to be false");
  if (!isFp8 && groupRows != 1)
    throw BadInput("the scheme {} has scales for each row; expected group_rows to be 1, found {}",
                   nameOf(scheme), groupRows);
  if (isReordered && scheme != Scheme::Gptq && scheme != Scheme::GptqV2)
    throw BadInput("the scheme {} cannot be reordered; only gptq and gptq_v2 can", nameOf(scheme));
  if (scheme == Scheme::MatMulNBits && group * bitsOf(code) % 8 != 0)
    throw BadInput("a group of {} {} codes is no whole number of bytes; expected an even group",
                   group, toString(code));
}

std::vector<StoredFormat::Tensor> StoredFormat::usualTensors(ElementType scaleType) const {
  using enum ElementType;
  int64_t bits = bitsOf(code);
  int64_t groups = groupCount();
  std::vector<Tensor> tensors;
  if (scheme == Scheme::Fp8) {
    tensors = {{U8, {rows, depth}}, {scaleType, {divideUp(rows, groupRows), groups}}};
  } else if (scheme == Scheme::MatMulNBits) {
    tensors = {{U8, {rows, groups, group * bits / 8}},
               {scaleType, {rows, groups}},
               {U8, {rows, divideUp(groups * bits, 8)}}};
  } else {
    int64_t rowWords = divideUp(rows * bits, 32);
    Shape codes =
        scheme == Scheme::Awq ? Shape{depth, rowWords} : Shape{divideUp(depth * bits, 32), rows};
    tensors = {{I32, codes}, {scaleType, {groups, rows}}, {I32, {groups, rowWords}}};
  }
  tensors.resize(2 + hasZeros);
  if (isReordered)
    tensors.push_back({I32, {depth}});
  return tensors;
}

std::optional<std::string> StoredFormat::faultOf(size_t index, const Tensor &tensor) const {
  Tensor usual = usualTensors(ElementType::F32).at(index);
  bool isScales = index == 1;
  if (isScales ? !isTunedType(tensor.type) : tensor.type != usual.type)
    return fmt::format("has type {}; expected {}", toString(tensor.type),
                       isScales ? "bf16, f16 or f32" : toString(usual.type));

  bool isFlattened =
      scheme == Scheme::MatMulNBits && index > 0 && tensor.shape == Shape{volumeOf(usual.shape)};
  // Writers disagree on the rank of one scale for a tensor, or for each row.
  bool isSqueezed =
      scheme == Scheme::Fp8 && isScales && withoutOnes(tensor.shape) == withoutOnes(usual.shape);
  if (tensor.shape == usual.shape || isFlattened || isSqueezed)
    return std::nullopt;
  return fmt::format("has shape [{}]; expected [{}]", fmt::join(tensor.shape, ", "),
                     fmt::join(usual.shape, ", "));
}

void StoredFormat::checkTensors(std::span<const Tensor> tensors) const {
  check();
  std::vector<std::string_view> roles = {"codes", "scales"};
  if (hasZeros)
    roles.emplace_back("zero points");
  if (isReordered)
    roles.emplace_back("columns' groups");
  if (tensors.size() != roles.size())
    throw BadInput("expected {} tensors ({}), found {}", roles.size(), fmt::join(roles, ", "),
                   tensors.size());
  for (size_t index = 0; index < tensors.size(); ++index)
    if (auto fault = faultOf(index, tensors[index]))
      throw BadInput("the tensor of {} {}", roles[index], *fault);
}

std::string toText(const StoredFormat &format) {
  return fmt::format(R"({{"scheme": "{}", "code": "{}", "rows": {}, "depth": {}, "group": {}, )"
                     R"("group_rows": {}, "zeros": {}, "reordered": {}}})",
                     nameOf(format.scheme), toString(format.code), format.rows, format.depth,
                     format.group, format.groupRows, format.hasZeros, format.isReordered);
}

StoredFormat readStoredFormat(const JsonValue &json) {
  json.refuseOtherKeys(
      {"scheme", "code", "rows", "depth", "group", "group_rows", "zeros", "reordered"});
  auto size = [&](std::string_view key) { return json.at(key).integer(1, kMaxSize); };
  auto flag = [&](std::string_view key) { return json.find(key) && json.at(key).boolean(); };
  StoredFormat format{.scheme = readName<Scheme>(json.at("scheme"), kSchemeNames),
                      .code = readName<Code>(json.at("code"), kCodeNames),
                      .rows = size("rows"),
                      .depth = size("depth"),
                      .group = size("group"),
                      .groupRows = json.find("group_rows") ? size("group_rows") : 1,
                      .hasZeros = flag("zeros"),
                      .isReordered = flag("reordered")};
  try {
    format.check();
  } catch (const BadInput &error) {
    json.refuse(error.what());
  }
  return format;
}

} // namespace mpk::quant
