#ifndef MPK_MODELS_UNSUPPORTED_H
#define MPK_MODELS_UNSUPPORTED_H

#include "models/Config.h"

namespace mpk::models {

/// Throws BadInput for a key that asks for arithmetic which the graph cannot express.
void refuseUnsupportedFeatures(const Config &config);

} // namespace mpk::models

#endif
