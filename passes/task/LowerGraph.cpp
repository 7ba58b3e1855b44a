#include "passes/Passes.h"
#include "passes/task/GenericLowering.h"
#include "passes/task/Lowering.h"

namespace mpk {

#define GEN_PASS_DEF_LOWERGRAPH
#include "passes/Passes.h.inc"

namespace {

struct LowerGraph : impl::LowerGraphBase<LowerGraph> {
  void runOnOperation() override {
    auto lower = [&](mlir::Operation *graph, const CompileOptions &options) {
      auto network = mlir::dyn_cast<graph::NetworkOp>(graph);
      mlir::FailureOr<LocatedProgram> located =
          network ? lowerNetwork(network, options)
                  : lowerGraph(mlir::cast<graph::ModelOp>(graph), options);
      if (succeeded(located))
        writeProgram(getOperation(), *located);
      return mlir::LogicalResult(located);
    };
    if (failed(withGraph(getOperation(), lower)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mpk
