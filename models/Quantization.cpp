#include "models/Quantization.h"

#include "models/Recipe.h"
#include "runtime/formats/StoredValues.h"
#include "runtime/quant/StoredMatrix.h"
#include "support/Error.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk::models {
namespace {

using quant::Code;
using quant::StoredFormat;
using Scheme = StoredFormat::Scheme;

bool isRouter(const std::string &module) {
  return module.ends_with(".gate") || module.ends_with(".shared_expert_gate");
}

/// A module's tensors in the store, if there is one.
struct Module {
  const std::string &name;
  const WeightStore *store;

  std::string nameOf(std::string_view part) const { return fmt::format("{}.{}", name, part); }
  const StoredTensor *find(std::string_view part) const {
    return store ? store->find(nameOf(part)) : nullptr;
  }
};

constexpr std::string_view kFp8TypeName = "F8_E4M3";

bool isStoredQuantized(const Module &module, const Recipe &recipe) {
  if (recipe.format.scheme != Scheme::Fp8)
    return module.find("qweight");
  const StoredTensor *weight = module.find("weight");
  return weight && weight->typeName.starts_with("F8");
}

/// Settles what the config leaves to the tensors. Returns the last parts of their names.
std::vector<std::string_view> chooseTensors(const Module &module, const Recipe &recipe,
                                            StoredFormat &format) {
  if (format.scheme == Scheme::Fp8) {
    auto stored = std::ranges::find_if(recipe.scaleNames,
                                       [&](std::string_view name) { return module.find(name); });
    std::string_view scales = stored == recipe.scaleNames.end() ? recipe.scaleNames[0] : *stored;
    if (recipe.mayHaveBlocks && scales == "weight_scale_inv" &&
        volumeOf(module.find(scales)->shape) > 1) {
      constexpr int64_t kDefaultBlock = 128;
      format.group = std::min(kDefaultBlock, format.depth);
      format.groupRows = std::min(kDefaultBlock, format.rows);
    }
    return {"weight", scales};
  }

  if (format.scheme != Scheme::Awq) {
    // GPTQ's own kernels follow g_idx whatever the config says.
    const StoredTensor *groups = module.find("g_idx");
    format.isReordered = (format.isReordered && format.groupCount() > 1) ||
                         (groups && !quant::hasContiguousGroups(*groups, format));
  }
  return {"qweight", "scales", "qzeros", "g_idx"};
}

std::vector<std::string> unneededNames(const Module &module, const StoredFormat &format) {
  std::vector<std::string> names;
  if (format.scheme != Scheme::Fp8 && format.scheme != Scheme::Awq) {
    if (!format.isReordered)
      names.push_back(module.nameOf("g_idx"));
    // Some GPTQ writers give every module a bias, of zeros if the model has none.
    const StoredTensor *bias = module.find("bias");
    if (bias && isAllZeros(*bias))
      names.push_back(module.nameOf("bias"));
  }
  return names;
}

/// Replaces the usual type and shape by those in the store.
void readStored(const WeightStore &store, const StoredFormat &format, size_t index,
                Quantization::Tensor &tensor) {
  const StoredTensor *stored = store.find(tensor.name);
  if (!stored)
    throw BadInput(
        "{}: the tensor \"{}\" is missing; quantization_config needs it, with shape [{}]",
        store.origin().string(), tensor.name, fmt::join(tensor.shape, ", "));
  bool isFp8 = format.code == Code::Fp8 && index == 0;
  if (!stored->type || isFp8 != (stored->typeName == kFp8TypeName))
    throw BadInput("{}: the tensor \"{}\" has type {}; expected {}", stored->file.string(),
                   tensor.name, stored->typeName,
                   isFp8        ? kFp8TypeName
                   : index == 1 ? "BF16, F16 or F32"
                                : "I32");
  if (auto fault = format.faultOf(index, {*stored->type, stored->shape}))
    throw BadInput("{}: the tensor \"{}\" {} by quantization_config; use the config that belongs "
                   "to these weights",
                   stored->file.string(), tensor.name, *fault);
  tensor.type = *stored->type;
  tensor.shape = stored->shape;
}

} // namespace

struct Quantization::Settings : Recipe {};

Quantization::Quantization(const Config &config) {
  if (auto json = config.find("quantization_config"))
    settings = std::make_shared<Settings>(Settings{readRecipe(*json, config)});
}

std::optional<Quantization::Matrix> Quantization::find(const std::string &module, int64_t rows,
                                                       int64_t depth,
                                                       const WeightStore *store) const {
  Module stored{module, store};
  if (!settings || (store ? !isStoredQuantized(stored, *settings) : isRouter(module)))
    return std::nullopt;
  auto rule = std::ranges::find_if(settings->rules, [&](const Rule &candidate) {
    return (candidate.format || !store) && candidate.matches(module);
  });
  std::optional<StoredFormat> format =
      rule == settings->rules.end() ? settings->format : rule->format;
  if (!format)
    return std::nullopt;

  format->rows = rows;
  format->depth = depth;
  format->group = std::min(format->group, depth);
  format->groupRows = std::min(format->groupRows, rows);
  std::vector<std::string_view> parts = chooseTensors(stored, *settings, *format);
  format->check();

  Matrix matrix{*format, {}, unneededNames(stored, *format)};
  for (const auto &[type, shape] : format->usualTensors(settings->scaleType)) {
    size_t index = matrix.tensors.size();
    matrix.tensors.push_back({stored.nameOf(parts[index]), type, shape});
    if (store)
      readStored(*store, *format, index, matrix.tensors.back());
  }
  return matrix;
}

} // namespace mpk::models
