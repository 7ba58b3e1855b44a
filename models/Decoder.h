#ifndef MPK_MODELS_DECODER_H
#define MPK_MODELS_DECODER_H

#include "models/blocks/Attention.h"
#include "models/blocks/Experts.h"

#include <variant>

namespace mpk::models {

/// The blocks that look at other positions of the sequence.
using Mixer = std::variant<Attention>;
/// The blocks that compute each row from itself alone.
using FeedForward = std::variant<Mlp, Experts>;

/// Two branches, each of which adds its block's result to the residual stream.
struct Layer {
  /// The names of the norms around the blocks. An empty one is absent.
  struct Norms {
    std::string_view beforeMixer = "input_layernorm";
    std::string_view afterMixer = {};
    std::string_view beforeFeedForward = "post_attention_layernorm";
    std::string_view afterFeedForward = {};
  };

  Mixer mixer;
  FeedForward feedForward;
  Norms norms = {};
  /// The feed-forward block reads the layer's input, as the mixer does.
  bool isParallel = false;
  /// Multiplies what each branch adds.
  std::optional<float> branchScale = {};
};

/// An embedding, layers, a norm and a head. What is left out is as in Llama.
struct Decoder {
  struct Names {
    /// Holds all but the head.
    std::string_view root = "model";
    std::string_view table = "embed_tokens";
    /// A table of learned positions, if there is one.
    std::string_view positions = {};
    std::string_view layers = "layers";
    std::string_view finalNorm = "norm";
    std::string_view head = "lm_head";
  };

  /// For every norm of the model.
  Norm norm;
  Names names = {};
  /// The layers' matrices are stored as [inputs, outputs].
  bool isTransposed = false;
  std::optional<float> embeddingScale = {};
  std::vector<Layer> layers = {};
  std::optional<float> logitScale = {};
  std::optional<float> logitCap = {};

  /// Fills the builder's model.
  void build(graph::GraphBuilder &builder, Checkpoint &checkpoint, const Config &config) const;
};

inline Norm readRmsNorm(const Config &config) {
  return {Norm::Rms, config.positive("rms_norm_eps")};
}

} // namespace mpk::models

#endif
