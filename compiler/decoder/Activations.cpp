#include "compiler/decoder/Activations.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

namespace mpk::decoder {
namespace {

using namespace formula;

/// The coefficients that are not 0, by their power.
using Polynomial = std::map<int, double>;

const Polynomial kOne = {{0, 1}};
const Polynomial kArgument = {{1, 1}};

constexpr int kHighestPower = 8;
/// A few roundings to float32.
constexpr double kRounding = 0x1p-21;

Polynomial plus(Polynomial a, const Polynomial &b, double factor = 1) {
  for (auto [power, coefficient] : b)
    a[power] += factor * coefficient;
  std::erase_if(a, [](auto term) { return term.second == 0; });
  return a;
}

Polynomial scaled(const Polynomial &a, double factor) { return plus({}, a, factor); }

Polynomial times(const Polynomial &a, const Polynomial &b) {
  Polynomial product;
  for (auto [i, x] : a)
    for (auto [j, y] : b)
      product = plus(product, {{i + j, x * y}});
  return product;
}

bool isMonomial(const Polynomial &a, int power) { return a.size() == 1 && a.contains(power); }

bool isClose(const Polynomial &a, const Polynomial &b) {
  return std::ranges::equal(a, b, [](auto x, auto y) {
    return x.first == y.first && std::abs(x.second / y.second - 1) <= kRounding;
  });
}

/// A step is 1 for a positive argument and 0 for a negative one, and either at 0.
enum class Gate { None, Exp, Sigmoid, Step };

struct Form {
  Polynomial plain = {};
  Polynomial gated = {};
  Gate gate = Gate::None;
  Polynomial argument = {};

  /// Of a sigmoid or a step, so that its argument rises.
  static Form rising(Polynomial plain, Polynomial gated, Gate gate, Polynomial argument) {
    if (!argument.empty() && argument.rbegin()->second < 0)
      return {plus(plain, gated), scaled(gated, -1), gate, scaled(argument, -1)};
    return {std::move(plain), std::move(gated), gate, std::move(argument)};
  }

  bool isPlain() const { return gate == Gate::None; }
  Form timesPlain(const Polynomial &factor) const {
    return {times(plain, factor), times(gated, factor), gate, argument};
  }
};

using MaybeForm = std::optional<Form>;

MaybeForm sumOf(const Form &a, const Form &b, double sign) {
  // Two steps may differ at 0, and two exponentials may overflow where their sum would not.
  if (!a.isPlain() && !b.isPlain())
    return std::nullopt;
  const Form &either = a.isPlain() ? b : a;
  return Form{plus(a.plain, b.plain, sign), plus(a.gated, b.gated, sign), either.gate,
              either.argument};
}

MaybeForm quotientOf(const Form &a, const Form &b) {
  if (!isMonomial(b.plain, 0))
    return std::nullopt;
  Form share = a.timesPlain({{0, 1 / b.plain.at(0)}});
  if (b.isPlain())
    return share;
  if (!a.isPlain() || b.gate != Gate::Exp || b.gated != b.plain)
    return std::nullopt;
  return Form::rising({}, share.plain, Gate::Sigmoid, scaled(b.argument, -1));
}

/// `above` where `margin` is positive, and else `below`. It may change only at 0.
MaybeForm stepOf(const Polynomial &margin, const Polynomial &above, const Polynomial &below) {
  if (!isMonomial(margin, 1))
    return std::nullopt;
  return Form::rising(below, plus(above, below, -1), Gate::Step,
                      {{1, std::copysign(1, margin.at(1))}});
}

class FormFinder {
public:
  explicit FormFinder(Expr argument) { forms[argument] = Form{kArgument}; }

  MaybeForm formOf(Expr value) {
    if (auto found = forms.find(value); found != forms.end())
      return found->second;
    MaybeForm form = find(value);
    auto isTooHigh = [](const Polynomial &a) { return a.upper_bound(kHighestPower) != a.end(); };
    if (form && (isTooHigh(form->plain) || isTooHigh(form->gated)))
      form.reset();
    return forms[value] = form;
  }

private:
  MaybeForm find(Expr value) {
    // A truth is 0 or 1.
    if (value->type == ElementType::Bool ? value.is(Op::Cast)
                                         : !isReal(value->type) || isHalf(value->type))
      return std::nullopt;
    if (value.is(Op::Constant))
      return Form{scaled(kOne, convert(value->value, value->type, ElementType::F64).real())};
    std::vector<Form> operands;
    for (Expr operand : value->operands)
      if (MaybeForm form = formOf(operand))
        operands.push_back(*form);
    if (operands.empty() || operands.size() != value->operands.size())
      return std::nullopt;
    return combine(value, operands);
  }

  static MaybeForm combine(Expr value, const std::vector<Form> &operands) {
    const Form &a = operands.front(), &b = operands.back();
    switch (value->op) {
    case Op::Cast:
      return a;
    case Op::Neg:
      return a.timesPlain({{0, -1}});
    case Op::Add:
      return sumOf(a, b, 1);
    case Op::Sub:
      return sumOf(a, b, -1);
    case Op::Xor:
      return value[1].isConstant(1) ? sumOf(b, a, -1) : std::nullopt;
    case Op::Mul:
      if (a.isPlain())
        return b.timesPlain(a.plain);
      return b.isPlain() ? MaybeForm(a.timesPlain(b.plain)) : std::nullopt;
    case Op::Div:
      return quotientOf(a, b);
    case Op::Select:
      if (!operands[1].isPlain() || !b.isPlain())
        return std::nullopt;
      return sumOf(b, a.timesPlain(plus(operands[1].plain, b.plain, -1)), 1);
    default:
      return a.isPlain() && b.isPlain() ? gateOf(value->op, a.plain, b.plain) : std::nullopt;
    }
  }

  static MaybeForm gateOf(Op op, const Polynomial &a, const Polynomial &b) {
    switch (op) {
    case Op::Exp:
      return Form{{}, kOne, Gate::Exp, a};
    case Op::Tanh:
      return Form::rising({{0, -1}}, {{0, 2}}, Gate::Sigmoid, scaled(a, 2));
    case Op::Abs:
      return stepOf(a, a, scaled(a, -1));
    case Op::Max:
      return stepOf(plus(a, b, -1), a, b);
    case Op::Min:
      return stepOf(plus(a, b, -1), b, a);
    case Op::Lt:
    case Op::Le:
      return stepOf(plus(b, a, -1), kOne, {});
    default:
      return std::nullopt;
    }
  }

  ExprMap<MaybeForm> forms;
};

} // namespace

std::optional<graph::Activation> matchActivation(Expr value, Expr argument) {
  MaybeForm form = FormFinder(argument).formOf(value);
  if (!form || !form->plain.empty() || !isClose(form->gated, kArgument))
    return std::nullopt;
  if (form->gate == Gate::Step)
    return graph::Activation::Relu;
  if (form->gate != Gate::Sigmoid)
    return std::nullopt;
  if (isClose(form->argument, kArgument))
    return graph::Activation::Silu;
  if (isClose(form->argument, scaled({{1, 1}, {3, 0.044715}}, std::sqrt(8 / std::numbers::pi))))
    return graph::Activation::GeluTanh;
  return std::nullopt;
}

std::optional<double> addendOfMean(Expr value, Expr sum, int64_t count) {
  MaybeForm form = FormFinder(sum).formOf(value);
  if (!form || !form->isPlain())
    return std::nullopt;
  double addend = form->plain[0];
  form->plain.erase(0);
  return isClose(form->plain, {{1, 1 / double(count)}}) ? std::optional(addend) : std::nullopt;
}

} // namespace mpk::decoder
