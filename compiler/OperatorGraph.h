// From a graph of ONNX operators to graph IR: as a decoder, or as a network.

#ifndef MPK_COMPILER_OPERATORGRAPH_H
#define MPK_COMPILER_OPERATORGRAPH_H

#include "compiler/Bindings.h"
#include "compiler/onnx/Import.h"

#include <mlir/IR/BuiltinOps.h>

namespace mpk {

/// Throws BadInput, with both reasons if it could have been either.
mlir::OwningOpRef<mlir::ModuleOp> importOperatorGraph(mlir::MLIRContext &context,
                                                      const onnx::Source &source,
                                                      const ImportOptions &options);

} // namespace mpk

#endif
