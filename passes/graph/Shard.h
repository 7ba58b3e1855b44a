#ifndef MPK_PASSES_GRAPH_SHARD_H
#define MPK_PASSES_GRAPH_SHARD_H

#include "ir/graph/Graph.h"
#include "runtime/quant/StoredFormat.h"

namespace mpk::graph {

/// Makes a fused graph that of one GPU among several. `rounding` is what its matrices will be
/// rounded to. Throws BadInput if there is nothing to share out.
void shard(ModelOp model, int64_t gpus, std::optional<quant::Code> rounding);

/// Throws BadInput for a graph that has been through `shard`, and so cannot be lowered or stored.
void refuseLowered(ModelOp model);

} // namespace mpk::graph

#endif
