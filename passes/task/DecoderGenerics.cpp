#include "passes/task/DecoderGenerics.h"

namespace mpk {
namespace {

/// The op of the model that holds a use.
mlir::Operation *memberOf(mlir::Operation *user) {
  return user->getParentOfType<graph::ModelOp>().getBody()->findAncestorOpInBlock(*user);
}

bool isOverRows(mlir::Operation *op) {
  return graph::isGeneric(op) && graph::hasRows(op->getResult(0));
}

} // namespace

DecoderGenerics::DecoderGenerics(llvm::ArrayRef<mlir::Operation *> ops, int64_t rows)
    : reader(rows) {
  for (mlir::Operation *op : llvm::make_filter_range(ops, isOverRows)) {
    uint32_t tensor = reader.read(op);
    if (!llvm::all_of(llvm::map_range(op->getUsers(), memberOf), isOverRows))
      reader.tensors.outputs.push_back({"", tensor});
  }
  for (FusedKernel &kernel : fuseKernels(reader.tensors, /*keepsShapes=*/true))
    kernels[reader.valueOf(kernel.tensor)] = kernel;
}

void DecoderGenerics::lower(mlir::Operation *generic, ProgramBuilder &builder,
                            Buffers &buffers) const {
  mlir::Value result = generic->getResult(0);
  auto kernel = kernels.find(result);
  if (kernel == kernels.end())
    return;
  addKernel(
      builder, generic->getLoc(), reader.tensors, kernel->second,
      tuneKernel(reader.tensors, kernel->second, builder.result().program.options,
                 builder.plan().rows),
      [&](uint32_t tensor) { return buffers.at(reader.valueOf(tensor)); },
      [&](const std::string &name, const Shape &shape) {
        return buffers[result] = builder.addOperand(generic->getLoc(), name + ".output",
                                                    BufferKind::Scratch, ElementType::F32, shape);
      });
}

} // namespace mpk
