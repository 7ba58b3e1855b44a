#ifndef MPK_MODELS_MODELS_H
#define MPK_MODELS_MODELS_H

#include "runtime/formats/WeightStore.h"
#include "support/Json.h"

#include <mlir/IR/BuiltinOps.h>

namespace mpk {

/// A verified module with the unfused `graph.model` of a checkpoint's config.json. Element types
/// are those of `weights` or, when that is null, the config's. Throws BadInput for whatever would
/// not be computed as transformers does.
mlir::OwningOpRef<mlir::ModuleOp>
importCheckpoint(mlir::MLIRContext &context, const JsonValue &config, const WeightStore *weights);

} // namespace mpk

#endif
