#ifndef MPK_COMPILER_ONNX_DEPENDENCE_H
#define MPK_COMPILER_ONNX_DEPENDENCE_H

#include "runtime/formula/TensorGraph.h"

namespace mpk::onnx {

/// Whether a formula has a certain kind of node, in itself or in the tensors that it loads.
class Dependence {
public:
  Dependence(const formula::TensorGraph &tensors, std::function<bool(formula::Expr)> isOfKind)
      : tensors(tensors), isOfKind(std::move(isOfKind)) {}

  bool operator()(formula::Expr value);
  bool ofFormula(uint32_t tensor);

private:
  const formula::TensorGraph &tensors;
  std::function<bool(formula::Expr)> isOfKind;
  std::vector<bool> byTensor;
  formula::ExprMap<bool> byNode;
};

} // namespace mpk::onnx

#endif
