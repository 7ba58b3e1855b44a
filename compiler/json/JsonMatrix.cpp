#include "compiler/json/JsonMatrix.h"

#include "passes/graph/Formulas.h"
#include "runtime/quant/StoredFormat.h"
#include "runtime/support/Error.h"

namespace mpk {
namespace {

void checkTensors(const JsonValue &names, const quant::StoredFormat &format,
                  mlir::ValueRange values) {
  std::vector<quant::StoredFormat::Tensor> tensors;
  for (mlir::Value value : values) {
    mlir::RankedTensorType type = graph::tensorTypeOf(value);
    tensors.push_back({graph::elementTypeOf(type.getElementType()).value(), type.getShape()});
  }
  try {
    format.checkTensors(tensors);
  } catch (const BadInput &error) {
    names.refuse(error.what());
  }
}

} // namespace

mlir::Value readJsonMatrix(graph::GraphBuilder &builder, const JsonValue &declaration,
                           mlir::RankedTensorType type,
                           llvm::function_ref<mlir::Value(const JsonValue &)> weightNamed) {
  std::string name = declaration.at("name").string();
  if (std::optional<JsonValue> pieces = declaration.find("stack")) {
    declaration.refuseOtherKeys({"name", "dtype", "shape", "comment", "stack"});
    return graph::StackOp::create(builder, type, name,
                                  llvm::map_to_vector(pieces->elements(), weightNamed));
  }
  declaration.refuseOtherKeys(
      {"name", "dtype", "shape", "comment", "weights", "quantized", "rows"});
  quant::StoredFormat format = quant::readStoredFormat(declaration.at("quantized"));
  auto tensors = llvm::map_to_vector(declaration.at("weights").elements(), weightNamed);
  checkTensors(declaration.at("weights"), format, tensors);
  mlir::DenseI64ArrayAttr rows;
  if (std::optional<JsonValue> given = declaration.find("rows"))
    rows = builder.getDenseI64ArrayAttr(llvm::map_to_vector(
        given->elements(), [](const JsonValue &number) { return number.integer(0); }));
  return graph::DequantizeOp::create(builder, type, name, tensors, toText(format), rows);
}

} // namespace mpk
