#include "models/Decoder.h"

using mlir::Value;

namespace mpk::models {
namespace {

Value scaled(graph::GraphBuilder &builder, Value x, std::optional<float> factor) {
  return factor.value_or(1) == 1 ? x : builder.activation(x, graph::Activation::Scale, {}, factor);
}

Value buildLayer(const Layer &layer, const Scope &scope, Value input) {
  auto norm = [&](std::string_view name, Value x) {
    return name.empty() ? x : (scope / name).norm(x, graph::widthOf(x));
  };
  auto branch = [&](std::string_view before, const auto &block, std::string_view after, Value x) {
    x = norm(before, x);
    x = std::visit([&](const auto &held) { return held.build(scope, x); }, block);
    return scaled(scope.builder, norm(after, x), layer.branchScale);
  };
  const Layer::Norms &norms = layer.norms;
  Value sum =
      scope.builder.add(input, branch(norms.beforeMixer, layer.mixer, norms.afterMixer, input));
  return scope.builder.add(sum, branch(norms.beforeFeedForward, layer.feedForward,
                                       norms.afterFeedForward, layer.isParallel ? input : sum));
}

std::pair<Value, Value> tableAndHead(const Scope &root, const Decoder::Names &names) {
  Checkpoint &checkpoint = root.checkpoint;
  std::string table = (root / names.table).nameOf("weight");
  // transformers 5 calls every head lm_head in memory, and can save that name too.
  LinearModule head{std::string(checkpoint.stores("lm_head.weight") ? "lm_head" : names.head),
                    root.config.size("vocab_size"), root.config.size("hidden_size")};
  if (root.config.flag("tie_word_embeddings"))
    return checkpoint.tiedWeights(table, head);
  return {checkpoint.weight(table, {head.outputs, head.inputs}), checkpoint.matrix(head)};
}

} // namespace

void Decoder::build(graph::GraphBuilder &builder, Checkpoint &checkpoint,
                    const Config &config) const {
  // A file that was saved from the model without its head has no root in its names.
  bool isBare = checkpoint.stores(std::string(names.table) + ".weight");
  Scope root{builder, checkpoint,   config,
             norm,    isTransposed, std::string(isBare ? "" : names.root)};
  int64_t hidden = config.size("hidden_size");

  builder.setName(root.nameOf(names.table));
  auto [table, head] = tableAndHead(root, names);
  Value positions;
  if (!names.positions.empty())
    positions = checkpoint.weight((root / names.positions).nameOf("weight"),
                                  {config.size("max_position_embeddings"), hidden});
  Value x = builder.embedding(builder.tokens(), table, embeddingScale, positions);
  for (const auto &[index, layer] : llvm::enumerate(layers))
    x = buildLayer(layer, root / names.layers / std::to_string(index), x);
  x = (root / names.finalNorm).norm(x, hidden);
  builder.setName(names.head);
  x = scaled(builder, builder.linear(x, head), logitScale);
  if (logitCap)
    x = builder.activation(x, graph::Activation::SoftCap, logitCap);
  builder.output(x);
}

} // namespace mpk::models
