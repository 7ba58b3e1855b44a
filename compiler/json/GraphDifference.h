#ifndef MPK_COMPILER_JSON_GRAPHDIFFERENCE_H
#define MPK_COMPILER_JSON_GRAPHDIFFERENCE_H

#include "support/Json.h"

namespace mpk {

enum class WeightsCount {
  /// With their names, and how they are derived.
  ByName,
  /// One checkpoint's can have several names and types. Only their packing is compared.
  ByPacking
};

/// The first thing that `other` computes otherwise, as "it has ..., and the model ...". Both are
/// JSON graphs as mpkc writes them. The names and the order of nodes, and the context, may differ.
std::optional<std::string> findDifference(const JsonValue &model, const JsonValue &other,
                                          WeightsCount weights);

} // namespace mpk

#endif
