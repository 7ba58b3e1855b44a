#ifndef MPK_RUNTIME_HOST_DERIVATION_H
#define MPK_RUNTIME_HOST_DERIVATION_H

#include "runtime/formats/WeightStore.h"
#include "runtime/program/Program.h"

#include <functional>

namespace mpk {

/// Computes a weight from the stored ones that its derivation names, which must have been checked.
/// `take` gets consecutive runs of whole, dense rows.
void deriveWeight(const Buffer &weight, const WeightStore &store, int64_t rowsAtOnce,
                  const std::function<void(std::string_view rows)> &take);

} // namespace mpk

#endif
