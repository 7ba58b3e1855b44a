#include "runtime/formula/Semantics.h"

#include "runtime/formula/Walk.h"
#include "support/Error.h"

#include <algorithm>
#include <cmath>

namespace mpk::formula {
namespace {

using enum Op;
using Wide = __int128;

double computeReal(Op op, double a, double b) {
  switch (op) {
  case Add:
    return a + b;
  case Sub:
    return a - b;
  case Mul:
    return a * b;
  case Div:
    return a / b;
  case Rem:
    return std::fmod(a, b);
  case Min:
    return a < b || std::isnan(a) ? a : b;
  case Max:
    return a > b || std::isnan(a) ? a : b;
  case Pow:
    return std::pow(a, b);
  case Neg:
    return -a;
  case Abs:
    return std::abs(a);
  default:
    break;
  }
  using Function = double (*)(double);
  constexpr Function kFunctions[] = {
      std::exp,  std::expm1, std::log,  std::log1p, std::sqrt,  std::erf,   std::floor,
      std::ceil, std::rint,  std::sin,  std::cos,   std::tan,   std::asin,  std::acos,
      std::atan, std::sinh,  std::cosh, std::tanh,  std::asinh, std::acosh, std::atanh};
  static_assert(std::size(kFunctions) == size_t(Cast) - size_t(Exp));
  return kFunctions[size_t(op) - size_t(Exp)](a);
}

uint64_t power(Wide base, Wide exponent) {
  if (exponent < 0 && base != 1 && base != -1)
    return 0;
  uint64_t result = 1;
  auto factor = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest /= 2, factor *= factor)
    if (rest % 2 != 0)
      result *= factor;
  return result;
}

Wide computeInteger(Op op, Wide a, Wide b, int64_t bits) {
  switch (op) {
  case Add:
    return a + b;
  case Sub:
    return a - b;
  case Mul:
    return static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
  case Div:
    return b == 0 ? 0 : a / b;
  case Rem:
    return b == 0 ? 0 : a % b;
  case Min:
    return std::min(a, b);
  case Max:
    return std::max(a, b);
  case Pow:
    return power(a, b);
  case And:
    return a & b;
  case Or:
    return a | b;
  case Xor:
    return a ^ b;
  case Shl:
    return b < 0 || b >= bits ? 0 : static_cast<uint64_t>(a) << static_cast<int>(b);
  case Shr:
    return a >> static_cast<int>(b < 0 || b >= bits ? bits : b);
  case Neg:
    return -a;
  case Abs:
    return a < 0 ? -a : a;
  default:
    break;
  }
  if (a < -b || a >= b)
    throw BadInput("the index {} is outside an axis of {}", int64_t(a), int64_t(b));
  return a < 0 ? a + b : a;
}

template <typename T>
Scalar compare(Op op, T a, T b) {
  return {op == Eq ? a == b : op == Lt ? a < b : a <= b};
}

Interval hull(std::initializer_list<Wide> values, ElementType type) {
  Interval all = rangeOfType(type);
  auto [low, high] = std::minmax(values);
  return low < all.low || high > all.high ? all : Interval{int64_t(low), int64_t(high)};
}

Interval rangeWithin(Expr expr, ExprMap<Interval> &known) {
  if (auto found = known.find(expr); found != known.end())
    return found->second;
  if (expr.is(Load) || expr.is(Reduce))
    return expr->range;
  std::vector<Interval> operands;
  for (Expr operand : expr->operands)
    operands.push_back(rangeWithin(operand, known));
  return known[expr] = rangeOf(*expr.operator->(), operands);
}

} // namespace

