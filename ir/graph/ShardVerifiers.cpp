// The verifiers of the ops that sharding makes.

#include "ir/graph/Graph.h"

using namespace mlir;

namespace mpk::graph {
namespace {

LogicalResult expectResidual(Operation *op, Value residual) {
  if (!residual || residual.getType() == op->getResult(0).getType())
    return success();
  return op->emitOpError("expected a residual of the result's type, found ") << residual.getType();
}

} // namespace

LogicalResult ShareOp::verify() {
  RankedTensorType whole = tensorTypeOf(getWhole());
  int64_t axis = getAxisAttr().getInt();
  int64_t blocks = getBlocksAttr().getInt();
  if (whole.getRank() > 2 || axis < 0 || axis >= whole.getRank() ||
      getWhole().getDefiningOp<ShareOp>())
    return emitOpError("expected an axis of a whole vector or matrix");
  auto shape = llvm::to_vector(whole.getShape());
  shape[axis] = getType().getRank() == whole.getRank() ? getType().getDimSize(axis) : 0;
  if (shape[axis] == 0 || getType() != whole.clone(shape) || shape[axis] % blocks != 0 ||
      whole.getDimSize(axis) % blocks != 0)
    return emitOpError("expected a result that differs only along the axis, in whole blocks");
  ArrayRef<int64_t> bounds = getBounds();
  for (size_t i = 0; i < bounds.size(); i += 2)
    if (i + 1 == bounds.size() || bounds[i] < 0 || bounds[i + 1] < bounds[i] ||
        bounds[i + 1] > whole.getDimSize(axis) / blocks ||
        bounds[i + 1] - bounds[i] > shape[axis] / blocks)
      return emitOpError(
          "expected for each GPU a begin and an end, within a block of both tensors");
  return success();
}

LogicalResult AllReduceOp::verify() {
  if (getBias() && tensorTypeOf(getBias()).getShape() != ArrayRef(widthOf(getInput())))
    return emitOpError("expected a bias of shape [") << widthOf(getInput()) << "]";
  return expectResidual(*this, getResidual());
}

LogicalResult AllGatherOp::verify() { return expectResidual(*this, getResidual()); }

} // namespace mpk::graph
