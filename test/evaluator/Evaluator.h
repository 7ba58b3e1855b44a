#ifndef MPK_TEST_EVALUATOR_EVALUATOR_H
#define MPK_TEST_EVALUATOR_EVALUATOR_H

#include "ir/graph/Graph.h"
#include "runtime/formats/WeightStore.h"
#include "runtime/quant/StoredFormat.h"

#include <mlir/IR/BuiltinOps.h>

namespace mpk::test {

using Row = std::vector<double>;
using Rows = std::vector<Row>;

/// The logits at every position of one sequence, in float64, for a fused or unfused model. It is
/// the oracle for passes and tasks, so it shares no arithmetic with them. With `rounding`, the
/// matrices are first quantised as `--quantize` does it.
Rows evaluate(graph::ModelOp model, const WeightStore &weights, llvm::ArrayRef<int32_t> tokens,
              std::optional<quant::Code> rounding = {});

/// The L2 norm of the difference over that of `expected`. Infinite if the shapes differ.
double relativeError(const Rows &found, const Rows &expected);

/// The model in a module that an importer made.
inline graph::ModelOp modelOf(mlir::ModuleOp module) {
  return *module.getOps<graph::ModelOp>().begin();
}

} // namespace mpk::test

#endif
