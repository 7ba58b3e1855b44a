#include "compiler/onnx/Symbolic.h"

#include "compiler/onnx/Builder.h"
#include "runtime/formula/Linear.h"

namespace mpk::onnx {

using namespace formula;

namespace {

/// Of pointwise operators and views in a row, as along a residual stream.
constexpr int kLongestChain = 2000;

} // namespace

Expr Symbolic::flat(Expr value) {
  if (++depth > kLongestChain)
    throw BadInput("it has a chain of over {} pointwise operators", kLongestChain);
  // Settling first leaves out the side of a concatenation that is never read.
  Expr result = replaceLoads(
      builder.prover.settle(value),
      [&](Expr load) {
        const Tensor &tensor = builder.tensors[load->number];
        if (!tensor.formula || tensor.reduces())
          return load;
        Expr inlined = flat(substituteAxes(tensor.formula, load->operands));
        origins.try_emplace(inlined, load->number);
        return inlined;
      },
      flattened);
  --depth;
  return builder.prover.settle(result);
}

std::optional<uint32_t> Symbolic::originOf(Expr value) const {
  if (auto origin = origins.find(value); origin != origins.end())
    return origin->second;
  return value.is(Op::Load) ? std::optional<uint32_t>(value->number) : std::nullopt;
}

void Symbolic::splitCalls(Expr choice) const {
  using enum Calls::Count;
  const Lengths &lengths = builder.lengths;
  Calls calls = lengths.calls;
  if (calls.past == Any && choice.dependsOn(lengths.past))
    throw SplitCalls{{Least, calls.rows}, {More, calls.rows}};
  if (calls.rows == Any && choice.dependsOn(lengths.rows - 1))
    throw SplitCalls{{calls.past, Least}, {calls.past, More}};
}

Expr Symbolic::choose(Expr size, bool endsTable) {
  Prover &prover = builder.prover;
  while (builder.lengths.concern(size)) {
    size = prover.settle(size);
    Expr choice = Prover::firstChoiceIn(size);
    if (!choice)
      break;
    // For each result, the positions within which it is the right one.
    auto reachOf = [&](Expr result) {
      return prover.reachOf(!isComparison(choice->op) ? equals(choice, result)
                            : result.isConstant(1)    ? choice
                                                      : negation(choice));
    };
    Exprs results =
        isComparison(choice->op) ? Exprs{like(choice, 1), like(choice, 0)} : choice->operands;
    int64_t first = reachOf(results[0]), second = reachOf(results[1]);
    int64_t reach = std::max(first, second);
    if (reach <= 1 && reach < builder.lengths.limit)
      splitCalls(choice);
    if (endsTable)
      builder.lengths.shorten(reach);
    else
      assumptions.push_back({builder.name, reach});
    size = substitute(size, {{choice, results[first < second]}});
  }
  return size;
}

/// Null unless it is at one of the ends.
Expr Symbolic::extremeOf(Op combiner, Expr index, Expr term) {
  auto at = [&](Expr place) { return builder.prover.settle(substitute(term, {{index, place}})); };
  Expr first = at(like(index, 0));
  if (!term.dependsOn(index) ||
      (!isReal(term->type) && term->type != ElementType::U64 && first.is(Op::Constant) &&
       first->value.integer == (combiner == Op::Max ? term->range.high : term->range.low)))
    return first;
  Expr integer = Prover::asInteger(term);
  int64_t slope = integer ? Linear(integer).factorOf(index) : 0;
  if (slope == 0 || integer->range.high == INT64_MAX || (integer - index * slope).dependsOn(index))
    return {};
  return (slope > 0) == (combiner == Op::Max) ? at(builder.lengths.formulaOf(index->extent) - 1)
                                              : first;
}

Expr Symbolic::reduce(Op combiner, Expr index, Expr term) {
  constexpr int64_t kMostUnrolled = kMaxRank;
  Lengths &lengths = builder.lengths;
  if (!lengths.varies(index->extent)) {
    if (index.is(Op::Constant) || index->extent > kMostUnrolled || !lengths.affect(term) ||
        builder.isData(term))
      return formula::reduce(combiner, index, term);
    // As the product of a shape is, which must be a formula of the lengths to give another shape.
    Expr total = substitute(term, {{index, like(index, 0)}});
    for (int64_t k = 1; k < index->extent; ++k)
      total = apply(combiner, {total, substitute(term, {{index, like(index, k)}})});
    return total;
  }
  Expr count = lengths.formulaOf(index->extent);
  bool isData = builder.isData(term);
  term = isData ? term : flat(term);
  if (combiner == Op::Add && !term.dependsOn(index))
    return term * cast(term->type, count);
  if (combiner == Op::Mul && term.isConstant(1))
    return term;
  if ((combiner == Op::Min || combiner == Op::Max) && (!isData || !term.dependsOn(index))) {
    if (!choose(below(0, count)).isConstant(1))
      return identityOf(combiner, builder.pool(), term->type);
    if (Expr extreme = extremeOf(combiner, index, term))
      return extreme;
  }
  return formula::reduce(combiner, index, term);
}

void Symbolic::keepInside(Expr index, int64_t extent) {
  if (!builder.lengths.isOpen() || builder.isData(index))
    return;
  index = flat(index);
  if (builder.lengths.concern(index))
    builder.lengths.shorten(builder.prover.reachOf(atMost(-extent, index) & below(index, extent)));
}

} // namespace mpk::onnx
