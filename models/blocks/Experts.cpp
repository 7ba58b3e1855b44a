#include "models/blocks/Experts.h"

#include <fmt/format.h>

using mlir::Value;

namespace mpk::models {
namespace {

/// Each is several tensors.
constexpr int64_t kMaxExpertsInModel = 1 << 16;

int64_t readAtMost(const Config &config, std::string_view key, int64_t most) {
  int64_t count = config.size(key);
  if (count > most)
    refuseUnsupported(config.at(key), fmt::format("expected at most {}, found {}", most, count));
  return count;
}

/// One task reads them all, and one activation serves several.
void requireOneFormat(const Config &config, llvm::ArrayRef<Value> experts) {
  auto formatOf = [](Value matrix) {
    auto stored = matrix.getDefiningOp<graph::DequantizeOp>();
    return stored ? stored.getFormat() : nullptr;
  };
  graph::FormatAttr first = formatOf(experts.front());
  if (!llvm::all_of(experts, [&](Value expert) { return formatOf(expert) == first; }))
    refuseUnsupported(config.at("quantization_config"),
                      "a layer's experts differ in their format, as by `dynamic` or `ignore`; "
                      "expected one for all");
  if (first && first.getValue().isReordered)
    refuseUnsupported(config.at("quantization_config"),
                      "experts cannot have desc_act with groups; expected a checkpoint without it, "
                      "with a group_size of -1, or in AWQ");
}

} // namespace

Experts readExperts(const Config &config, std::string_view countKey, std::string_view widthKey) {
  int64_t count = readAtMost(config, countKey, graph::kMaxExperts);
  if (count * config.layerCount() > kMaxExpertsInModel)
    config.at(countKey).refuse(
        fmt::format("expected at most {} experts in all, found {} in each of {} layers",
                    kMaxExpertsInModel, count, config.layerCount()));
  return {.count = count,
          .topK = readAtMost(config, "num_experts_per_tok", std::min(count, graph::kMaxTopK)),
          .width = readAtMost(config, widthKey, graph::kMaxExtent / (2 * count)),
          .activation = readActivation(config.at("hidden_act"))};
}

Value Experts::build(const Scope &layer, Value input) const {
  graph::GraphBuilder &builder = layer.builder;
  Checkpoint &checkpoint = layer.checkpoint;
  int64_t hidden = graph::widthOf(input);
  // transformers 5 has this name in memory for every family, and can save it too.
  const std::string inMemory = layer.nameOf("mlp");
  const std::string module =
      checkpoint.stores(inMemory + ".gate.weight") ? inMemory : layer.nameOf(names.module);

  auto stack = [&](const std::string &name, llvm::ArrayRef<std::string_view> parts, int64_t outputs,
                   int64_t inputs) {
    if (checkpoint.stores(name))
      return builder.stack(name + ".rows",
                           checkpoint.weight(name, {count, std::ssize(parts) * outputs, inputs}));
    llvm::SmallVector<Value> pieces;
    for (int64_t expert = 0; expert < count; ++expert)
      for (std::string_view part : parts)
        pieces.push_back(checkpoint.matrix(
            {fmt::format("{}.experts.{}.{}", module, expert, part), outputs, inputs}));
    requireOneFormat(layer.config, pieces);
    return builder.stack(name, pieces);
  };

  builder.setName(module + ".gate");
  Value router = builder.linear(input, checkpoint.matrix({module + ".gate", count, hidden}));
  builder.setName(inMemory + ".experts");
  Value gateUp = stack(inMemory + ".experts.gate_up_proj", {names.gate, names.up}, width, hidden);
  Value down = stack(inMemory + ".experts.down_proj", {names.down}, hidden, width);
  return builder.experts(input, router, gateUp, down, topK, normalises, activation);
}

} // namespace mpk::models
