// The verifiers of the ops that give weights.

#include "ir/graph/Expectations.h"

#include <llvm/Support/JSON.h>

using namespace mlir;

namespace mpk::graph {
namespace {

bool isSelection(ArrayRef<int64_t> rows) {
  return rows.size() == 3 && rows[0] >= 0 && rows[0] < kMaxExtent && isExtent(rows[1]) &&
         isExtent(rows[2]) && rows[1] <= rows[2];
}

/// For a matrix that only the products can read.
LogicalResult verifyMultiplied(Operation *op) {
  RankedTensorType type = tensorTypeOf(op->getResult(0));
  if (type.getRank() != 2 || !llvm::all_of(type.getShape(), isExtent) || type.getEncoding())
    return op->emitOpError("expected a matrix with dimensions from 1 to ")
           << kMaxExtent << ", found " << type;
  for (Operation *user : op->getUsers())
    if (!isa<ExpertsOp, ShareOp>(user) && (isa<StackOp>(op) || !isa<LinearOp, StackOp>(user)))
      return op->emitOpError("cannot be used by ") << user->getName();
  return success();
}

} // namespace

LogicalResult WeightOp::verify() {
  if (getName().empty() || !llvm::json::isUTF8(getName()))
    return emitOpError("expected a name in UTF-8 that is not empty, found ") << getNameAttr();
  ArrayRef<int64_t> shape = getType().getShape();
  if (isa<ModelOp>((*this)->getParentOp()) && !llvm::all_of(shape, isExtent))
    return emitOpError("expected dimensions from 1 to ")
           << kMaxExtent << ", found [" << shape << "]";
  if (getType().getEncoding())
    return emitOpError("expected no encoding, found ") << getType().getEncoding();
  return success();
}

LogicalResult DequantizeOp::verify() {
  if (!llvm::all_of(getTensors(), [](Value tensor) { return tensor.getDefiningOp<WeightOp>(); }))
    return emitOpError("expected stored weights as its tensors");
  if (auto rows = getRows(); rows && !isSelection(*rows))
    return emitOpError("expected rows as [first, run, every] with run at most every, found [")
           << *rows << "]";
  return verifyMultiplied(*this);
}

LogicalResult StackOp::verify() {
  if (getPieces().empty())
    return emitOpError("expected pieces, found none");
  Value first = getPieces().front();
  auto isLikeFirst = [&](Value piece) {
    auto own = piece.getDefiningOp<DequantizeOp>();
    auto other = first.getDefiningOp<DequantizeOp>();
    return piece.getType() == first.getType() &&
           (other ? own && !own.getRows() && own.getFormat() == other.getFormat() &&
                        own.getTensors().size() == other.getTensors().size()
                  : bool(piece.getDefiningOp<WeightOp>()));
  };
  RankedTensorType piece = tensorTypeOf(first);
  if (piece.getRank() < 2 || !llvm::all_of(getPieces(), isLikeFirst))
    return emitOpError("expected pieces of one type: stored matrices, or whole quantised ones of "
                       "one format");
  if (failed(verifyMultiplied(*this)))
    return failure();
  if (getType().getElementType() != piece.getElementType())
    return emitOpError("expected the element type of its pieces");
  auto rows = static_cast<int64_t>(getPieces().size());
  for (int64_t extent : piece.getShape().drop_back())
    if (llvm::MulOverflow(rows, extent, rows) || !isExtent(rows))
      return emitOpError("expected pieces with at most ") << kMaxExtent << " rows in all";
  return expectShape(*this, "a result", getResult(), {rows, widthOf(first)});
}

} // namespace mpk::graph
