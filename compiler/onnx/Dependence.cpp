#include "compiler/onnx/Dependence.h"

#include <algorithm>

namespace mpk::onnx {

using namespace formula;

bool Dependence::operator()(Expr value) {
  if (auto known = byNode.find(value); known != byNode.end())
    return known->second;
  bool found = isOfKind(value) || (value.is(Op::Load) && ofFormula(value->number)) ||
               std::ranges::any_of(value->operands, std::ref(*this));
  return byNode[value] = found;
}

bool Dependence::ofFormula(uint32_t tensor) {
  // In order, so that a long chain of tensors needs no recursion.
  while (byTensor.size() <= tensor) {
    Expr body = tensors[byTensor.size()].formula;
    byTensor.push_back(body && (*this)(body));
  }
  return byTensor[tensor];
}

} // namespace mpk::onnx
