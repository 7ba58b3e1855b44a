#include "runtime/quant/StoredFormat.h"

#include "runtime/quant/Schemes.h"
#include "support/Error.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk::quant {
namespace {

using Scheme = StoredFormat::Scheme;

/// Keeps a column's number in 32 bits, and every product of sizes in 64.
constexpr int64_t kMaxSize = 1 << 30;

Scheme readScheme(const JsonValue &name) {
  std::vector<std::string_view> names;
  for (const SchemeRules *rules : allSchemes())
    names.push_back(rules->name());
  auto found = std::ranges::find(names, name.string());
  if (found == names.end())
    name.refuse(
        fmt::format("expected one of {}, found {}", fmt::join(names, ", "), name.excerpt()));
  return static_cast<Scheme>(found - names.begin());
}

std::string codesStoredBy(Scheme scheme) {
  std::vector<std::string_view> names;
  for (const Codec *codec : allCodecs())
    if (codec->isStoredBy(scheme))
      names.push_back(codec->name());
  return fmt::format("{}", fmt::join(names, " or "));
}

} // namespace

void StoredFormat::check() const {
  for (auto [key, size] :
       {std::pair{"rows", rows}, {"depth", depth}, {"group", group}, {"group_rows", groupRows}})
    if (size < 1 || size > kMaxSize)
      throw BadInput("{} is {}; expected 1 to {}", key, size, kMaxSize);
  if (group < depth && group % kGroupUnit != 0)
    throw BadInput("a group of {} columns is not supported; expected a multiple of {}, or a whole "
                   "row of {}",
                   group, kGroupUnit, depth);

  const SchemeRules &rules = rulesOf(scheme);
  if (!codecOf(code).isStoredBy(scheme))
    throw BadInput("the scheme {} has no {} codes; expected {}", rules.name(), toString(code),
                   codesStoredBy(scheme));
  if (!rules.groupsRows() && groupRows != 1)
    throw BadInput("the scheme {} has scales for each row; expected group_rows to be 1, found {}",
                   rules.name(), groupRows);
  if (isReordered && !rules.reorders())
    throw BadInput("the scheme {} cannot be reordered; only gptq and gptq_v2 can", rules.name());
  rules.check(*this);
}

std::vector<StoredFormat::Tensor> StoredFormat::usualTensors(ElementType scaleType) const {
  std::vector<Tensor> tensors = rulesOf(scheme).tensors(*this, scaleType);
  tensors.resize(2 + hasZeros);
  if (isReordered)
    tensors.push_back({ElementType::I32, {depth}});
  return tensors;
}

std::optional<std::string> StoredFormat::faultOf(size_t index, const Tensor &tensor) const {
  Tensor usual = usualTensors(ElementType::F32).at(index);
  bool isScales = index == 1;
  if (isScales ? !isTunedType(tensor.type) : tensor.type != usual.type)
    return fmt::format("has type {}; expected {}", toString(tensor.type),
                       isScales ? "bf16, f16 or f32" : toString(usual.type));

  if (tensor.shape == usual.shape || rulesOf(scheme).isOtherShape(index, tensor.shape, usual.shape))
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
                     rulesOf(format.scheme).name(), toString(format.code), format.rows,
                     format.depth, format.group, format.groupRows, format.hasZeros,
                     format.isReordered);
}

StoredFormat readStoredFormat(const JsonValue &json) {
  json.refuseOtherKeys(
      {"scheme", "code", "rows", "depth", "group", "group_rows", "zeros", "reordered"});
  auto size = [&](std::string_view key) { return json.at(key).integer(1, kMaxSize); };
  auto flag = [&](std::string_view key) { return json.find(key) && json.at(key).boolean(); };
  StoredFormat format{.scheme = readScheme(json.at("scheme")),
                      .code = readCode(json.at("code")),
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
