#include "runtime/formula/Evaluation.h"

#include "runtime/formula/Semantics.h"
#include "support/Error.h"

#include <algorithm>

namespace mpk::formula {

Evaluation::Evaluation(Expr formula, Exprs indices, Loader loader)
    : indices(std::move(indices)), loader(std::move(loader)),
      listing(formula, this->indices.empty() ? Exprs() : Exprs{this->indices.back()}),
      values(listing.lines.size()) {}

Scalar Evaluation::at(std::span<const int64_t> place) {
  bool isSameRow =
      current && (place.empty() || std::equal(place.begin(), place.end() - 1, current->begin()));
  if (isSameRow)
    std::ranges::copy(place, current->begin());
  else
    current.emplace(place.begin(), place.end());
  for (size_t level = isSameRow ? 1 : 0; level < listing.levels.size(); ++level)
    run(listing.levels[level]);
  return values[listing.result];
}

void Evaluation::run(const std::vector<uint32_t> &lines) {
  std::array<Scalar, kMaxRank> operands;
  linesRun += std::ssize(lines);
  for (uint32_t number : lines) {
    const Listing::Line &line = listing.lines[number];
    Expr node = line.node;
    for (size_t i = 0; i < line.operands.size(); ++i)
      operands[i] = values[line.operands[i]];
    std::span<const Scalar> given(operands.data(), line.operands.size());
    if (node.is(Op::Load))
      values[number] = loader(node->number, given);
    else if (node.is(Op::Reduce))
      values[number] = reduction(line);
    else if (!node.is(Op::Index))
      values[number] = compute(*node.operator->(), given);
    else if (auto found = std::ranges::find(indices, node); found != indices.end())
      values[number] = {(*current)[found - indices.begin()]};
  }
}

Scalar Evaluation::reduction(const Listing::Line &line) {
  Expr node = line.node;
  Scalar total = identityOf(node->combiner, *node->pool, node->type)->value;
  for (int64_t index = 0; index < node[0]->extent; ++index) {
    values[line.operands[0]] = {index};
    run(line.loop);
    total = combine(node->combiner, node->type, total, values[line.operands[1]]);
  }
  return total;
}

int64_t placeOf(std::span<const Scalar> indices, const Shape &shape) {
  int64_t place = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (indices[axis].integer < 0 || indices[axis].integer >= shape[axis])
      throw BadInput("the index {} is outside an axis of {}", indices[axis].integer, shape[axis]);
    place = place * shape[axis] + indices[axis].integer;
  }
  return place;
}

} // namespace mpk::formula
