#ifndef MPK_COMPILER_DECODER_LIFTING_H
#define MPK_COMPILER_DECODER_LIFTING_H

#include "compiler/decoder/Caches.h"
#include "compiler/decoder/RotaryPattern.h"

#include <mlir/IR/BuiltinOps.h>

namespace mpk::decoder {

/// A verified module with the `graph.model` that computes a probe's logits. What matches no tuned
/// op becomes a linalg op over rows. Throws BadInput if rows mix other than through causal
/// attention, or if a row depends on the lengths other than by its position.
mlir::OwningOpRef<mlir::ModuleOp> liftDecoder(mlir::MLIRContext &context, Probe &probe,
                                              Caches &caches, RotaryMatcher &rotary);

} // namespace mpk::decoder

#endif
