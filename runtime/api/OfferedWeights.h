#ifndef MPK_RUNTIME_API_OFFEREDWEIGHTS_H
#define MPK_RUNTIME_API_OFFEREDWEIGHTS_H

#include "runtime/api/Tensor.h"
#include "runtime/artifact/ForeignWeights.h"

namespace mpk::api {

/// The compiler sets it as it is loaded. It stays null in the library that has none.
extern GraphJudge graphJudge;

/// Throws BadInput if the caller's tensors, or those in `stored`, are another model's.
void refuseForeignWeights(const Device &device, const Artifact &artifact,
                          std::span<const mpk_tensor> given, const WeightStore *stored);

} // namespace mpk::api

#endif
