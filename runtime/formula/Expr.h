// A formula gives one element of a tensor from its indices. Every operator without a tuned task is
// one: a view is a formula that only loads, and fusion is substitution. docs/json-graph.md has
// more.

#ifndef MPK_RUNTIME_FORMULA_EXPR_H
#define MPK_RUNTIME_FORMULA_EXPR_H

#include "runtime/formats/Scalar.h"
#include "runtime/formats/Shape.h"

#include <deque>
#include <functional>
#include <unordered_map>

namespace mpk::formula {

// clang-format off
/// Operators that work on elements, as X(name, spelling, operands).
#define MPK_FORMULA_OPS(X) \
  X(Add, "add", 2) X(Sub, "sub", 2) X(Mul, "mul", 2) X(Div, "div", 2) \
  X(Rem, "rem", 2) X(Min, "min", 2) X(Max, "max", 2) X(Pow, "pow", 2) \
  X(And, "and", 2) X(Or, "or", 2) X(Xor, "xor", 2) X(Shl, "shl", 2) \
  X(Shr, "shr", 2) X(Eq, "eq", 2) X(Lt, "lt", 2) X(Le, "le", 2) \
  X(Select, "select", 3) X(Checked, "checked", 2) X(Neg, "neg", 1) X(Abs, "abs", 1) \
  MPK_FORMULA_FUNCTIONS(X)

/// Those of one real operand, spelled as in C.
#define MPK_FORMULA_FUNCTIONS(X) \
  X(Exp, "exp", 1) X(Expm1, "expm1", 1) X(Log, "log", 1) X(Log1p, "log1p", 1) \
  X(Sqrt, "sqrt", 1) X(Erf, "erf", 1) X(Floor, "floor", 1) X(Ceil, "ceil", 1) \
  X(Rint, "rint", 1) X(Sin, "sin", 1) X(Cos, "cos", 1) X(Tan, "tan", 1) \
  X(Asin, "asin", 1) X(Acos, "acos", 1) X(Atan, "atan", 1) X(Sinh, "sinh", 1) \
  X(Cosh, "cosh", 1) X(Tanh, "tanh", 1) X(Asinh, "asinh", 1) X(Acosh, "acosh", 1) \
  X(Atanh, "atanh", 1)
// clang-format on

#define MPK_ENUMERATOR(name, spelling, operands) name,
enum class Op { MPK_FORMULA_OPS(MPK_ENUMERATOR) Cast, Constant, Index, Load, Reduce };
#undef MPK_ENUMERATOR

struct OpTraits {
  Op op;
  std::string_view spelling;
  size_t operands;
};

#define MPK_TRAITS(name, spelling, operands) {Op::name, spelling, operands},
inline constexpr OpTraits kOps[] = {MPK_FORMULA_OPS(MPK_TRAITS)};
#undef MPK_TRAITS

constexpr bool isFunction(Op op) { return op >= Op::Exp && op < Op::Cast; }
constexpr bool isComparison(Op op) { return op >= Op::Eq && op <= Op::Le; }

constexpr int64_t kMaxRank = 16;
/// The tensors that one task's formula can read.
constexpr unsigned kMaxInputs = 9;
/// Of a tensor's elements, and of a reduction's terms, so that indices fit 32 bits.
constexpr int64_t kMaxVolume = INT32_MAX - (1 << 16);

/// Both ends belong to it.
struct Interval {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;

  bool isWithin(Interval outer) const { return outer.low <= low && high <= outer.high; }
};

class Pool;
struct Node;

/// A node of a Pool. Equal formulas are the same node.
class Expr {
public:
  Expr() = default;
  explicit Expr(const Node *node) : node(node) {}

  const Node *operator->() const { return node; }
  explicit operator bool() const { return node != nullptr; }
  bool operator==(const Expr &) const = default;
  Expr operator[](size_t operand) const;

  bool is(Op op) const;
  bool isConstant(double value) const;
  bool dependsOn(Expr index) const;

private:
  const Node *node = nullptr;
};

using Exprs = std::vector<Expr>;

struct Node {
  Op op = Op::Constant;
  ElementType type = ElementType::I64;
  /// A load's indices; a reduction's index and its term.
  Exprs operands = {};
  /// A constant's.
  Scalar value = {};
  /// The tensor of a load. For an index, the axis of the result, or from kMaxRank a number of its
  /// own.
  int64_t number = 0;
  /// An index's.
  int64_t extent = 0;
  /// A reduction's: Add, Mul, Min or Max.
  Op combiner = Op::Add;

  // The pool derives the rest.
  Pool *pool = nullptr;
  /// The values that an integer can take. Nothing is known of u64 and reals.
  Interval range = {};
  /// The indices that no reduction in it binds.
  Exprs freeIndices = {};
  bool loads = false;
  /// How deeply quotients and remainders are nested in it, outside loads.
  int divisions = 0;
  /// It ignores which tensors are loaded, so that equal layers order their terms alike.
  uint64_t hash = 0;
  uint32_t serial = 0;
};

struct ExprHash {
  size_t operator()(Expr expr) const { return expr->serial; }
};

template <typename T>
using ExprMap = std::unordered_map<Expr, T, ExprHash>;

/// Owns nodes. What it makes is simplified, and it throws BadInput for operands of a wrong type.
class Pool {
public:
  Pool() = default;
  Pool(const Pool &) = delete;
  Pool &operator=(const Pool &) = delete;

  Expr constant(ElementType type, Scalar value);
  Expr integer(int64_t value) { return constant(ElementType::I64, {value}); }
  Expr number(ElementType type, double value);
  /// An index with one value is the constant 0.
  Expr axis(int64_t number, int64_t extent);
  Exprs axes(const Shape &shape);
  Expr freshIndex(int64_t extent) { return axis(nextIndex++, extent); }
  /// Clamps each index that might leave the tensor, so no formula can read outside one.
  Expr load(int64_t tensor, ElementType type, const Shape &shape, Exprs indices);

  /// The node as it is, without simplifying.
  Expr intern(Node node);

private:
  std::deque<Node> nodes;
  std::unordered_multimap<uint64_t, const Node *> byContents;
  int64_t nextIndex = kMaxRank;
};

/// A constant operand takes the type of the other.
Expr apply(Op op, Exprs operands);
Expr cast(ElementType type, Expr value);
/// `index` is one from freshIndex.
Expr reduce(Op combiner, Expr index, Expr term);
Expr identityOf(Op combiner, Pool &pool, ElementType type);
/// The same node over other operands.
Expr rebuild(Expr original, Exprs operands);

inline Expr Expr::operator[](size_t operand) const { return node->operands[operand]; }
inline bool Expr::is(Op op) const { return node->op == op; }

} // namespace mpk::formula

#endif
