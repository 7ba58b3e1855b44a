#include "models/Decoder.h"

#include "models/Rotary.h"

#include <cmath>
#include <fmt/format.h>

using mlir::Value;

namespace mpk::models {
namespace {

struct Heads {
  int64_t query;
  int64_t kv;
  int64_t size;
};

Heads readHeads(const Config &config) {
  int64_t query = config.size("num_attention_heads");
  int64_t kv = config.size("num_key_value_heads", query);
  int64_t size = config.size("head_dim", config.size("hidden_size") / query);
  if (query % kv != 0)
    config.at("num_key_value_heads")
        .refuse(fmt::format("expected a divisor of num_attention_heads ({}), found {}", query, kv));
  if (size == 0 || size % 2 != 0 || size > graph::kMaxHeadSize)
    config.refuse(fmt::format("expected an even head size (head_dim, or else hidden_size / "
                              "num_attention_heads) from 2 to {}, found {}",
                              graph::kMaxHeadSize, size));
  if (query * size > graph::kMaxExtent)
    config.at("num_attention_heads")
        .refuse(fmt::format("expected at most {} heads of size {}, found {}",
                            graph::kMaxExtent / size, size, query));
  return {query, kv, size};
}

float readEpsilon(const JsonValue &json) {
  auto epsilon = static_cast<float>(json.number());
  if (!std::isfinite(epsilon) || epsilon <= 0)
    json.refuse(fmt::format("expected a positive float32, found {}", json.excerpt()));
  return epsilon;
}

struct Decoder {
  graph::GraphBuilder &builder;
  Checkpoint &checkpoint;
  const Config &config;
  DecoderVariant variant;
  int64_t hidden = config.size("hidden_size");
  Heads heads = readHeads(config);
  float epsilon = readEpsilon(config.at("rms_norm_eps"));
  graph::FrequenciesAttr frequencies = readFrequencies(builder, config);

  Value norm(const std::string &name, Value x, int64_t width) {
    builder.setName(name);
    return builder.rmsNorm(x, checkpoint.weight(name + ".weight", {width}), epsilon);
  }

  Value linear(const std::string &name, Value x, int64_t outputs, bool hasBias) {
    builder.setName(name);
    Value weight = checkpoint.weight(name + ".weight", {outputs, graph::widthOf(x)});
    return builder.linear(x, weight,
                          hasBias ? checkpoint.weight(name + ".bias", {outputs}) : nullptr);
  }

  Value rotatedHeads(const std::string &stem, Value x, int64_t count) {
    x = linear(stem + "_proj", x, count * heads.size, variant.qkvBias);
    if (variant.headNorms)
      x = norm(stem + "_norm", x, heads.size);
    return builder.rotary(x, heads.size, frequencies);
  }

  Value attention(const std::string &name, Value x) {
    Value query = rotatedHeads(name + ".q", x, heads.query);
    Value key = rotatedHeads(name + ".k", x, heads.kv);
    Value value = linear(name + ".v_proj", x, heads.kv * heads.size, variant.qkvBias);
    builder.setName(name);
    x = builder.attention(query, key, value, heads.size);
    return linear(name + ".o_proj", x, hidden, variant.outputBias);
  }

  Value mlp(const std::string &name, Value x) {
    int64_t width = config.size("intermediate_size");
    Value gate = linear(name + ".gate_proj", x, width, variant.mlpBias);
    gate = builder.activation(gate, graph::Activation::Silu);
    x = builder.mul(gate, linear(name + ".up_proj", x, width, variant.mlpBias));
    return linear(name + ".down_proj", x, hidden, variant.mlpBias);
  }

  Value layer(const std::string &name, Value x) {
    x = builder.add(x, attention(name + ".self_attn", norm(name + ".input_layernorm", x, hidden)));
    return builder.add(x, mlp(name + ".mlp", norm(name + ".post_attention_layernorm", x, hidden)));
  }

  std::pair<Value, Value> tableAndHead() {
    const std::string table = "model.embed_tokens.weight";
    const std::string head = "lm_head.weight";
    int64_t shape[] = {config.size("vocab_size"), hidden};
    if (config.flag("tie_word_embeddings"))
      return checkpoint.tiedWeights(table, head, shape);
    return {checkpoint.weight(table, shape), checkpoint.weight(head, shape)};
  }

  void build() {
    builder.setName("model.embed_tokens");
    auto [table, head] = tableAndHead();
    Value x = builder.embedding(builder.tokens(), table);
    for (int64_t index = 0; index < config.layerCount(); ++index)
      x = layer(fmt::format("model.layers.{}", index), x);
    x = norm("model.norm", x, hidden);
    builder.setName("lm_head");
    builder.output(builder.linear(x, head));
  }
};

} // namespace

void buildDecoder(graph::GraphBuilder &builder, Checkpoint &checkpoint, const Config &config,
                  DecoderVariant variant) {
  Decoder{builder, checkpoint, config, variant}.build();
}

} // namespace mpk::models
