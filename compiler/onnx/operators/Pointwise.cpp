#include "compiler/onnx/Operators.h"

#include <cmath>
#include <numbers>

namespace mpk::onnx {
namespace {

using namespace formula;
using enum ElementType;

using Unary = std::function<Expr(Call &, Expr)>;
using Binary = std::function<Expr(Expr, Expr)>;

Operator unary(std::string name, const Unary &function, bool needsReals = true) {
  return {std::move(name), [=](Call &call) {
            Value x = needsReals ? call.realInput(0) : call.input(0);
            // An empty tensor's formula is not built, and its attributes must still be taken.
            ElementType type =
                function(call, x.flat(call.integerExpr(0)))->type == Bool ? Bool : x.type;
            call.give(type, x.shape, [&](const Exprs &i) { return function(call, x(i)); });
          }};
}

Operator function(std::string name, Op op) {
  return unary(
      std::move(name), [=](Call &, Expr x) { return formula::call(op, x); }, isFunction(op));
}

Value combine(Call &call, const Value &a, const Value &b, ElementType type,
              const Binary &function) {
  return call.builder.compute(type, broadcast(a.shape, b.shape),
                              [&](const Exprs &i) { return function(a(i), b(i)); });
}

Operator binary(std::string name, const Binary &function, bool compares = false) {
  return {std::move(name), [=](Call &call) {
            Value a = call.input(0);
            call.give(0,
                      combine(call, a, call.inputLike(1, a), compares ? Bool : a.type, function));
          }};
}

Binary plain(Op op, bool swaps = false) {
  return [=](Expr a, Expr b) { return swaps ? apply(op, {b, a}) : apply(op, {a, b}); };
}

Value joinAll(Call &call, Op op) {
  Value total = call.input(0);
  for (size_t n = 1; n < call.inputCount(); ++n)
    total = combine(call, total, call.inputLike(n, total), total.type, plain(op));
  return total;
}

void mean(Call &call) {
  Value total = joinAll(call, Op::Add);
  call.give(total.type, total.shape, [&](const Exprs &i) { return total(i) / call.inputCount(); });
}

void power(Call &call) {
  Value base = call.input(0);
  Value exponent = call.input(1);
  call.give(0, combine(call, base, exponent, base.type, [](Expr a, Expr b) {
              if (isReal(b->type) && !isReal(a->type))
                a = cast(F64, a);
              return apply(Op::Pow, {a, cast(a->type, b)});
            }));
}

void modulo(Call &call) {
  Value a = call.input(0);
  bool takesDivisorsSign = !call.flag("fmod") && !isUnsigned(a.type);
  call.give(0, combine(call, a, call.inputLike(1, a), a.type, [&](Expr x, Expr y) {
              Expr rest = x % y;
              Expr differs =
                  negation(equals(rest, 0)) & apply(Op::Xor, {below(rest, 0), below(y, 0)});
              return takesDivisorsSign ? select(differs, rest + y, rest) : rest;
            }));
}

void shift(Call &call) {
  Op op = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? Op::Shl : Op::Shr;
  Value a = call.input(0);
  call.give(0, combine(call, a, call.inputLike(1, a), a.type, plain(op)));
}

void where(Call &call) {
  Value condition = call.input(0);
  Value a = call.input(1);
  Value b = call.inputLike(2, a);
  call.give(a.type, broadcast(condition.shape, broadcast(a.shape, b.shape)),
            [&](const Exprs &i) { return select(condition(i), a(i), b(i)); });
}

void castTo(Call &call, ElementType type) {
  call.ignore({"saturate", "round_mode"});
  Value x = call.input(0);
  if (x.type == type)
    return call.give(0, x);
  const auto &isRounding = call.builder.isRounding;
  ElementType exact = isHalf(type) && isRounding && isRounding(x) ? F32 : type;
  call.give(type, x.shape, [&](const Exprs &i) { return cast(exact, x(i)); });
}

Expr clip(Call &call, Expr x) {
  for (auto [name, index, op] : {std::tuple("min", 1, Op::Max), std::tuple("max", 2, Op::Min)})
    if (std::optional<double> bound = call.find<double>(name))
      x = formula::binary(op, x, *bound);
    else if (call.has(index))
      x = apply(op, {x, call.scalar(index)});
  return x;
}

void dropout(Call &call) {
  call.ignore({"ratio", "seed"});
  Value x = call.input(0);
  bool trains = call.has(2) && call.constantInteger(2) != 0;
  if (trains && (!call.has(1) || call.constantReals(1) != std::vector{0.0}))
    throw BadInput("training mode draws random numbers, which is not supported");
  if (call.has(1))
    call.input(1);
  call.give(0, x);
  call.give(1, call.builder.compute(call.opset < 10 ? x.type : Bool, x.shape,
                                    [&](const Exprs &) { return call.integerExpr(1); }));
}

Expr isInfinite(Call &call, Expr x) {
  return (equals(x, HUGE_VAL) & int(call.flag("detect_positive", true))) |
         (equals(x, -HUGE_VAL) & int(call.flag("detect_negative", true)));
}

Expr sigmoid(Expr x) { return 1 / (1 + call(Op::Exp, -x)); }
Expr softplus(Expr x) { return greater(x, 0) + call(Op::Log1p, call(Op::Exp, -call(Op::Abs, x))); }
Expr unitClamp(Expr x) { return greater(lesser(x, 1), 0); }

Expr gelu(Expr x, bool approximates) {
  Expr tail = approximates
                  ? call(Op::Tanh, std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * (x * x * x)))
                  : call(Op::Erf, x * (1 / std::numbers::sqrt2));
  return 0.5 * x * (1 + tail);
}

Operator biasedGelu(const char *name, bool approximates) {
  return {std::string(kMicrosoft) + name, [=](Call &call) {
            Value x = call.realInput(0);
            if (call.has(1))
              x = combine(call, x, call.inputLike(1, x), x.type, plain(Op::Add));
            call.give(x.type, x.shape, [&](const Exprs &i) { return gelu(x(i), approximates); });
          }};
}

Expr selu(Call &node, Expr x) {
  Expr negative = node.real("alpha", 1.67326319217681884765625) * call(Op::Expm1, x);
  return node.real("gamma", 1.05070102214813232421875) * select(below(0, x), x, negative);
}

Expr celu(Call &node, Expr x) {
  double alpha = node.real("alpha", 1);
  return greater(x, 0) + lesser(alpha * call(Op::Expm1, x / alpha), 0);
}

Expr shrink(Call &call, Expr x) {
  double bias = call.real("bias", 0);
  double bound = call.real("lambd", 0.5);
  return select(below(x, -bound), x + bias, select(below(bound, x), x - bias, 0));
}

/// A scale or a zero point for each tensor, each index of an axis, or each block along it.
std::function<Expr(const Value &, const Exprs &)> quantisationParameters(Call &call,
                                                                         const Value &x) {
  int64_t given = call.integer("axis", 1);
  int64_t block = call.integer("block_size", 0);
  Value scale = call.realInput(1);
  if (call.has(2) && call.input(2).volume() != scale.volume())
    throw BadInput("expected a zero point for each scale");
  if (scale.volume() == 1)
    return [zero = call.integerExpr(0)](const Value &value, const Exprs &) {
      return value.flat(zero);
    };
  size_t axis = axisOf(given, x.rank());
  expectShape("scales", scale,
              block > 0 ? with(x.shape, axis, (x.shape[axis] - 1) / block + 1)
                        : Shape{x.shape[axis]});
  return [=](const Value &value, const Exprs &i) {
    return block > 0 ? value(with(i, axis, i[axis] / block)) : value.flat(i[axis]);
  };
}

void dequantise(Call &call) {
  Value x = call.input(0);
  auto at = quantisationParameters(call, x);
  Value scale = call.input(1);
  int64_t code = call.integer("output_dtype", 0);
  call.give(code ? call.elementType(code) : scale.type, x.shape, [&](const Exprs &i) {
    Expr step = at(scale, i);
    Expr zero = call.has(2) ? cast(step->type, at(call.inputLike(2, x), i)) : like(step, 0);
    return (cast(step->type, x(i)) - zero) * step;
  });
}

void quantise(Call &call) {
  call.ignore({"saturate", "precision"});
  Value x = call.input(0);
  auto at = quantisationParameters(call, x);
  int64_t code = call.integer("output_dtype", 0);
  ElementType type = call.has(2) ? call.input(2).type : code ? call.elementType(code) : U8;
  if (isReal(type))
    throw BadInput("expected a result of integers, found {}", toString(type));
  call.give(type, x.shape, [&](const Exprs &i) {
    Expr level = formula::call(Op::Rint, cast(F32, x(i)) / cast(F32, at(call.input(1), i)));
    if (call.has(2))
      level = level + cast(F32, at(call.input(2), i));
    auto bound = [&](Op op) { return cast(F32, identityOf(op, call.builder.pool(), type)); };
    return lesser(greater(level, bound(Op::Max)), bound(Op::Min));
  });
}

} // namespace

