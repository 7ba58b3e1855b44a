#ifndef MPK_MODELS_ROTARY_H
#define MPK_MODELS_ROTARY_H

#include "ir/graph/Graph.h"
#include "models/Config.h"

namespace mpk::models {

/// Reads the spellings of transformers 4 and 5, with the precedence that version 5 gives them.
graph::FrequenciesAttr readFrequencies(mlir::Builder &builder, const Config &config);

} // namespace mpk::models

#endif
