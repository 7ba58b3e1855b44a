#ifndef MPK_RUNTIME_HOST_PACKEDWEIGHTS_H
#define MPK_RUNTIME_HOST_PACKEDWEIGHTS_H

#include "runtime/host/Derivation.h"
#include "runtime/host/ShareCut.h"

namespace mpk {

/// Packed, or made from quantised tensors.
inline bool isQuantised(const Buffer &weight) {
  return weight.packing || (weight.derivation && weight.derivation->format);
}

/// As deriveWeight(), for one that is quantised. It gives only what the cut keeps, with the codes
/// and scales that those have in the whole weight.
void packWeight(const Buffer &weight, const ShareCut &cut, const WeightStore &store,
                int64_t rowsAtOnce, const RowSink &take);

} // namespace mpk

#endif
