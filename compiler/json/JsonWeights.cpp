#include "compiler/json/JsonWeights.h"

#include "compiler/json/JsonFormula.h"
#include "passes/graph/Formulas.h"
#include "runtime/quant/StoredFormat.h"
#include "support/Error.h"

using mlir::RankedTensorType, mlir::Value;

namespace mpk {
namespace {

Shape readExtents(const JsonValue &json) {
  Shape shape;
  for (const JsonValue &extent : json.elements())
    shape.push_back(extent.integer(1, graph::kMaxExtent));
  if (std::ssize(shape) > formula::kMaxRank)
    json.refuse(
        fmt::format("expected at most {} dimensions, found {}", formula::kMaxRank, shape.size()));
  return shape;
}

void checkTensors(const JsonValue &names, const quant::StoredFormat &format,
                  mlir::ValueRange values) {
  std::vector<quant::StoredFormat::Tensor> tensors;
  for (Value value : values) {
    RankedTensorType type = graph::tensorTypeOf(value);
    tensors.push_back({graph::elementTypeOf(type.getElementType()).value(), type.getShape()});
  }
  try {
    format.checkTensors(tensors);
  } catch (const BadInput &error) {
    names.refuse(error.what());
  }
}

/// The task's buffer is checked for this too, but an error there has no place in the file.
void checkWithinMatrix(const JsonValue &declaration, graph::DequantizeOp op,
                       const quant::StoredFormat &format) {
  if (auto error = graph::findError(op))
    declaration.refuse(*error);
  if (graph::widthOf(op) != format.depth)
    declaration.at("shape").refuse(fmt::format("expected {} columns, the matrix's depth, found {}",
                                               format.depth, graph::widthOf(op)));
  int64_t last = op.getType().getDimSize(0) - 1;
  if (auto rows = op.getRows())
    last = (*rows)[0] + last / (*rows)[1] * (*rows)[2] + last % (*rows)[1];
  if (last >= format.rows)
    declaration.refuse(
        fmt::format("expected rows among the matrix's {}, found row {}", format.rows, last));
}

Value requireReal(const JsonValue &name, Value weight) {
  RankedTensorType type = graph::tensorTypeOf(weight);
  mlir::Type element = type.getElementType();
  if (!element.isBF16() && !element.isF16() && !element.isF32())
    name.refuse("expected a weight of bf16, f16 or f32; derive one from this with a formula");
  // The builder reads a weight's first or last dimension before the verifier sees it.
  if (type.getRank() == 0)
    name.refuse("expected a vector or a matrix, found a scalar");
  return weight;
}

} // namespace

void JsonWeights::declare(const JsonValue &declaration, const WeightStore *store) {
  names.define(declaration, read(declaration, store));
}

llvm::SmallVector<Value> JsonWeights::listedBy(const JsonValue &entry) const {
  std::optional<JsonValue> list = entry.find("weights");
  return llvm::map_to_vector(list ? list->elements() : std::vector<JsonValue>(),
                             [&](const JsonValue &name) { return plain(name); });
}

Value JsonWeights::real(const JsonValue &name) const { return requireReal(name, plain(name)); }

Value JsonWeights::ofLinear(const JsonValue &name) const {
  return names[name].getDefiningOp<graph::DequantizeOp>() ? names[name] : real(name);
}

Value JsonWeights::ofExperts(const JsonValue &name) const { return requireReal(name, names[name]); }

Value JsonWeights::plain(const JsonValue &name) const {
  Value weight = names[name];
  if (weight.getDefiningOp<graph::StackOp>())
    name.refuse(fmt::format("{} is a stack, which only experts can use", name.excerpt()));
  if (weight.getDefiningOp<graph::DequantizeOp>())
    name.refuse(fmt::format("{} is quantised, so it can only be the matrix of a linear or of "
                            "experts, or a piece of a stack",
                            name.excerpt()));
  return weight;
}

Value JsonWeights::read(const JsonValue &declaration, const WeightStore *store) {
  checkKeys(declaration, {"name", "dtype", "shape", "comment", "formula", "weights", "stack",
                          "quantized", "rows"});
  mlir::Type element =
      graph::typeOf(builder.getContext(), readElementType(declaration.at("dtype")));
  Shape shape = readExtents(declaration.at("shape"));
  std::string name = declaration.at("name").string();
  builder.setName(name);

  bool isStack = declaration.find("stack").has_value();
  bool isQuantized = declaration.find("quantized") || declaration.find("rows");
  if (!isStack && !isQuantized && !declaration.find("formula") && !declaration.find("weights")) {
    if (store)
      checkStored(declaration, shape, *store);
    return builder.weight(name, element, shape);
  }
  auto type = RankedTensorType::get(shape, element);
  if (isStack)
    return readStack(declaration, type);
  return isQuantized ? readQuantized(declaration, type) : readDerived(declaration, type);
}

Value JsonWeights::readDerived(const JsonValue &declaration, RankedTensorType type) {
  llvm::SmallVector<Value> sources = listedBy(declaration);
  auto isStored = [](Value source) { return source.getDefiningOp<graph::WeightOp>(); };
  if (type.getRank() < 1 || type.getRank() > 2 || !llvm::all_of(sources, isStored))
    declaration.refuse("expected a vector or a matrix that is made from stored weights alone");
  return readJsonFormula(builder, declaration, sources, type);
}

Value JsonWeights::readStack(const JsonValue &declaration, RankedTensorType type) {
  declaration.refuseOtherKeys({"name", "dtype", "shape", "comment", "stack"});
  auto pieces = llvm::map_to_vector(declaration.at("stack").elements(),
                                    [&](const JsonValue &name) { return ofLinear(name); });
  if (JsonValue dtype = declaration.at("dtype"); !isTunedType(readElementType(dtype)))
    dtype.refuse(fmt::format("expected bf16, f16 or f32, found {}", dtype.excerpt()));
  return graph::StackOp::create(builder, type, declaration.at("name").string(), pieces);
}

Value JsonWeights::readQuantized(const JsonValue &declaration, RankedTensorType type) {
  declaration.refuseOtherKeys(
      {"name", "dtype", "shape", "comment", "weights", "quantized", "rows"});
  JsonValue description = declaration.at("quantized");
  refuseNulls(description);
  quant::StoredFormat format = quant::readStoredFormat(description);
  if (JsonValue dtype = declaration.at("dtype"); !type.getElementType().isF32())
    dtype.refuse(fmt::format("expected f32 for a quantised matrix, found {}", dtype.excerpt()));
  llvm::SmallVector<Value> tensors = listedBy(declaration);
  checkTensors(declaration.at("weights"), format, tensors);
  mlir::DenseI64ArrayAttr rows;
  if (std::optional<JsonValue> given = declaration.find("rows"))
    rows = builder.getDenseI64ArrayAttr(llvm::map_to_vector(
        given->elements(), [](const JsonValue &number) { return number.integer(0); }));
  auto op = graph::DequantizeOp::create(builder, type, declaration.at("name").string(), tensors,
                                        graph::FormatAttr::of(builder.getContext(), format), rows);
  checkWithinMatrix(declaration, op, format);
  return op;
}

} // namespace mpk
