#ifndef MPK_RUNTIME_HOST_DERIVATION_H
#define MPK_RUNTIME_HOST_DERIVATION_H

#include "runtime/formats/WeightStore.h"
#include "runtime/program/Program.h"

#include <functional>

namespace mpk {

/// Gets consecutive runs of whole rows.
using RowSink = std::function<void(std::string_view rows)>;

/// Computes a weight, dense and of its own type, from the stored ones that its derivation names.
/// Those must have been checked, and must not be quantised.
void deriveWeight(const Buffer &weight, const WeightStore &store, int64_t rowsAtOnce,
                  const RowSink &take);

/// One index of a stored tensor, as a function of the row and column of a view of it.
struct ViewIndex {
  int64_t first;
  int64_t perRow;
  int64_t perColumn;
};

/// If a derived weight is a slice or a transpose of its one source, that source's indices.
std::optional<std::vector<ViewIndex>> viewOf(const Buffer &weight);

} // namespace mpk

#endif
