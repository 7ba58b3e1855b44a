#include "passes/task/ops/Ops.h"
#include "support/Arithmetic.h"

using mlir::Value;

namespace mpk {
namespace {

void addCustomOperands(const ModelLowering &lowering, Operator &op, const char *stem,
                       mlir::ValueRange values, mlir::ArrayAttr regions) {
  for (auto [index, value, reads] :
       llvm::enumerate(values, regions.getAsRange<graph::ReadsAttr>())) {
    std::string role = fmt::format("{}{}", stem, index);
    op.operands.emplace_back(role, lowering.bufferOf(value));
    if (reads.getGroup() == 0)
      continue;
    op.parameters[role + "_group"] = reads.getGroup();
    op.parameters[role + "_per"] = reads.getPer();
  }
}

void lowerCustom(ModelLowering &lowering, graph::CustomOp custom) {
  graph::FunctionAttr function = custom.getFunction();
  Operator op = lowering.start(function.getName().str(), "custom", {});
  op.parameters = {{"function", function.getName().str()},
                   {"language", function.getLanguage().str()},
                   {"source", function.getSource().str()},
                   {"granule", function.getGranule()},
                   {"shared_bytes", function.getSharedBytes()}};
  addCustomOperands(lowering, op, "input", custom.getInputs(), function.getInputs());
  addCustomOperands(lowering, op, "weight", custom.getWeights(), function.getWeights());
  lowering.addResult(op, custom);
  int64_t width = graph::widthOf(custom);
  // A matrix is worth every SM's bandwidth. Without one, a task takes a column for each thread,
  // and the workers left over share the rows, which a task does in turn.
  bool readsMatrix = llvm::any_of(
      custom.getWeights(), [](Value weight) { return graph::tensorTypeOf(weight).getRank() == 2; });
  std::vector<Range> granules = splitEvenly(
      divideUp(width, function.getGranule()),
      std::min(lowering.options.workers, readsMatrix ? width : divideUp(width, device::kThreads)));
  lowering.addOperator(
      std::move(op), granules,
      splitEvenly(lowering.rows(), lowering.options.workers / std::ssize(granules)));
}

} // namespace

void addCustomLowerings(Lowerings &lowerings) { lowerings.add(lowerCustom); }

} // namespace mpk
