#ifndef MPK_PASSES_TASK_GENERICLOWERING_H
#define MPK_PASSES_TASK_GENERICLOWERING_H

#include "ir/graph/Graph.h"
#include "passes/task/GenericTuning.h"
#include "passes/task/ProgramBuilder.h"

namespace mpk {

/// The buffer of a tensor that is stored densely, as a matrix of its last axis.
Buffer denseBuffer(const formula::Tensor &tensor, BufferKind kind);

/// Adds a kernel's operator and tasks. `bufferOf` gives the buffer of a tensor that it reads, and
/// `addResult` makes that of its own, with the rows and columns that it is given.
void addKernel(ProgramBuilder &builder, mlir::Location location,
               const formula::TensorGraph &tensors, const FusedKernel &kernel, KernelChoice choice,
               llvm::function_ref<uint32_t(uint32_t)> bufferOf,
               llvm::function_ref<uint32_t(const std::string &name, Shape)> addResult);

/// Throws BadInput for a linalg op that is no formula.
LocatedProgram lowerNetwork(graph::NetworkOp network, const CompileOptions &options);

} // namespace mpk

#endif
