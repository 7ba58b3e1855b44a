// Shorthand for writing formulas.

#ifndef MPK_RUNTIME_FORMULA_TERMS_H
#define MPK_RUNTIME_FORMULA_TERMS_H

#include "runtime/formula/Expr.h"

#include <concepts>

namespace mpk::formula {

inline Expr like(Expr other, Expr value) { return (void)other, value; }
inline Expr like(Expr other, double value) { return other->pool->number(other->type, value); }
inline Expr like(Expr other, std::integral auto value) {
  return cast(other->type, other->pool->integer(value));
}

/// One of the two may be a plain number.
template <typename A, typename B>
concept Operands = (std::same_as<A, Expr> && (std::same_as<B, Expr> || std::is_arithmetic_v<B>)) ||
                   (std::is_arithmetic_v<A> && std::same_as<B, Expr>);

template <typename A, typename B>
Expr binary(Op op, A a, B b) {
  if constexpr (std::same_as<A, Expr>)
    return apply(op, {a, like(a, b)});
  else
    return apply(op, {like(b, a), b});
}

#define MPK_BINARY(name, op)                                                                       \
  template <typename A, typename B>                                                                \
    requires Operands<A, B>                                                                        \
  Expr name(A a, B b) {                                                                            \
    return binary(Op::op, a, b);                                                                   \
  }
MPK_BINARY(operator+, Add)
MPK_BINARY(operator-, Sub)
MPK_BINARY(operator*, Mul)
MPK_BINARY(operator/, Div)
MPK_BINARY(operator%, Rem)
MPK_BINARY(operator&, And)
MPK_BINARY(operator|, Or)
MPK_BINARY(lesser, Min)
MPK_BINARY(greater, Max)
MPK_BINARY(equals, Eq)
MPK_BINARY(below, Lt)
MPK_BINARY(atMost, Le)
#undef MPK_BINARY

inline Expr call(Op op, Expr x) { return apply(op, {x}); }
inline Expr operator-(Expr x) { return call(Op::Neg, x); }
inline Expr negation(Expr truth) { return binary(Op::Xor, truth, 1); }
inline Expr clamp(Expr x, int64_t low, int64_t high) { return lesser(greater(x, low), high); }
inline Expr isInside(Expr index, int64_t extent) { return atMost(0, index) & below(index, extent); }

template <typename A, typename B>
  requires Operands<A, B>
Expr select(Expr condition, A chosen, B otherwise) {
  if constexpr (std::same_as<A, Expr>)
    return apply(Op::Select, {condition, chosen, like(chosen, otherwise)});
  else
    return apply(Op::Select, {condition, like(otherwise, chosen), otherwise});
}

/// A half as f32. Others stay.
inline Expr widen(Expr x) { return isHalf(x->type) ? cast(ElementType::F32, x) : x; }

/// The place of an element in row-major order.
inline Expr flatten(Pool &pool, std::span<const Expr> indices, std::span<const int64_t> shape) {
  Expr place = pool.integer(0);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    place = place * shape[axis] + indices[axis];
  return place;
}

inline Exprs unflatten(Expr place, std::span<const int64_t> shape) {
  Exprs indices(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= std::max<int64_t>(shape[axis], 1))
    indices[axis] = place / stride % std::max<int64_t>(shape[axis], 1);
  return indices;
}

} // namespace mpk::formula

#endif
