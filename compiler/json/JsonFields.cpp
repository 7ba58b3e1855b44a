#include "compiler/json/JsonFields.h"

#include "compiler/json/JsonGraph.h"
#include "support/Error.h"

#include <fmt/format.h>

namespace mpk {

void checkKeys(const JsonValue &object, const std::vector<std::string_view> &known) {
  object.refuseOtherKeys(known);
  refuseNulls(object);
}

void refuseNulls(const JsonValue &object) {
  for (const auto &[key, value] : object.members())
    if (value.isNull() && key != "comment")
      value.refuse("expected a value, found null; an optional key can be left out");
}

void checkVersion(const JsonValue &json) {
  if (!isJsonGraph(json))
    json.at("format").refuse(
        fmt::format("expected \"{}\", found {}", kJsonGraphFormat, json.at("format").excerpt()));
  JsonValue version = json.at("version");
  if (version.integer(1) > kJsonGraphVersion)
    version.refuse(fmt::format("version {} needs a newer mpkc; this one reads up to version {}",
                               version.excerpt(), kJsonGraphVersion));
}

ElementType readElementType(const JsonValue &dtype) {
  if (std::optional<ElementType> type = parseElementType(dtype.string()))
    return *type;
  dtype.refuse(fmt::format("expected bf16, f16, f32, f64, bool, i8 to i64 or u8 to u64, found {}",
                           dtype.excerpt()));
}

Shape readShape(const JsonValue &json) {
  Shape shape;
  for (const JsonValue &extent : json.elements())
    shape.push_back(extent.integer(0));
  try {
    formula::checkShape(shape);
  } catch (const BadInput &error) {
    json.refuse(error.what());
  }
  return shape;
}

std::string readLines(const JsonValue &text) {
  if (!text.isArray())
    return text.string();
  std::vector<std::string> lines;
  for (const JsonValue &line : text.elements())
    lines.push_back(line.string());
  return llvm::join(lines, "\n");
}

void checkStored(const JsonValue &declaration, const Shape &shape, const WeightStore &store) {
  JsonValue name = declaration.at("name");
  const StoredTensor *tensor = store.find(name.string());
  if (!tensor)
    name.refuse(
        fmt::format("{} has no tensor {}", store.origin().string(), quoteJson(name.string())));
  std::string stored = fmt::format("{} in {}", quoteJson(name.string()), tensor->file.string());
  JsonValue dtype = declaration.at("dtype");
  if (tensor->type != parseElementType(dtype.string()))
    dtype.refuse(fmt::format("expected the type of {}, which is {}, found {}", stored,
                             tensor->typeName, dtype.excerpt()));
  if (tensor->shape != shape)
    declaration.at("shape").refuse(
        fmt::format("expected the shape of {}, which is [{}], found [{}]", stored,
                    fmt::join(tensor->shape, ", "), fmt::join(shape, ", ")));
}

std::string writeObject(const Fields &fields) {
  std::vector<std::string> members;
  for (const auto &[key, text] : fields)
    if (!text.empty())
      members.push_back(fmt::format("\"{}\": {}", key, text));
  return fmt::format("{{{}}}", fmt::join(members, ", "));
}

Fields declarationOf(const formula::Tensor &tensor) {
  return {{"name", quoteJson(tensor.name)},
          {"dtype", quoteJson(toString(tensor.type))},
          {"shape", fmt::format("[{}]", fmt::join(tensor.shape, ", "))}};
}

} // namespace mpk