Scalar combine(Op op, ElementType type, Scalar a, Scalar b) {
  if (isReal(type))
    return isComparison(op) ? compare(op, a.real(), b.real())
                            : convert(Scalar::ofReal(computeReal(op, a.real(), b.real())),
                                      ElementType::F64, type);
  auto wide = [&](Scalar x) {
    return type == ElementType::U64 ? Wide(static_cast<uint64_t>(x.integer)) : Wide(x.integer);
  };
  if (isComparison(op))
    return compare(op, wide(a), wide(b));
  return convert({static_cast<int64_t>(computeInteger(op, wide(a), wide(b), 8 * bytesOf(type)))},
                 ElementType::I64, type);
}

Scalar compute(const Node &node, std::span<const Scalar> operands) {
  if (node.op == Constant)
    return node.value;
  if (node.op == Select)
    return operands[operands[0].integer ? 1 : 2];
  if (node.op == Cast)
    return convert(operands[0], node.operands[0]->type, node.type);
  return combine(node.op, node.operands[0]->type, operands.front(), operands.back());
}

Interval rangeOfType(ElementType type) {
  if (type == ElementType::Bool)
    return {0, 1};
  if (isReal(type) || bytesOf(type) == 8)
    return {};
  int64_t count = int64_t(1) << 8 * bytesOf(type);
  return isUnsigned(type) ? Interval{0, count - 1} : Interval{-count / 2, count / 2 - 1};
}

Interval rangeOf(const Node &node, std::span<const Interval> operands) {
  ElementType type = node.type;
  if (isReal(type) || type == ElementType::U64 || node.op == Load || node.op == Reduce)
    return rangeOfType(type);
  if (node.op == Constant)
    return {node.value.integer, node.value.integer};
  if (node.op == Index)
    return {0, node.extent - 1};
  Wide a0 = operands.front().low, a1 = operands.front().high;
  Wide b0 = operands.back().low, b1 = operands.back().high;
  switch (node.op) {
  case Add:
    return hull({a0 + b0, a1 + b1}, type);
  case Sub:
    return hull({a0 - b1, a1 - b0}, type);
  case Mul:
    return hull({a0 * b0, a0 * b1, a1 * b0, a1 * b1}, type);
  case Neg:
    return hull({-a0, -a1}, type);
  case Abs:
    return hull({0, a0 < 0 ? -a0 : a0, a1 < 0 ? -a1 : a1}, type);
  case Min:
    return hull({std::min(a0, b0), std::min(a1, b1)}, type);
  case Max:
    return hull({std::max(a0, b0), std::max(a1, b1)}, type);
  case Cast:
    return hull({a0, a1}, type);
  case Checked:
    return a0 >= 0 && a1 < b1 ? hull({a0, a1}, type) : hull({0, b1 - 1}, type);
  case Select:
    return a0 == a1 ? operands[a0 ? 1 : 2]
                    : hull({operands[1].low, operands[1].high, b0, b1}, type);
  case Div:
    return b0 > 0 ? hull({a0 / b0, a0 / b1, a1 / b0, a1 / b1}, type) : rangeOfType(type);
  case Rem:
    if (a0 >= 0 && b0 == b1 && b0 > 0 && a0 / b0 == a1 / b0)
      return hull({a0 % b0, a1 % b0}, type);
    return b0 > 0 ? hull({a0 < 0 ? 1 - b1 : 0, b1 - 1}, type) : rangeOfType(type);
  case And:
    return b0 >= 0 ? hull({0, b1}, type) : rangeOfType(type);
  default:
    return rangeOfType(type);
  }
}

int64_t spreadOf(Expr expr, Expr index) {
  constexpr int64_t kNeighbours = 32;
  ExprMap<Interval> known;
  for (Expr other : expr->freeIndices)
    known[other] = {other->extent / 2, other->extent / 2};
  int64_t steps = std::min(index->extent, kNeighbours) - 1;
  known[index] = {0, steps};
  int64_t widest = 0;
  for (Expr load : nodesOf(expr, Load))
    if (load.dependsOn(index)) {
      auto [low, high] = rangeWithin(load->operands.back(), known);
      widest = std::max(widest, int64_t((Wide(high) - low) / steps));
    }
  return widest;
}

} // namespace mpk::formula
