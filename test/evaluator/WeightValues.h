#ifndef MPK_TEST_EVALUATOR_WEIGHTVALUES_H
#define MPK_TEST_EVALUATOR_WEIGHTVALUES_H

#include "runtime/quant/StoredMatrix.h"
#include "test/evaluator/Evaluator.h"

namespace mpk::test {

/// The elements of a graph's weights: stored, selected, stacked or quantised.
class WeightValues {
public:
  explicit WeightValues(const WeightStore &store) : store(store) {}

  /// One row of a matrix, or all of a vector. `rounding` is for one that is not quantised yet.
  Row row(mlir::Value weight, int64_t index, std::optional<quant::Code> rounding = {}) const;

private:
  const StoredTensor &tensorOf(mlir::Value weight) const;
  Row denseRow(mlir::Value weight, int64_t index) const;
  Row quantisedRow(graph::DequantizeOp op, int64_t index) const;

  const WeightStore &store;
  mutable std::map<mlir::Operation *, quant::StoredMatrix> matrices;
};

} // namespace mpk::test

#endif
