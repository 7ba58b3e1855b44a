#include "passes/Passes.h"
#include "passes/task/AttentionTuning.h"
#include "passes/task/Choices.h"
#include "passes/task/ExpertsTuning.h"
#include "passes/task/ModelLowering.h"

namespace mpk {

#define GEN_PASS_DEF_CHOOSETILES
#include "passes/Passes.h.inc"

namespace {

using mlir::Value;

/// Linears that run at the same time share the workers.
void chooseForLinears(const ModelLowering &lowering, int64_t rows) {
  const CompileOptions &options = lowering.options;
  std::string name = rows == options.maxRows ? kChoice.str() : nameInPlan(kChoice, rows);
  llvm::DenseMap<Value, int> depths;
  std::map<int, std::vector<graph::LinearOp>> waves;
  for (mlir::Operation *op : lowering.ops) {
    int depth = 0;
    for (Value operand : graph::valuesUsedBy(op))
      if (mlir::isa<mlir::RankedTensorType>(operand.getType()) && graph::hasRows(operand))
        depth = std::max(depth, depths[operand] + 1);
    for (Value result : op->getResults())
      depths[result] = depth;
    if (auto linear = mlir::dyn_cast<graph::LinearOp>(op))
      waves[depth].push_back(linear);
  }
  for (auto &[depth, linears] : waves) {
    std::vector<LinearProblem> problems;
    for (graph::LinearOp op : linears)
      problems.push_back({lowering.formatOf(op.getWeightMutable()), graph::widthOf(op),
                          bool(op.getGate()), bool(op.getNorm()), bool(op.getNormBias()),
                          lowering.isHead(op), lowering.weights.orderOf(op.getWeight()).has_value(),
                          /*isOfDecoder=*/true});
    for (auto [op, choice] : llvm::zip(linears, tuneLinears(problems, rows, options)))
      setChoice(op, name, choice);
  }
}

void chooseForExperts(const ModelLowering &lowering, graph::ExpertsOp experts) {
  auto choose = [&](mlir::OpOperand &matrix, int64_t width) {
    return tuneExperts(
        {lowering.formatOf(matrix).withoutF16(), width, &matrix == &experts.getGateUpMutable()},
        graph::widthOf(experts.getRouter()), experts.getTopKAttr().getInt(), lowering.options);
  };
  setChoice(experts, kUpChoice,
            choose(experts.getGateUpMutable(), graph::widthOf(experts.getDown())));
  setChoice(experts, kChoice, choose(experts.getDownMutable(), graph::widthOf(experts)));
}

void chooseForAttention(const ModelLowering &lowering, graph::AttentionOp attention) {
  int64_t headSize = attention.getHeadSize();
  int64_t heads = graph::widthOf(attention.getKey()) / headSize;
  AttentionLayout layout = tuneAttention(cacheTypeOf(attention), headSize, heads,
                                         graph::widthOf(attention) / headSize / heads,
                                         lowering.windowOf(attention), lowering.options);
  setChoice(attention, kChoice,
            {heads * layout.splits,
             {{"tile", layout.tilePositions},
              {"run", layout.runPositions},
              {"queries", layout.blockQueries}}});
}

void chooseTiles(graph::ModelOp model, const CompileOptions &options) {
  ModelLowering lowering(model, options);
  // Up to these rows, a linear task has registers to spare for weights that it loads ahead.
  if (options.maxRows > device::kRowTile && !model->hasAttr(kPlans))
    model->setAttr(kPlans, mlir::Builder(model).getDenseI64ArrayAttr({device::kRowTile}));
  for (int64_t rows : plansOf(model, options))
    chooseForLinears(lowering, rows);
  for (mlir::Operation *op : lowering.ops)
    if (auto experts = mlir::dyn_cast<graph::ExpertsOp>(op))
      chooseForExperts(lowering, experts);
    else if (auto attention = mlir::dyn_cast<graph::AttentionOp>(op))
      chooseForAttention(lowering, attention);
}

struct ChooseTiles : impl::ChooseTilesBase<ChooseTiles> {
  void runOnOperation() override {
    if (failed(withModel(getOperation(), chooseTiles)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mpk
