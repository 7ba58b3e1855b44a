#include "models/Decoder.h"

#include <cmath>
#include <fmt/format.h>

using mlir::Value;

namespace mpk::models {
namespace {

/// Each can be a task in every layer.
constexpr int64_t kMaxKvHeads = 1024;

struct Heads {
  int64_t query;
  int64_t kv;
  int64_t size;
};

Heads readHeads(const Config &config, bool arePlain) {
  int64_t query = config.size("num_attention_heads");
  int64_t kv = config.size("num_key_value_heads", query);
  int64_t size = config.size("head_dim", config.size("hidden_size") / query);
  if (arePlain && (kv != query || query * size != config.size("hidden_size")))
    config.at("num_attention_heads")
        .refuse("expected a divisor of the hidden size, and no other num_key_value_heads or "
                "head_dim than follow from it");
  if (query % kv != 0)
    config.at("num_key_value_heads")
        .refuse(fmt::format("expected a divisor of num_attention_heads ({}), found {}", query, kv));
  if (kv > kMaxKvHeads)
    config.refuse(
        fmt::format("expected at most {} key and value heads, found {}", kMaxKvHeads, kv));
  if (size == 0 || size % 2 != 0 || size > graph::kMaxHeadSize)
    refuseUnsupported(config.at(config.find("head_dim") ? "head_dim" : "num_attention_heads"),
                      fmt::format("expected an even head size from 2 to {}, found {}",
                                  graph::kMaxHeadSize, size));
  if (query * size > graph::kMaxExtent)
    config.at("num_attention_heads")
        .refuse(fmt::format("expected at most {} heads of size {}, found {}",
                            graph::kMaxExtent / size, size, query));
  return {query, kv, size};
}

graph::Activation readActivation(const JsonValue &name) {
  using enum graph::Activation;
  constexpr std::pair<std::string_view, graph::Activation> kNames[] = {
      {"silu", Silu},
      {"swish", Silu},
      {"relu", Relu},
      {"gelu", Gelu},
      {"gelu_python", Gelu},
      {"gelu_new", GeluTanh},
      {"gelu_fast", GeluTanh},
      {"gelu_accurate", GeluTanh},
      {"gelu_pytorch_tanh", GeluTanh},
      {"gelu_python_tanh", GeluTanh}};
  for (const auto &[known, function] : kNames)
    if (known == name.string())
      return function;
  refuseUnsupported(name, fmt::format("{} is not supported; expected {}", name.excerpt(),
                                      fmt::join(llvm::make_first_range(kNames), ", ")));
}

std::string child(std::string_view parent, std::string_view name) {
  return parent.empty() ? std::string(name) : fmt::format("{}.{}", parent, name);
}

struct Decoder {
  graph::GraphBuilder &builder;
  Checkpoint &checkpoint;
  const Config &config;
  const DecoderVariant &variant;
  const ModuleNames &names = variant.names;
  int64_t hidden = config.size("hidden_size");
  Heads heads = readHeads(config, variant.hasPlainHeads);
  float epsilon = config.positive(variant.epsilonKey);
  graph::Activation activation = readActivation(config.at(variant.activationKey));
  graph::FrequenciesAttr fullRotary = frequencies(variant.rotary);
  graph::FrequenciesAttr windowRotary =
      variant.windowRotary ? frequencies(variant.windowRotary) : fullRotary;
  /// A file that was saved from the model without its head has no root in its names.
  std::string_view root = checkpoint.stores(child(names.table, "weight")) ? "" : names.root;

  graph::FrequenciesAttr frequencies(const std::optional<RotarySpelling> &spelling) {
    if (!spelling)
      return {};
    graph::Frequencies members = readFrequencies(config, *spelling, heads.size);
    graph::FrequenciesAttr result;
    if (auto error = graph::captureError(*builder.getContext(),
                                         [&] { result = builder.frequencies(members); }))
      config.refuse("the rotary parameters are out of range: " + *error);
    return result;
  }

  Value norm(const std::string &name, Value x, int64_t width) {
    builder.setName(name);
    Value weight = checkpoint.weight(name + ".weight", {width});
    if (variant.norm == Norm::Layer)
      return builder.layerNorm(x, weight, checkpoint.weight(name + ".bias", {width}), epsilon);
    return builder.rmsNorm(x, weight, epsilon, variant.norm == Norm::OffsetRms);
  }

  Value normIfAny(const std::string &layer, std::string_view name, Value x) {
    return name.empty() ? x : norm(child(layer, name), x, hidden);
  }

  Value linear(const std::string &name, Value x, int64_t outputs, bool hasBias,
               std::optional<Projection> part = {}) {
    builder.setName(part ? child(name, part->name) : name);
    LinearModule module{name, outputs, graph::widthOf(x), variant.isTransposed};
    Value weight = checkpoint.matrix(module, part);
    return builder.linear(x, weight, hasBias ? checkpoint.bias(module, part) : nullptr);
  }

