#include "models/Models.h"

#include "models/Unsupported.h"
#include "models/families/Gemma2.h"
#include "models/families/Gemma3.h"
#include "models/families/Gpt2.h"
#include "models/families/GptNeoX.h"
#include "models/families/Granite.h"
#include "models/families/Llama.h"
#include "models/families/Mistral.h"
#include "models/families/Mixtral.h"
#include "models/families/Olmo3.h"
#include "models/families/Phi3.h"
#include "models/families/Qwen2.h"
#include "models/families/Qwen3.h"
#include "models/families/Qwen3Moe.h"
#include "models/families/SmolLm3.h"

#include <fmt/format.h>

namespace mpk::models {
namespace {

constexpr Family kFamilies[] = {kGemma2,  kGemma3, kGpt2, kGptNeoX, kGranite, kLlama,    kMistral,
                                kMixtral, kOlmo3,  kPhi3, kQwen2,   kQwen3,   kQwen3Moe, kSmolLm3};

Family findFamily(const JsonValue &modelType) {
  std::vector<std::string_view> known;
  for (const Family &family : kFamilies) {
    if (family.modelType == modelType.string())
      return family;
    known.push_back(family.modelType);
  }
  refuseUnsupported(modelType, fmt::format("{} is not supported; the supported model types are {}",
                                           modelType.excerpt(), fmt::join(known, ", ")));
}

void checkArchitectures(const Config &config, const Family &family) {
  if (auto architectures = config.find("architectures"))
    for (const JsonValue &architecture : architectures->elements())
      if (!llvm::StringRef(architecture.string()).equals_insensitive(family.architecture))
        refuseUnsupported(architecture, fmt::format("{} is not supported; expected {}",
                                                    architecture.excerpt(), family.architecture));
}

} // namespace

std::span<const Family> families() { return kFamilies; }

} // namespace mpk::models

mlir::OwningOpRef<mlir::ModuleOp> mpk::importCheckpoint(mlir::MLIRContext &context,
                                                        const JsonValue &json,
                                                        const WeightStore *weights) {
  using namespace models;
  Family family = findFamily(json.at("model_type"));
  Config config(json, family.defaults, family.aliases);
  checkArchitectures(config, family);
  refuseUnsupportedFeatures(config, family);

  graph::GraphBuilder builder(context);
  auto module = builder.startModel(config.size("max_position_embeddings"));
  Checkpoint checkpoint(builder, config, weights);
  family.describe(config).build(builder, checkpoint, config);
  checkpoint.refuseUnusedTensors();
  if (auto error = graph::findError(*module))
    json.refuse(*error);
  return module;
}
