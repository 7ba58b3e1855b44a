#ifndef MPK_COMPILER_SAMEMODEL_H
#define MPK_COMPILER_SAMEMODEL_H

#include "runtime/artifact/ForeignWeights.h"

namespace mpk {

/// The GraphJudge. It compares graphs, since one model has many spellings as a config or an export.
bool judgeGraph(const JsonValue &graph, const WeightStore &weights);

/// Whether a JSON graph is written by hand, and yet `written`, which is how mpkc writes it, could
/// be a checkpoint's.
bool resemblesCheckpoint(const JsonValue &given, const std::string &written);

} // namespace mpk

#endif
