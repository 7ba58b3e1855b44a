#ifndef MPK_PASSES_GRAPH_FUSION_H
#define MPK_PASSES_GRAPH_FUSION_H

#include "ir/graph/Graph.h"

namespace mpk::graph {

/// Removes what the output does not need, and puts the rest in an order that depends on the data
/// flow alone: depth first from the output, operands from left to right.
void sortFromOutput(ModelOp model);

/// Takes fused ops apart, merges equal ops and sorts. It undoes `fuse`, except that a fused sum
/// comes back as `residual + op` and a fused product as `gate * up`.
void unfuse(ModelOp model);

/// The `mpk-fuse` pass. It starts from the unfused form, so graphs that differ only in order, dead
/// or repeated ops and how far they were fused have the same result. A fused op keeps the location
/// of the op that the others were fused into.
void fuse(ModelOp model);

} // namespace mpk::graph

#endif
