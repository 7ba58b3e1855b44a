#ifndef MPK_MODELS_VARIANT_H
#define MPK_MODELS_VARIANT_H

#include "models/Mixture.h"
#include "models/Rotary.h"
#include "models/Windows.h"

namespace mpk::models {

/// What a checkpoint calls its modules. An empty name is a module that the family lacks.
struct ModuleNames {
  /// Holds all but the head.
  std::string_view root = "model";
  std::string_view table = "embed_tokens";
  std::string_view positions = {};
  std::string_view layers = "layers";

  std::string_view attentionNorm = "input_layernorm";
  std::string_view attention = "self_attn";
  /// One matrix in place of q_proj, k_proj and v_proj.
  std::string_view qkv = {};
  std::string_view output = "o_proj";
  std::string_view attentionResultNorm = {};

  std::string_view mlpNorm = "post_attention_layernorm";
  /// One matrix in place of `gate` and `up`.
  std::string_view gateUp = {};
  std::string_view gate = "gate_proj";
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";
  std::string_view mlpResultNorm = {};

  std::string_view finalNorm = "norm";
  std::string_view head = "lm_head";
};

enum class Norm {
  Rms,
  /// Multiplies by 1 + weight.
  OffsetRms,
  Layer,
};

/// How a family differs from the plain Llama decoder.
struct DecoderVariant {
  ModuleNames names = {};
  /// The layers' matrices are stored as [inputs, outputs].
  bool isTransposed = false;
  /// `qkv` has a head's query, key and value together, in place of all queries first.
  bool interleavesQkv = false;

  bool qkvBias = false;
  bool outputBias = false;
  bool mlpBias = false;

  Norm norm = Norm::Rms;
  std::string_view epsilonKey = "rms_norm_eps";
  /// A norm of each query and key head, before rotary.
  bool headNorms = false;

  /// The heads divide the hidden width among them, and each has a key and a value of its own.
  bool hasPlainHeads = false;
  std::optional<RotarySpelling> rotary = RotarySpelling{};
  /// For the layers that have a window, if theirs differs.
  std::optional<RotarySpelling> windowRotary = {};
  /// Empty for a family that has none.
  Windows windows = {};
  /// Scores are divided by its square root. By default it is the head size.
  std::optional<double> scoreVariance = {};
  /// They are also divided by the layer's number, counted from 1.
  bool dividesScoresByDepth = false;
  std::optional<float> scoreCap = {};

  std::string_view activationKey = "hidden_act";
  /// By default `intermediate_size`.
  std::optional<int64_t> mlpWidth = {};
  std::optional<Mixture> mixture = {};
  /// The MLP reads the layer's input, as attention does.
  bool isParallel = false;

  std::optional<float> embeddingScale = {};
  std::optional<float> logitCap = {};
};

} // namespace mpk::models

#endif
