#ifndef MPK_COMPILER_SAMEMODEL_H
#define MPK_COMPILER_SAMEMODEL_H

#include "runtime/artifact/ForeignWeights.h"

namespace mpk {

/// The GraphJudge. It compares graphs, since one model has many spellings as a config or an export.
bool judgeGraph(const JsonValue &graph, const WeightStore &weights, int64_t context);

} // namespace mpk

#endif
