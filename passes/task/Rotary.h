#ifndef MPK_PASSES_TASK_ROTARY_H
#define MPK_PASSES_TASK_ROTARY_H

#include "ir/graph/Graph.h"
#include "runtime/program/Program.h"

namespace mpk {

Buffer rotaryTableOf(graph::FrequenciesAttr description, int64_t headSize, int64_t maxContext);

} // namespace mpk

#endif
