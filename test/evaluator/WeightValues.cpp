#include "test/evaluator/WeightValues.h"

#include "runtime/quant/StoredMatrix.h"
#include "support/Error.h"

#include <cmath>
#include <cstring>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Support/DebugStringHelper.h>

using namespace mlir;
using namespace mpk::graph;

namespace mpk::test {
namespace {

double decode(const StoredTensor &tensor, int64_t index) {
  ElementType type = *tensor.type;
  uint32_t bits = 0;
  std::memcpy(&bits, &tensor.bytes.at(index * bytesOf(type)), bytesOf(type));
  if (type == ElementType::F16)
    return APFloat(APFloat::IEEEhalf(), APInt(16, bits)).convertToDouble();
  return std::bit_cast<float>(type == ElementType::BF16 ? bits << 16 : bits);
}

Row dequantise(const quant::Row &row, quant::Code code, int64_t group) {
  Row values;
  for (auto [column, bits] : llvm::enumerate(row.codes)) {
    double level = code == quant::Code::Fp8
                       ? APFloat(APFloat::Float8E4M3FN(), APInt(8, bits)).convertToDouble()
                       : bits - row.zeros[column / group];
    values.push_back(level * row.scales[column / group]);
  }
  return values;
}

} // namespace

Row WeightValues::row(Value weight, int64_t index, std::optional<quant::Code> rounding) const {
  if (auto stack = weight.getDefiningOp<StackOp>()) {
    int64_t each = stack.getType().getDimSize(0) / int64_t(stack.getPieces().size());
    return row(stack.getPieces()[index / each], index % each, rounding);
  }
  if (auto op = weight.getDefiningOp<DequantizeOp>())
    return quantisedRow(op, index);
  Row values = denseRow(weight, index);
  if (!rounding)
    return values;
  int64_t group = quant::Packing::ofRounded(*rounding).scaleDepth;
  group = group != 0 ? group : std::ssize(values);
  quant::Row rounded;
  quant::codecOf(*rounding).round(std::vector<float>(values.begin(), values.end()), group, rounded);
  return dequantise(rounded, *rounding, group);
}

const StoredTensor &WeightValues::tensorOf(Value weight) const {
  auto op = weight.getDefiningOp<WeightOp>();
  const StoredTensor *tensor = store.find(op.getName().str());
  Type element = op.getType().getElementType();
  if (!tensor || !tensor->type || op.getType().getShape() != ArrayRef(tensor->shape) ||
      (isReal(*tensor->type) && toString(*tensor->type) != debugString(element)))
    throw BadInput("{}: no tensor \"{}\" of type {}", store.origin().string(), op.getName().str(),
                   debugString(op.getType()));
  return *tensor;
}

Row WeightValues::denseRow(Value weight, int64_t index) const {
  Row values(widthOf(weight));
  auto copy = weight.getDefiningOp<linalg::GenericOp>();
  if (copy && (copy.getNumDpsInputs() != 1 || !llvm::hasSingleElement(*copy.getBody())))
    throw Failure("the evaluator has no rule for the formula of {}", nameOf(copy).str());
  const StoredTensor &tensor = tensorOf(copy ? copy.getInputs().front() : weight);
  for (auto [column, x] : llvm::enumerate(values)) {
    int64_t place = index * std::ssize(values) + int64_t(column);
    if (copy) {
      AffineMap map = copy.getIndexingMapsArray().front();
      int64_t both[] = {index, int64_t(column)};
      SmallVector<int64_t, 4> indices = map.compose(ArrayRef(both).take_back(map.getNumDims()));
      place = indices.size() == 2 ? indices[0] * tensor.shape[1] + indices[1] : indices[0];
    }
    x = decode(tensor, place);
  }
  return values;
}

Row WeightValues::quantisedRow(DequantizeOp op, int64_t index) const {
  quant::StoredFormat format = op.getFormat().getValue();
  std::vector<const StoredTensor *> tensors;
  for (Value tensor : op.getTensors())
    tensors.push_back(&tensorOf(tensor));
  const quant::StoredMatrix &matrix =
      matrices.try_emplace(op, format, tensors, op.getName().str()).first->second;
  if (auto rows = op.getRows())
    index = (*rows)[0] + index / (*rows)[1] * (*rows)[2] + index % (*rows)[1];
  quant::Row stored;
  matrix.read(index, {&stored, 1});
  Row sorted = dequantise(stored, format.code, format.group);
  Row values = sorted;
  for (auto [place, column] : llvm::enumerate(matrix.order()))
    values[column] = sorted[place];
  return values;
}

} // namespace mpk::test
