#include "passes/task/DecoderWeights.h"

#include "passes/graph/Formulas.h"
#include "passes/graph/Weights.h"
#include "passes/task/GenericLowering.h"
#include "runtime/formula/Text.h"
#include "runtime/formula/Walk.h"

using mlir::dyn_cast, mlir::isa, mlir::Value;

namespace mpk {
namespace {

Value wholeOf(Value weight) {
  auto share = weight.getDefiningOp<graph::ShareOp>();
  return share ? share.getWhole() : weight;
}

Derivation::Source sourceOf(Value stored) {
  mlir::RankedTensorType type = graph::tensorTypeOf(stored);
  std::string name = graph::nameOf(stored.getDefiningOp()).str();
  std::optional<ElementType> element = graph::elementTypeOf(type.getElementType());
  if (!element)
    throw BadInput("the type of '{}' is not supported", name);
  return {name, *element, type.getShape()};
}

/// For a stored weight, or a linalg op over those.
Buffer bufferOfFormula(mlir::Operation *weight) {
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

Buffer bufferOf(mlir::Operation *weight) {
  if (!isa<graph::DequantizeOp, graph::StackOp>(weight))
    return bufferOfFormula(weight);
  auto [name, type, shape] = sourceOf(weight->getResult(0));
  Buffer buffer{name, BufferKind::Weight, type, shape, std::nullopt, {}};
  Derivation &from = buffer.derivation.emplace();
  for (Value piece : isa<graph::StackOp>(weight) ? mlir::ValueRange(weight->getOperands())
                                                 : mlir::ValueRange(weight->getResults())) {
    auto quantised = piece.getDefiningOp<graph::DequantizeOp>();
    if (quantised && !from.format) {
      from.format = quantised.getFormat().getValue();
      from.selection = quantised.getRows().value_or(llvm::ArrayRef<int64_t>());
      buffer.packing = quant::Packing::of(*from.format);
    }
    for (Value stored : quantised ? mlir::ValueRange(quantised.getTensors()) : piece)
      from.sources.push_back(sourceOf(stored));
  }
  return buffer;
}

/// From that of the whole weight, if `weight` is a share.
Buffer cutAs(mlir::Operation *weight, Buffer buffer) {
  auto op = dyn_cast<graph::ShareOp>(weight);
  if (!op)
    return buffer;
  int64_t axis = op.getAxisAttr().getInt();
  int64_t blocks = op.getBlocksAttr().getInt();
  buffer.share = {axis, blocks, buffer.shape[axis] / blocks, op.getBounds()};
  buffer.shape = op.getType().getShape();
  if (buffer.packing && buffer.hasShareOfColumns())
    buffer.packing = buffer.share->narrowed(*buffer.packing);
  return buffer;
}

uint32_t addDense(mlir::Operation *weight, ProgramBuilder &builder) {
  Value whole = wholeOf(weight->getResult(0));
  uint32_t index =
      builder.addBuffer(weight->getLoc(), cutAs(weight, bufferOf(whole.getDefiningOp())));
  // A second share of one stored weight cannot bind by that name.
  if (Buffer &added = builder.buffer(index);
      !added.derivation && added.name != sourceOf(whole).name)
    added.derivation = {"", {sourceOf(whole)}};
  return index;
}

} // namespace

DecoderWeights::DecoderWeights(llvm::ArrayRef<mlir::Operation *> ops, const CompileOptions &options,
                               ProgramBuilder &builder, llvm::DenseMap<Value, uint32_t> &dense)
    : rounding(options.quantize), dense(dense) {
  llvm::StringMap<uint32_t> byName;
  for (mlir::Operation *op : ops)
    if (isa<graph::WeightOp>(op) && isReadDensely(op->getResult(0))) {
      auto [entry, isNew] = byName.try_emplace(graph::nameOf(op));
      if (isNew)
        entry->second = builder.addBuffer(op->getLoc(), bufferOf(op));
      dense[op->getResult(0)] = entry->second;
    }
  for (mlir::Operation *op : llvm::make_filter_range(ops, graph::isWeight)) {
    if (!isa<graph::WeightOp>(op) && isReadDensely(op->getResult(0)))
      dense[op->getResult(0)] = addDense(op, builder);
    if (llvm::any_of(op->getUses(), [&](mlir::OpOperand &use) { return isPacked(use); }))
      addPacked(op, builder);
  }
}

uint32_t DecoderWeights::matrixOf(mlir::OpOperand &use) const {
  return isPacked(use) ? packed.at(use.get()) : dense.at(use.get());
}

std::optional<uint32_t> DecoderWeights::orderOf(Value matrix) const {
  auto found = orders.find(matrix);
  return found == orders.end() ? std::nullopt : std::optional(found->second);
}

bool DecoderWeights::isPacked(mlir::OpOperand &use) const {
  if (!isa<graph::LinearOp, graph::ExpertsOp>(use.getOwner()) ||
      graph::tensorTypeOf(use.get()).getRank() != 2)
    return false;
  // A router is small, and a small error in it changes which experts run.
  return graph::quantisedSourceOf(wholeOf(use.get())) ||
         (rounding && !graph::isRouter(use.getOwner()));
}

bool DecoderWeights::isReadDensely(Value weight) const {
  return llvm::any_of(weight.getUses(), [&](mlir::OpOperand &use) {
    mlir::Operation *user = weight.getParentBlock()->findAncestorOpInBlock(*use.getOwner());
    return !graph::isWeight(user) && !isPacked(use);
  });
}

void DecoderWeights::addPacked(mlir::Operation *weight, ProgramBuilder &builder) {
  Value whole = wholeOf(weight->getResult(0));
  Buffer buffer = bufferOf(whole.getDefiningOp());
  if (!buffer.derivation)
    buffer.derivation = {"", {sourceOf(whole)}};
  if (!buffer.packing) {
    buffer.packing = quant::Packing::ofRounded(rounding.value());
    buffer.name += fmt::format(".{}", toString(*rounding));
  }
  packed[weight->getResult(0)] = builder.addBuffer(weight->getLoc(), cutAs(weight, buffer));
  if (!buffer.derivation->format || !buffer.derivation->format->isReordered)
    return;
  if (!llvm::all_of(weight->getUsers(), llvm::IsaPred<graph::LinearOp>))
    throw BadInput("'{}' has reordered columns (desc_act), which experts cannot have; use a "
                   "checkpoint without them",
                   buffer.name);
  buffer.name += ".order";
  buffer.type = ElementType::I32;
  buffer.shape = {buffer.columns()};
  buffer.packing.reset();
  orders[weight->getResult(0)] = builder.addBuffer(weight->getLoc(), std::move(buffer));
}

} // namespace mpk
