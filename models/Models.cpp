#include "models/Models.h"

#include "models/Unsupported.h"
#include "models/families/Llama.h"
#include "models/families/Qwen2.h"
#include "models/families/Qwen3.h"

#include <fmt/format.h>

namespace mpk::models {
namespace {

constexpr Family kFamilies[] = {kLlama, kQwen2, kQwen3};

Family findFamily(const JsonValue &modelType) {
  std::vector<std::string_view> known;
  for (const Family &family : kFamilies) {
    if (family.modelType == modelType.string())
      return family;
    known.push_back(family.modelType);
  }
  modelType.refuse(fmt::format("{} is not supported; the supported model types are {}",
                               modelType.excerpt(), fmt::join(known, ", ")));
}

void checkArchitectures(const Config &config, const Family &family) {
  if (auto architectures = config.find("architectures"))
    for (const JsonValue &architecture : architectures->elements())
      if (!llvm::StringRef(architecture.string()).equals_insensitive(family.architecture))
        architecture.refuse(fmt::format("{} is not supported; expected {}", architecture.excerpt(),
                                        family.architecture));
}

} // namespace
} // namespace mpk::models

mlir::OwningOpRef<mlir::ModuleOp> mpk::importCheckpoint(mlir::MLIRContext &context,
                                                        const JsonValue &json,
                                                        const WeightStore *weights) {
  using namespace models;
  Family family = findFamily(json.at("model_type"));
  Config config(json, family.defaults);
  checkArchitectures(config, family);
  refuseUnsupportedFeatures(config);

  graph::GraphBuilder builder(context);
  auto module = builder.startModel(config.size("max_position_embeddings"));
  Checkpoint checkpoint(builder, config, weights);
  buildDecoder(builder, checkpoint, config, family.variant(config));
  checkpoint.refuseUnusedTensors();
  if (auto error = graph::findError(*module))
    json.refuse(*error);
  return module;
}
