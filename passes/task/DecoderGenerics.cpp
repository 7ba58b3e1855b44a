#include "passes/task/DecoderGenerics.h"

#include "runtime/formula/Text.h"
#include "runtime/formula/Walk.h"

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

bool DecoderGenerics::isLoaded(mlir::Value weight) {
  return llvm::any_of(llvm::map_range(weight.getUsers(), memberOf), [](mlir::Operation *user) {
    return !graph::isGeneric(user) || isOverRows(user);
  });
}

Buffer DecoderGenerics::bufferOfWeight(mlir::Operation *weight) {
  graph::FormulaReader alone;
  const formula::Tensor &tensor =
      alone.tensors[graph::isGeneric(weight) ? alone.read(weight)
                                             : alone.tensorOf(weight->getResult(0))];
  Buffer buffer = denseBuffer(tensor, BufferKind::Weight);
  if (tensor.shape.size() == 1 || tensor.shape.size() == 2) {
    buffer.shape = tensor.shape;
    buffer.dimensions.reset();
  }
  if (!tensor.formula)
    return buffer;
  std::vector<uint32_t> operands = formula::tensorsOf(tensor.formula);
  buffer.derivation = {formula::toText(tensor.formula, operands), {}};
  for (uint32_t operand : operands) {
    const formula::Tensor &source = alone.tensors[operand];
    if (source.source != formula::Tensor::Source::Weight || buffer.dimensions)
      throw BadInput("'{}' must be a vector or a matrix that is made from stored weights alone",
                     tensor.name);
    buffer.derivation->sources.push_back({source.name, source.type, source.shape});
  }
  return buffer;
}

void DecoderGenerics::lower(mlir::Operation *generic, ProgramBuilder &builder,
                            Buffers &buffers) const {
  mlir::Value result = generic->getResult(0);
  auto kernel = kernels.find(result);
  if (kernel == kernels.end())
    return;
  addKernel(
      builder, generic->getLoc(), reader.tensors, kernel->second,
      [&](uint32_t tensor) { return buffers.at(reader.valueOf(tensor)); },
      [&](const std::string &name, Shape shape) {
        return buffers[result] =
                   builder.addBuffer(generic->getLoc(), name + ".output", BufferKind::Scratch,
                                     ElementType::F32, std::move(shape));
      });
}

} // namespace mpk
