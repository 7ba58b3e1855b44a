#include "models/blocks/Attention.h"

#include <fmt/format.h>

using mlir::Value;

namespace mpk::models {
namespace {

/// Each can be a task in every layer.
constexpr int64_t kMaxKvHeads = 1024;

enum Part { kQuery, kKey, kValue };

Value project(const Attention &attention, const Scope &scope, Value input, Part part) {
  auto [queryHeads, kvHeads, size] = attention.heads;
  std::string letter(1, "qkv"[part]);
  int64_t queryWidth = queryHeads * size;
  int64_t kvWidth = kvHeads * size;
  graph::RowSelection rows{queryWidth};
  if (attention.names.interleavesQkv)
    rows = {queryWidth, part * size, size, 3 * size};
  else if (part != kQuery)
    rows = {kvWidth, queryWidth + (part - kKey) * kvWidth};
  if (attention.names.qkv.empty())
    return (scope / (letter + "_proj")).linear(input, rows.count, attention.hasQkvBias);
  return (scope / attention.names.qkv)
      .linear(input, queryWidth + 2 * kvWidth, attention.hasQkvBias, Projection{letter, rows});
}

Value rotate(const Scope &scope, Value heads, int64_t size, const graph::Frequencies &members) {
  graph::FrequenciesAttr frequencies;
  if (auto error = graph::captureError(*scope.builder.getContext(),
                                       [&] { frequencies = scope.builder.frequencies(members); }))
    scope.config.refuse("the rotary parameters are out of range: " + *error);
  return scope.builder.rotary(heads, size, frequencies);
}

} // namespace

Heads readHeads(const Config &config) {
  int64_t query = config.size("num_attention_heads");
  int64_t kv = config.size("num_key_value_heads", query);
  int64_t size = config.size("head_dim", config.size("hidden_size") / query);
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

Heads readPlainHeads(const Config &config) {
  int64_t count = config.size("num_attention_heads");
  int64_t hidden = config.size("hidden_size");
  if (config.size("num_key_value_heads", count) != count ||
      count * config.size("head_dim", hidden / count) != hidden)
    config.at("num_attention_heads")
        .refuse("expected a divisor of the hidden size, and no other num_key_value_heads or "
                "head_dim than follow from it");
  return readHeads(config);
}

Attention readAttention(const Config &config, const RotarySpelling &rotary) {
  Heads heads = readHeads(config);
  bool hasBias = config.declares("attention_bias") && config.flag("attention_bias");
  return {.heads = heads,
          .hasQkvBias = hasBias,
          .hasOutputBias = hasBias,
          .rotary = readFrequencies(config, rotary, heads.size)};
}

Value Attention::build(const Scope &layer, Value input) const {
  Scope scope = layer / names.module;
  auto prepare = [&](Part part, std::string_view norm) {
    Value x = project(*this, scope, input, part);
    if (qkNorm != QkNorm::None)
      x = (scope / norm).norm(x, qkNorm == QkNorm::EachHead ? heads.size : graph::widthOf(x));
    return rotary ? rotate(scope, x, heads.size, *rotary) : x;
  };
  Value query = prepare(kQuery, "q_norm");
  Value key = prepare(kKey, "k_norm");
  Value value = project(*this, scope, input, kValue);
  scope.builder.setName(scope.name);
  // A norm over all heads does not fuse, which would otherwise leave the cache in float32.
  bool hasNarrowCache = qkNorm == QkNorm::AllHeads;
  Value mixed = scope.builder.attention(query, key, value, heads.size,
                                        {scale, window, softCap, hasNarrowCache});
  return (scope / names.output).linear(mixed, graph::widthOf(input), hasOutputBias);
}

} // namespace mpk::models
