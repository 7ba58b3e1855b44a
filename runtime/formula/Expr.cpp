#include "runtime/formula/Expr.h"

#include "runtime/formula/Semantics.h"
#include "runtime/formula/Terms.h"
#include "support/Error.h"

#include <algorithm>

namespace mpk::formula {
namespace {

/// About a gigabyte. A short text can ask for far more, since each partial sum is a node.
constexpr size_t kMaxPoolNodes = 1 << 22;

uint64_t mix(uint64_t hash, uint64_t more) {
  hash = (hash ^ more) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

uint64_t structuralHash(const Node &node) {
  uint64_t hash = mix(mix(uint64_t(node.op) + 1, uint64_t(node.type)), uint64_t(node.combiner));
  hash = mix(mix(hash, node.value.integer), node.extent);
  if (node.op == Op::Index)
    hash = mix(hash, std::min(node.number, kMaxRank));
  for (Expr operand : node.operands)
    hash = mix(hash, operand->hash);
  return hash;
}

bool areEqual(const Node &a, const Node &b) {
  return a.op == b.op && a.type == b.type && a.operands == b.operands && a.value == b.value &&
         a.number == b.number && a.extent == b.extent && a.combiner == b.combiner;
}

} // namespace

bool Expr::isConstant(double value) const {
  return is(Op::Constant) && convert(node->value, node->type, ElementType::F64).real() == value;
}

bool Expr::dependsOn(Expr index) const {
  return std::ranges::find(node->freeIndices, index) != node->freeIndices.end();
}

Expr Pool::intern(Node node) {
  node.hash = structuralHash(node);
  uint64_t key = mix(node.hash, node.number);
  for (Expr operand : node.operands)
    key = mix(key, operand->serial);
  for (auto [known, end] = byContents.equal_range(key); known != end; ++known)
    if (areEqual(*known->second, node))
      return Expr(known->second);

  if (nodes.size() == kMaxPoolNodes)
    throw BadInput("the graph's formulas have more than {} terms in all", kMaxPoolNodes);
  node.pool = this;
  node.serial = nodes.size();
  node.loads = node.op == Op::Load;
  node.divisions = 0;
  bool divides = node.op == Op::Div || node.op == Op::Rem;
  node.freeIndices.clear();
  std::vector<Interval> ranges;
  for (Expr operand : node.operands) {
    node.loads |= operand->loads;
    if (node.op != Op::Load)
      node.divisions = std::max(node.divisions, operand->divisions + int(divides));
    ranges.push_back(operand->range);
    for (Expr index : operand->freeIndices)
      if (std::ranges::count(node.freeIndices, index) == 0)
        node.freeIndices.push_back(index);
  }
  if (node.op == Op::Reduce)
    std::erase(node.freeIndices, node.operands[0]);
  node.range = rangeOf(node, ranges);
  Node &kept = nodes.emplace_back(std::move(node));
  if (kept.op == Op::Index)
    kept.freeIndices = {Expr(&kept)};
  byContents.emplace(key, &kept);
  return Expr(&kept);
}

Expr Pool::constant(ElementType type, Scalar value) {
  return intern({.op = Op::Constant, .type = type, .value = value});
}

Expr Pool::number(ElementType type, double value) {
  return constant(type, convert(Scalar::ofReal(value), ElementType::F64, type));
}

Expr Pool::axis(int64_t number, int64_t extent) {
  if (extent > kMaxVolume)
    throw BadInput("an index would have {} values; the limit is {}", extent, kMaxVolume);
  return extent <= 1 ? integer(0) : intern({.op = Op::Index, .number = number, .extent = extent});
}

Exprs Pool::axes(const Shape &shape) {
  Exprs indices;
  for (int64_t extent : shape)
    indices.push_back(axis(std::ssize(indices), extent));
  return indices;
}

Expr Pool::load(int64_t tensor, ElementType type, const Shape &shape, Exprs indices) {
  if (indices.size() != shape.size())
    throw BadInput("expected {} indices, found {}", shape.size(), indices.size());
  if (volumeOf(shape) == 0)
    return number(type, 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (indices[axis]->type != ElementType::I64)
      throw BadInput("expected an index of type i64, found {}", toString(indices[axis]->type));
    indices[axis] = clamp(indices[axis], 0, shape[axis] - 1);
  }
  return intern({.op = Op::Load, .type = type, .operands = std::move(indices), .number = tensor});
}

} // namespace mpk::formula
