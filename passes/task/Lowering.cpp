#include "passes/task/Lowering.h"

#include "passes/graph/Weights.h"
#include "passes/task/Choices.h"
#include "passes/task/DecoderGenerics.h"
#include "passes/task/ops/Ops.h"

namespace mpk {
namespace {

bool needsNoTask(mlir::Operation *op) {
  return graph::isWeight(op) || graph::isScaffolding(op) || mlir::isa<graph::TokensOp>(op);
}

mlir::LogicalResult lower(mlir::Operation *op, ModelLowering &lowering,
                          const DecoderGenerics &generics) {
  if (mlir::isa<graph::RotaryOp>(op))
    return emitError(op->getLoc(), "this rotary did not fuse into an attention; it must feed "
                                   "only that, with an equal one on both query and key");
  lowering.location = op->getLoc();
  if (graph::isGeneric(op))
    generics.lower(op, lowering.builder, lowering.buffers);
  else if (const Lowerings::Lowering *ofKind = Lowerings::all().find(op, lowering.isPrompt()))
    (*ofKind)(lowering, op);
  else if (!needsNoTask(op))
    return op->emitOpError("has no kind of task that computes it");
  return mlir::success();
}

/// The tuning allows a ring, but the kernel has one only if some matrix suits it.
void forgetUnusedRing(Program &program) {
  for (const Plan &plan : program.plans)
    for (const Operator &op : plan.operators)
      if (op.parameters.contains("ring_slots"))
        return;
  for (Operator &op : program.plans.back().operators)
    op.parameters.erase("over_ring");
}

} // namespace

const Lowerings &Lowerings::all() {
  static const Lowerings lowerings = [] {
    Lowerings added;
#define MPK_FILE(Name) add##Name##Lowerings(added);
#include "passes/task/ops.inc"
#undef MPK_FILE
    return added;
  }();
  return lowerings;
}

mlir::FailureOr<LocatedProgram> lowerGraph(graph::ModelOp model, const CompileOptions &options) {
  if (options.hiddenStates && !model->hasAttr(kHeadless))
    throw BadInput("the graph still has its output head; mpk-select-outputs removes that");
  ModelLowering lowering(model, options);
  std::vector<int64_t> plans = plansOf(model, options);
  plans.push_back(std::max(options.prefillChunk, options.maxRows));
  for (const int64_t &rows : plans) {
    lowering.startPlan(rows, /*isPrompt=*/&rows == &plans.back());
    DecoderGenerics generics(lowering.ops, lowering.bufferRows());
    for (mlir::Operation *op : lowering.ops)
      if (failed(lower(op, lowering, generics)))
        return mlir::failure();
  }
  LocatedProgram located(lowering.builder.result());
  forgetUnusedRing(located.program);
  return located;
}

} // namespace mpk
