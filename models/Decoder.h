#ifndef MPK_MODELS_DECODER_H
#define MPK_MODELS_DECODER_H

#include "models/Variant.h"

namespace mpk::models {

/// Fills the builder's model with pre-norm layers of attention and an MLP.
void buildDecoder(graph::GraphBuilder &builder, Checkpoint &checkpoint, const Config &config,
                  const DecoderVariant &variant);

} // namespace mpk::models

#endif
