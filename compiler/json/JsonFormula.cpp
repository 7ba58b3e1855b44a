#include "compiler/json/JsonFormula.h"

#include "passes/graph/Formulas.h"
#include "runtime/formula/Text.h"
#include "runtime/formula/Walk.h"
#include "support/Error.h"

namespace mpk {

using namespace formula;

mlir::Value readJsonFormula(graph::GraphBuilder &builder, const JsonValue &entry,
                            llvm::ArrayRef<mlir::Value> operands, mlir::RankedTensorType type) {
  std::string text = readLines(entry.at("formula"));
  std::string name = entry.at("name").string();
  try {
    graph::FormulaReader reader;
    TensorGraph &tensors = reader.tensors;
    Shape shape = type.getShape();
    std::ranges::replace(shape, mlir::ShapedType::kDynamic, graph::kFormulaRows);
    Expr body =
        parseFormula(tensors.pool(), text, shape, operands.size(), [&](size_t n, Exprs indices) {
          return tensors.load(reader.tensorOf(operands[n]), std::move(indices));
        });
    body = cast(*graph::elementTypeOf(type.getElementType()), body);
    if (nodesOf(body, Op::Reduce).size() > size_t(body.is(Op::Reduce)))
      throw BadInput(
          "in a decoder, a reduction of f32 must be the whole formula; give it a node of its own");
    mlir::Value result = graph::createGeneric(
        builder, tensors, tensors.define(name, shape, body),
        [&](uint32_t tensor) { return reader.valueOf(tensor); }, !type.hasStaticShape());
    graph::FormulaReader().read(result.getDefiningOp());
    return result;
  } catch (const BadInput &error) {
    entry.at("formula").refuse(error.what());
  }
}

WrittenFormula writeJsonFormula(mlir::Operation *generic) {
  graph::FormulaReader reader;
  Expr body = reader.tensors[reader.read(generic)].formula;
  std::vector<uint32_t> order;
  WrittenFormula written;
  for (bool hasRows : {true, false})
    for (uint32_t tensor : tensorsOf(body))
      if (graph::hasRows(reader.valueOf(tensor)) == hasRows) {
        order.push_back(tensor);
        written.operands.push_back(reader.valueOf(tensor));
      }
  written.text = toText(body, order);
  return written;
}

} // namespace mpk
