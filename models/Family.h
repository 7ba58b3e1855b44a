#ifndef MPK_MODELS_FAMILY_H
#define MPK_MODELS_FAMILY_H

#include "models/Decoder.h"

namespace mpk::models {

struct Family {
  std::string_view modelType;
  std::string_view architecture;
  /// A JSON object with what transformers assumes for the keys that a config leaves out.
  std::string_view defaults;
  DecoderVariant (*variant)(const Config &config);
};

} // namespace mpk::models

#endif
