#ifndef MPK_RUNTIME_HOST_GENERATE_H
#define MPK_RUNTIME_HOST_GENERATE_H

#include "runtime/formats/Npy.h"
#include "runtime/host/Engine.h"

namespace mpk {

struct GenerationResult {
  /// The new tokens, with the stop token if there was one.
  std::vector<int32_t> tokens;
  bool stopped = false;
  /// Row i chose token i.
  FloatArray logits;
};

/// Serves one request with an engine of its own, and keeps its logits.
GenerationResult generate(const Group &group, Request request, EngineOptions options = {});

} // namespace mpk

#endif
