#ifndef MPK_COMPILER_DECODER_RECOGNITION_H
#define MPK_COMPILER_DECODER_RECOGNITION_H

#include "compiler/onnx/Import.h"

#include <mlir/IR/BuiltinOps.h>

namespace mpk::decoder {

/// Whether its inputs are those of a decoder with a cache.
bool takesPast(const onnx::Source &source);

/// A verified module with the `graph.model` that the graph computes, for as many of `context`
/// positions as its tables and its window allow. Unless a user chose it, it also ends where
/// a rotary's positions start to be rounded to f16. Throws BadInput with the reason if it is none.
mlir::OwningOpRef<mlir::ModuleOp> recognise(mlir::MLIRContext &mlirContext,
                                            const onnx::Source &source, int64_t context,
                                            bool isContextChosen);

} // namespace mpk::decoder

#endif
