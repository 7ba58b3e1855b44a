#ifndef MPK_MODELS_DECODER_H
#define MPK_MODELS_DECODER_H

#include "models/Checkpoint.h"

namespace mpk::models {

/// How a family differs from the plain Llama decoder.
struct DecoderVariant {
  bool qkvBias = false;
  bool outputBias = false;
  bool mlpBias = false;
  /// An RMS norm of each query and key head, before rotary.
  bool headNorms = false;
};

/// Fills the builder's model with pre-norm layers of rotary attention and a gated MLP.
void buildDecoder(graph::GraphBuilder &builder, Checkpoint &checkpoint, const Config &config,
                  DecoderVariant variant);

} // namespace mpk::models

#endif