Operators pointwiseOperators() {
  using enum Op;
  std::string microsoft(kMicrosoft);
  return {
      function("Abs", Abs),
      function("Acos", Acos),
      function("Acosh", Acosh),
      function("Asin", Asin),
      function("Asinh", Asinh),
      function("Atan", Atan),
      function("Atanh", Atanh),
      function("Ceil", Ceil),
      function("Cos", Cos),
      function("Cosh", Cosh),
      function("Erf", Erf),
      function("Exp", Exp),
      function("Floor", Floor),
      function("Log", Log),
      function("Neg", Neg),
      function("Round", Rint),
      function("Sin", Sin),
      function("Sinh", Sinh),
      function("Sqrt", Sqrt),
      function("Tan", Tan),
      function("Tanh", Tanh),
      binary("Add", plain(Add)),
      binary("Sub", plain(Sub)),
      binary("Mul", plain(Mul)),
      binary("Div", plain(Div)),
      binary("And", plain(And)),
      binary("Or", plain(Or)),
      binary("Xor", plain(Xor)),
      binary("BitwiseAnd", plain(And)),
      binary("BitwiseOr", plain(Or)),
      binary("BitwiseXor", plain(Xor)),
      binary("Equal", plain(Eq), true),
      binary("Less", plain(Lt), true),
      binary("LessOrEqual", plain(Le), true),
      binary("Greater", plain(Lt, true), true),
      binary("GreaterOrEqual", plain(Le, true), true),
      {"PRelu",
       binary("", [](Expr x, Expr slope) { return select(below(x, 0), x * slope, x); }).expand, 7},
      {"Sum", [](Call &node) { node.give(0, joinAll(node, Add)); }},
      {"Min", [](Call &node) { node.give(0, joinAll(node, Min)); }},
      {"Max", [](Call &node) { node.give(0, joinAll(node, Max)); }},
      {"Mean", mean},
      {"Pow", power},
      {"Mod", modulo},
      {"BitShift", shift},
      {"Where", where},
      {"Cast", [](Call &node) { castTo(node, node.elementType(node.integer("to"))); }},
      {"CastLike", [](Call &node) { castTo(node, node.input(1).type); }},
      {"Dropout", dropout, 7},
      {"DequantizeLinear", dequantise},
      {"QuantizeLinear", quantise},
      unary("Clip", clip, false),
      unary("Shrink", shrink, false),
      unary("IsInf", isInfinite),
      unary("Selu", selu),
      unary("Celu", celu),
      unary(
          "Not", [](Call &, Expr x) { return negation(x); }, false),
      unary(
          "BitwiseNot", [](Call &, Expr x) { return formula::binary(Xor, x, -1); }, false),
      unary("IsNaN", [](Call &, Expr x) { return negation(equals(x, x)); }),
      unary(
          "Sign", [](Call &, Expr x) { return select(below(0, x), 1, select(below(x, 0), -1, x)); },
          false),
      unary(
          "Relu", [](Call &, Expr x) { return greater(x, 0); }, false),
      unary("Reciprocal", [](Call &, Expr x) { return 1 / x; }),
      unary("Sigmoid", [](Call &, Expr x) { return sigmoid(x); }),
      unary("Softplus", [](Call &, Expr x) { return softplus(x); }),
      unary("Softsign", [](Call &, Expr x) { return x / (1 + call(Abs, x)); }),
      unary("Mish", [](Call &, Expr x) { return x * call(Tanh, softplus(x)); }),
      unary("Swish", [](Call &node, Expr x) { return x * sigmoid(x * node.real("alpha", 1)); }),
      unary("HardSwish", [](Call &, Expr x) { return x * unitClamp(x / 6 + 0.5); }),
      unary("HardSigmoid",
            [](Call &node, Expr x) {
              return unitClamp(x * node.real("alpha", 0.2) + node.real("beta", 0.5));
            }),
      unary(
          "LeakyRelu",
          [](Call &node, Expr x) { return select(below(x, 0), x * node.real("alpha", 0.01), x); }),
      unary("ThresholdedRelu",
            [](Call &node, Expr x) { return select(below(node.real("alpha", 1), x), x, 0); }),
      unary("Elu",
            [](Call &node, Expr x) {
              return select(below(x, 0), node.real("alpha", 1) * call(Expm1, x), x);
            }),
      unary("Gelu",
            [](Call &node, Expr x) {
              return gelu(x, node.choice("approximate", {"none", "tanh"}) == "tanh");
            }),
      unary(microsoft + "QuickGelu",
            [](Call &node, Expr x) { return x * sigmoid(x * node.real("alpha", 1.702)); }),
      biasedGelu("Gelu", false),
      biasedGelu("BiasGelu", false),
      biasedGelu("FastGelu", true)};
}

} // namespace mpk::onnx
