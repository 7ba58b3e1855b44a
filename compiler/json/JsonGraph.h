#ifndef MPK_COMPILER_JSON_JSONGRAPH_H
#define MPK_COMPILER_JSON_JSONGRAPH_H

#include "ir/graph/Graph.h"
#include "runtime/formats/WeightStore.h"
#include "support/Json.h"

#include <mlir/IR/BuiltinOps.h>

namespace mpk {

// docs/json-graph.md describes the format. Every version ever written must stay readable.
constexpr std::string_view kJsonGraphFormat = "mpk.graph";
constexpr int64_t kJsonGraphVersion = 2;

bool isJsonGraph(const JsonValue &json);

/// A verified module with one unfused `graph.model`. Unless `weights` is null, it must hold each
/// declared weight with that type and shape. Throws BadInput with the file and the path.
mlir::OwningOpRef<mlir::ModuleOp> readJsonGraph(mlir::MLIRContext &context, const JsonValue &json,
                                                const WeightStore *weights);

/// Models that fuse to the same ops give the same text, and reading it gives another such model.
std::string writeJsonGraph(graph::ModelOp model);

} // namespace mpk

#endif
