#ifndef MPK_MODELS_BLOCKS_ATTENTION_H
#define MPK_MODELS_BLOCKS_ATTENTION_H

#include "models/Rotary.h"
#include "models/Windows.h"
#include "models/blocks/Scope.h"

namespace mpk::models {

struct Heads {
  int64_t query;
  int64_t kv;
  int64_t size;
};

Heads readHeads(const Config &config);
/// For a family whose heads divide the hidden width, each with a key and a value of its own.
Heads readPlainHeads(const Config &config);

/// Causal attention with grouped queries.
struct Attention {
  struct Names {
    std::string_view module = "self_attn";
    /// One matrix in place of q_proj, k_proj and v_proj.
    std::string_view qkv = {};
    /// That matrix has a head's query, key and value together, in place of all queries first.
    bool interleavesQkv = false;
    std::string_view output = "o_proj";
  };
  /// What q_norm and k_norm normalise, before rotary.
  enum class QkNorm { None, EachHead, AllHeads };

  Heads heads;
  Names names = {};
  bool hasQkvBias = false;
  bool hasOutputBias = false;
  QkNorm qkNorm = QkNorm::None;
  std::optional<graph::Frequencies> rotary = {};
  Window window = {};
  /// Multiplies the scores. By default it is 1 / sqrt(head size).
  std::optional<float> scale = {};
  std::optional<float> softCap = {};

  mlir::Value build(const Scope &layer, mlir::Value input) const;
};

/// With the config's heads and rotary, and with biases if the family declares `attention_bias`.
Attention readAttention(const Config &config, const RotarySpelling &rotary = {});

} // namespace mpk::models

#endif
