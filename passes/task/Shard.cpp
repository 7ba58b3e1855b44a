#include "passes/graph/Shard.h"
#include "passes/Passes.h"
#include "passes/WithCompileOptions.h"
#include "passes/task/ProgramIr.h"

namespace mpk {

#define GEN_PASS_DEF_SHARD
#include "passes/Passes.h.inc"

namespace {

mlir::LogicalResult shard(mlir::Operation *graph, const CompileOptions &options) {
  if (auto model = mlir::dyn_cast<graph::ModelOp>(graph); model && options.gpus != 1) {
    graph::refuseLowered(model);
    graph::shard(model, options.gpus, options.quantize);
  }
  return mlir::success();
}

struct Shard : WithCompileOptions<impl::ShardBase<Shard>> {
  Shard() : WithCompileOptions({.gpus = 2}) {}

  void runOnOperation() override {
    auto program = lastOf<task::ProgramOp>();
    if (failed(program ? withGraph(program, shard) : shardAlone(lastOf<graph::ModelOp>())))
      signalPassFailure();
  }

  /// The pass's own op, or one inside it.
  template <typename Op>
  Op lastOf() {
    Op found;
    getOperation()->walk<mlir::WalkOrder::PreOrder>([&](Op op) {
      found = op;
      return mlir::WalkResult::skip();
    });
    return found;
  }

  mlir::LogicalResult shardAlone(graph::ModelOp model) {
    if (!model)
      return emitError(getOperation()->getLoc(), "there is no graph.model to shard; `mpkc compile "
                                                 "--emit graph-ir` writes a decoder's");
    return reportErrors(model.getLoc(), [&] {
      return shard(model, compileOptions(/*isNetwork=*/false).resolved(1));
    });
  }
};

} // namespace
} // namespace mpk