  /// `index` counts through query, key and value.
  Value project(const std::string &attention, Value x, int64_t index) {
    std::string_view letter = std::string_view("qkv").substr(index, 1);
    int64_t queryWidth = heads.query * heads.size;
    int64_t kvWidth = heads.kv * heads.size;
    graph::RowSelection rows{queryWidth};
    if (variant.interleavesQkv)
      rows = {queryWidth, index * heads.size, heads.size, 3 * heads.size};
    else if (index > 0)
      rows = {kvWidth, queryWidth + (index - 1) * kvWidth};
    if (names.qkv.empty())
      return linear(child(attention, letter) + "_proj", x, rows.count, variant.qkvBias);
    return linear(child(attention, names.qkv), x, queryWidth + 2 * kvWidth, variant.qkvBias,
                  Projection{letter, rows});
  }

  Value normAndRotate(const std::string &normName, Value x, graph::FrequenciesAttr rotary) {
    if (variant.headNorms)
      x = norm(normName, x, heads.size);
    return rotary ? builder.rotary(x, heads.size, rotary) : x;
  }

  Value attention(const std::string &name, int64_t layer, Value x) {
    double scale = 1 / std::sqrt(variant.scoreVariance.value_or(heads.size));
    graph::AttentionOptions options{
        .scale = static_cast<float>(variant.dividesScoresByDepth ? scale / (layer + 1) : scale),
        .window = variant.windows.empty() ? std::nullopt : variant.windows[layer],
        .softCap = variant.scoreCap};
    graph::FrequenciesAttr rotary = options.window ? windowRotary : fullRotary;
    Value query = normAndRotate(name + ".q_norm", project(name, x, 0), rotary);
    Value key = normAndRotate(name + ".k_norm", project(name, x, 1), rotary);
    Value value = project(name, x, 2);
    builder.setName(name);
    x = builder.attention(query, key, value, heads.size, options);
    return linear(child(name, names.output), x, hidden, variant.outputBias);
  }

  Value mlp(const std::string &name, Value x) {
    int64_t width = variant.mlpWidth ? *variant.mlpWidth : config.size("intermediate_size");
    auto widen = [&](std::string_view module, Projection part) {
      return names.gateUp.empty()
                 ? linear(child(name, module), x, width, variant.mlpBias)
                 : linear(child(name, names.gateUp), x, 2 * width, variant.mlpBias, part);
    };
    bool isGated = !names.gate.empty();
    Value wide =
        builder.activation(widen(isGated ? names.gate : names.up, {"gate", {width}}), activation);
    if (isGated)
      wide = builder.mul(wide, widen(names.up, {"up", {width, width}}));
    return linear(child(name, names.down), wide, hidden, variant.mlpBias);
  }

  Value layer(int64_t index, Value input) {
    std::string name = fmt::format("{}.{}", child(root, names.layers), index);
    Value x = normIfAny(name, names.attentionNorm, input);
    x = attention(child(name, names.attention), index, x);
    Value sum = builder.add(input, normIfAny(name, names.attentionResultNorm, x));
    x = normIfAny(name, names.mlpNorm, variant.isParallel ? input : sum);
    x = variant.mixture && !variant.mixture->denseLayers.contains(index)
            ? buildMixture(builder, checkpoint, config, *variant.mixture, name, x, activation)
            : mlp(name + ".mlp", x);
    return builder.add(sum, normIfAny(name, names.mlpResultNorm, x));
  }

  std::pair<Value, Value> tableAndHead() {
    std::string table = child(root, names.table) + ".weight";
    // transformers 5 calls every head lm_head in memory, and can save that name too.
    LinearModule head{std::string(checkpoint.stores("lm_head.weight") ? "lm_head" : names.head),
                      config.size("vocab_size"), hidden};
    if (config.flag("tie_word_embeddings"))
      return checkpoint.tiedWeights(table, head);
    return {checkpoint.weight(table, {head.outputs, hidden}), checkpoint.matrix(head)};
  }

  void build() {
    builder.setName(child(root, names.table));
    auto [table, head] = tableAndHead();
    Value positions;
    if (!names.positions.empty())
      positions = checkpoint.weight(child(root, names.positions) + ".weight",
                                    {config.size("max_position_embeddings"), hidden});
    Value x = builder.embedding(builder.tokens(), table, variant.embeddingScale, positions);
    for (int64_t index = 0; index < config.layerCount(); ++index)
      x = layer(index, x);
    x = norm(child(root, names.finalNorm), x, hidden);
    builder.setName(names.head);
    x = builder.linear(x, head);
    if (variant.logitCap)
      x = builder.activation(x, graph::Activation::SoftCap, variant.logitCap);
    builder.output(x);
  }
};

} // namespace

void buildDecoder(graph::GraphBuilder &builder, Checkpoint &checkpoint, const Config &config,
                  const DecoderVariant &variant) {
  Decoder{builder, checkpoint, config, variant}.build();
}

} // namespace mpk::models
