#ifndef MPK_RUNTIME_HOST_PACKEDWEIGHTS_H
#define MPK_RUNTIME_HOST_PACKEDWEIGHTS_H

#include "runtime/host/Derivation.h"

namespace mpk {

/// As deriveWeight(), for one that is packed, or that is made from quantised tensors.
void packWeight(const Buffer &weight, const WeightStore &store, int64_t rowsAtOnce,
                const RowSink &take);

} // namespace mpk

#endif
