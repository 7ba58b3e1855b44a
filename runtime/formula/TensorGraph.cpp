#include "runtime/formula/TensorGraph.h"

#include "runtime/formula/Walk.h"
#include "support/Error.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk::formula {

void checkShape(const Shape &shape, int64_t mostElements) {
  if (std::ssize(shape) > kMaxRank)
    throw BadInput("a tensor has rank {}; the limit is {}", shape.size(), kMaxRank);
  // An empty tensor's other extents are multiplied too.
  Shape filled = shape;
  std::ranges::replace(filled, 0, 1);
  if (checkedVolume(filled).value_or(INT64_MAX) > mostElements)
    throw BadInput("a tensor has the shape [{}]; expected extents from 0, and at most {} elements",
                   fmt::join(shape, ", "), mostElements);
}

uint32_t TensorGraph::add(Tensor tensor) {
  check(tensor.shape);
  tensors.push_back(std::move(tensor));
  return tensors.size() - 1;
}

uint32_t TensorGraph::define(const std::string &name, const Shape &shape, Expr formula) {
  check(shape);
  ExprMap<Expr> done;
  formula = volumeOf(shape) == 0 ? pool().number(formula->type, 0)
                                 : separateReductions(name, formula, true, done);
  return add({name, Tensor::Source::Formula, formula->type, shape, formula});
}

Expr TensorGraph::separateReductions(const std::string &name, Expr formula, bool isRoot,
                                     ExprMap<Expr> &done) {
  if (auto found = done.find(formula); found != done.end())
    return found->second;
  Exprs operands;
  for (Expr operand : formula->operands)
    operands.push_back(separateReductions(name, operand, false, done));
  Expr rebuilt = rebuild(formula, std::move(operands));
  if (!rebuilt.is(Op::Reduce) || isRoot)
    return done[formula] = rebuilt;

  Exprs free = rebuilt->freeIndices;
  std::ranges::sort(free, {}, [](Expr index) { return index->number; });
  Shape shape;
  Substitutions toAxes;
  for (Expr index : free) {
    toAxes.emplace_back(index, pool().axis(std::ssize(shape), index->extent));
    shape.push_back(index->extent);
  }
  uint32_t tensor = add({fmt::format("{}~{}", name, size()), Tensor::Source::Formula, rebuilt->type,
                         shape, substitute(rebuilt, toAxes)});
  return done[formula] = load(tensor, free);
}

Expr TensorGraph::load(uint32_t tensor, Exprs indices) const {
  return pool().load(tensor, tensors[tensor].type, tensors[tensor].shape, std::move(indices));
}

std::vector<bool> TensorGraph::findLive() const {
  std::vector<bool> isLive(tensors.size());
  for (const Output &output : outputs)
    isLive[output.tensor] = true;
  for (size_t tensor = tensors.size(); tensor-- > 0;)
    if (isLive[tensor] && tensors[tensor].formula)
      for (uint32_t operand : tensorsOf(tensors[tensor].formula))
        isLive[operand] = true;
  return isLive;
}

} // namespace mpk::formula
