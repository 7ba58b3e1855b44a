#include "compiler/json/JsonFunction.h"

#include "compiler/json/JsonFields.h"

#include <fmt/format.h>

namespace mpk {
namespace {

graph::ReadsAttr readRegion(mlir::MLIRContext *context, const JsonValue &json) {
  if (json.isString() && json.string() == "all")
    return graph::ReadsAttr::get(context, 0, 0);
  if (json.isString() && json.string() == "tile")
    return graph::ReadsAttr::get(context, 1, 1);
  if (!json.isObject())
    json.refuse(
        fmt::format(R"(expected "tile", "all" or {{"group": N}}, found {})", json.excerpt()));
  json.refuseOtherKeys({"group", "per"});
  int64_t group = json.at("group").integer(1, graph::kMaxExtent);
  std::optional<JsonValue> per = json.find("per");
  return graph::ReadsAttr::get(context, group, per ? per->integer(1, graph::kMaxExtent) : group);
}

mlir::ArrayAttr readRegions(mlir::Builder &builder, const std::optional<JsonValue> &list) {
  std::vector<mlir::Attribute> regions;
  if (list)
    for (const JsonValue &region : list->elements())
      regions.push_back(readRegion(builder.getContext(), region));
  return builder.getArrayAttr(regions);
}

std::string writeRegion(graph::ReadsAttr reads) {
  if (reads.getGroup() == 0)
    return R"("all")";
  if (reads.getGroup() == 1 && reads.getPer() == 1)
    return R"("tile")";
  return fmt::format(R"({{"group": {}, "per": {}}})", reads.getGroup(), reads.getPer());
}

std::string writeRegions(mlir::ArrayAttr regions) {
  return llvm::join(llvm::map_to_vector(regions.getAsRange<graph::ReadsAttr>(), writeRegion), ", ");
}

} // namespace

graph::FunctionAttr readJsonFunction(graph::GraphBuilder &builder, const JsonValue &entry) {
  auto size = [&](std::string_view key, int64_t least) {
    std::optional<JsonValue> value = entry.find(key);
    return value ? value->integer(least, graph::kMaxExtent) : least;
  };
  mlir::StringAttr name = builder.getStringAttr(entry.at("name").string());
  mlir::StringAttr language = builder.getStringAttr(entry.at("language").string());
  mlir::ArrayAttr inputs = readRegions(builder, entry.at("inputs"));
  mlir::ArrayAttr weights = readRegions(builder, entry.find("weights"));
  int64_t granule = size("granule", 1);
  int64_t sharedBytes = size("shared_bytes", 0);
  mlir::StringAttr source = builder.getStringAttr(readLines(entry.at("source")));
  graph::FunctionAttr function;
  auto error = graph::captureError(*builder.getContext(), [&] {
    function = graph::FunctionAttr::getChecked([&] { return emitError(builder.getLoc()); },
                                               builder.getContext(), name, language, inputs,
                                               weights, granule, sharedBytes, source);
  });
  if (error)
    entry.refuse(*error);
  return function;
}

std::string writeJsonFunction(graph::FunctionAttr function) {
  llvm::SmallVector<llvm::StringRef> lines;
  function.getSource().strref().split(lines, '\n');
  return fmt::format(R"({{"name": {}, "language": {}, "inputs": [{}], "weights": [{}], )"
                     R"("granule": {}, "shared_bytes": {}, "source": [)"
                     "\n      {}\n    ]}}",
                     quoteJson(function.getName().strref()),
                     quoteJson(function.getLanguage().strref()), writeRegions(function.getInputs()),
                     writeRegions(function.getWeights()), function.getGranule(),
                     function.getSharedBytes(),
                     fmt::join(llvm::map_to_vector(lines, quoteJson), ",\n      "));
}

} // namespace mpk
