#ifndef MPK_PASSES_TASK_ROTARY_H
#define MPK_PASSES_TASK_ROTARY_H

#include "ir/graph/Graph.h"

namespace mpk {

/// The radians a position by which each pair of a head turns.
std::vector<float> rotaryFrequencies(graph::FrequenciesAttr description, int64_t headSize);

} // namespace mpk

#endif
