#ifndef MPK_MODELS_UNSUPPORTED_H
#define MPK_MODELS_UNSUPPORTED_H

#include "models/Family.h"

namespace mpk::models {

/// Throws BadInput for a key that asks for arithmetic which the family does not have.
void refuseUnsupportedFeatures(const Config &config, const Family &family);

} // namespace mpk::models

#endif
