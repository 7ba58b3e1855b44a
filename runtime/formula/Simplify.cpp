// Makes the nodes that have operands. A rule may change the sign of a zero, and nothing else.

#include "runtime/formula/Linear.h"
#include "runtime/formula/Semantics.h"
#include "runtime/formula/Terms.h"
#include "support/Error.h"

#include <algorithm>
#include <cmath>

namespace mpk::formula {
namespace {

using enum Op;
using enum ElementType;

bool hasRange(Expr x) { return !isReal(x->type) && x->type != U64; }

bool takes(Op op, ElementType type) {
  if (op == Select)
    return true;
  if (isHalf(type))
    return false;
  if (isFunction(op))
    return isReal(type);
  if (op == And || op == Or || op == Xor)
    return !isReal(type);
  if (op == Checked)
    return type == I64;
  if (op == Min || op == Max || isComparison(op))
    return true;
  return type != Bool && (!isReal(type) || (op != Shl && op != Shr));
}

void checkTypes(Op op, Exprs &operands) {
  const OpTraits &traits = kOps[static_cast<int>(op)];
  if (operands.size() != traits.operands)
    throw BadInput("{} takes {} operands, found {}", traits.spelling, traits.operands,
                   operands.size());
  if (op == Select && operands[0]->type != Bool)
    throw BadInput("expected a condition of type bool, found {}", toString(operands[0]->type));
  Expr &a = operands[op == Select ? 1 : 0];
  Expr &b = operands.back();
  auto adapts = [](Expr x, Expr other) {
    return x.is(Constant) && (!isReal(x->type) || isReal(other->type));
  };
  if (adapts(b, a))
    b = cast(a->type, b);
  else if (adapts(a, b))
    a = cast(b->type, a);
  if (a->type != b->type)
    throw BadInput("{} needs operands of one type, found {} and {}", traits.spelling,
                   toString(a->type), toString(b->type));
  if (!takes(op, a->type))
    throw BadInput("{} does not take {}", traits.spelling, toString(a->type));
  if (op == Checked && (!b.is(Constant) || b->value.integer < 1))
    throw BadInput("an index needs an axis with a constant extent from 1");
}

/// The range of a - b, with their common terms cancelled.
Interval differenceOf(Expr a, Expr b) {
  constexpr Interval kSmall = {INT64_MIN / 4, INT64_MAX / 4};
  if (!hasRange(a) || !a->range.isWithin(kSmall) || !b->range.isWithin(kSmall))
    return {};
  Interval plain = {a->range.low - b->range.high, a->range.high - b->range.low};
  if (a->type != I64 || a.is(Constant) || b.is(Constant))
    return plain;
  Interval exact = (a - b)->range;
  return {std::max(plain.low, exact.low), std::min(plain.high, exact.high)};
}

Expr simplifyOrder(Op op, Expr a, Expr b) {
  if (!hasRange(a))
    return {};
  auto [low, high] = differenceOf(a, b);
  bool atMost = high <= 0 || a->range.high <= b->range.low || a == b;
  bool atLeast = low >= 0 || a->range.low >= b->range.high || a == b;
  if (op == Min || op == Max)
    return atMost ? (op == Min ? a : b) : atLeast ? (op == Min ? b : a) : Expr();
  bool isTrue = op == Lt ? high < 0 : op == Le ? atMost : atMost && atLeast;
  bool isFalse = op == Lt ? atLeast : low > 0 || (op == Eq && high < 0);
  return isTrue || isFalse ? a->pool->constant(Bool, {isTrue}) : Expr();
}

Expr simplifyIndex(Op op, Expr a, Expr b) {
  if (op == Add || op == Sub)
    return Linear(a).add(b, op == Add ? 1 : -1).build();
  if (op == Neg)
    return a * -1;
  if (op == Mul && a.is(Constant))
    std::swap(a, b);
  if (!b.is(Constant))
    return {};
  int64_t value = b->value.integer;
  if (op == Mul)
    return Linear(a->pool->integer(0)).add(a, value).build();
  if (op == Checked && a->range.isWithin({0, value - 1}))
    return a;
  if ((op == Div || op == Rem) && value > 0 && a->range.low >= 0)
    return op == Div ? Linear::quotient(a, value) : Linear::remainder(a, value);
  return {};
}

Expr simplifyLogic(Op op, Expr a, Expr b) {
  if (a.is(Constant))
    std::swap(a, b);
  if (op == Xor)
    return b.isConstant(0) ? a : b.isConstant(1) && a.is(Xor) && a[1] == b ? a[0] : Expr();
  if (a == b || b.isConstant(op == And))
    return a;
  return b.is(Constant) ? b : Expr();
}

Expr simplify(Op op, const Exprs &operands) {
  Expr a = operands.front();
  Expr b = operands.back();
  if (op == Select)
    return a.is(Constant) ? operands[a->value.integer ? 1 : 2] : operands[1] == b ? b : Expr();
  if (op == Min || op == Max || isComparison(op))
    return simplifyOrder(op, a, b);
  if (a->type == Bool)
    return simplifyLogic(op, a, b);
  if (a->type == I64)
    if (Expr simpler = simplifyIndex(op, a, b))
      return simpler;
  if (((op == Add || op == Sub) && b.isConstant(0)) ||
      ((op == Mul || op == Div || op == Pow) && b.isConstant(1)))
    return a;
  if ((op == Add && a.isConstant(0)) || (op == Mul && a.isConstant(1)))
    return b;
  if (op == Pow && (b.isConstant(2) || b.isConstant(3)))
    return b.isConstant(2) ? a * a : a * a * a;
  return {};
}

/// Whether a cast to `type` can be undone.
bool keepsValue(Expr x, ElementType type) {
  if (isReal(x->type) || isReal(type))
    return isReal(x->type) && isReal(type) && bytesOf(type) > bytesOf(x->type);
  return hasRange(x) && type != U64 && x->range.isWithin(rangeOfType(type));
}

Expr foldedOrKept(Node node) {
  Pool &pool = *node.operands[0]->pool;
  std::vector<Scalar> values;
  for (Expr operand : node.operands)
    if (operand.is(Constant))
      values.push_back(operand->value);
  if (values.size() == node.operands.size())
    return pool.constant(node.type, compute(node, values));
  Expr kept = pool.intern(std::move(node));
  // An index that is checked can fail, even where only one value would pass.
  bool isFixed = hasRange(kept) && kept->range.low == kept->range.high && !kept->loads;
  return isFixed ? pool.constant(kept->type, {kept->range.low}) : kept;
}

} // namespace

Expr apply(Op op, Exprs operands) {
  checkTypes(op, operands);
  if (!std::ranges::all_of(operands, [](Expr operand) { return operand.is(Constant); }))
    if (Expr simpler = simplify(op, operands))
      return simpler;
  ElementType type = isComparison(op) ? Bool : operands.back()->type;
  return foldedOrKept({.op = op, .type = type, .operands = std::move(operands)});
}

Expr cast(ElementType type, Expr value) {
  if (value->type == type)
    return value;
  if (value.is(Cast)) {
    Expr inner = value[0];
    bool onlyChangesSign = !isReal(type) && !isReal(value->type) && inner->type == type &&
                           value->type != Bool && bytesOf(value->type) >= bytesOf(type);
    if (onlyChangesSign || keepsValue(inner, value->type))
      return cast(type, inner);
  }
  return foldedOrKept({.op = Cast, .type = type, .operands = {value}});
}

Expr identityOf(Op combiner, Pool &pool, ElementType type) {
  if (combiner == Add || combiner == Mul)
    return pool.number(type, combiner == Mul);
  if (isReal(type) || type == U64)
    return pool.number(type, combiner == Min ? HUGE_VAL : -HUGE_VAL);
  Interval all = rangeOfType(type);
  return pool.constant(type, {combiner == Min ? all.high : all.low});
}

Expr reduce(Op combiner, Expr index, Expr term) {
  if (!takes(combiner, term->type))
    throw BadInput("{} cannot be reduced in this way", toString(term->type));
  if (index.is(Constant))
    return term;
  if (!term.dependsOn(index) && combiner != Mul)
    return combiner == Add ? term * index->extent : term;
  return term->pool->intern(
      {.op = Reduce, .type = term->type, .operands = {index, term}, .combiner = combiner});
}

Expr rebuild(Expr original, Exprs operands) {
  if (operands == original->operands)
    return original;
  if (original.is(Cast))
    return cast(original->type, operands[0]);
  if (original.is(Reduce))
    return reduce(original->combiner, operands[0], operands[1]);
  if (!original.is(Load))
    return apply(original->op, std::move(operands));
  return original->pool->intern({.op = Load,
                                 .type = original->type,
                                 .operands = std::move(operands),
                                 .number = original->number});
}

} // namespace mpk::formula
