#include "compiler/decoder/RowPatterns.h"

#include "compiler/decoder/Activations.h"

#include <algorithm>
#include <cmath>

namespace mpk::decoder {
namespace {

using namespace formula;

struct Factor {
  Expr value;
  bool divides;

  bool operator==(const Factor &) const = default;
};

void addFactors(Expr value, bool divides, std::vector<Factor> &factors) {
  // A power by squaring has exponentially many.
  constexpr size_t kMostFactors = 32;
  if ((!value.is(Op::Mul) && !value.is(Op::Div)) || !isReal(value->type) ||
      factors.size() > kMostFactors)
    return factors.push_back({value, divides});
  addFactors(value[0], divides, factors);
  addFactors(value[1], divides != value.is(Op::Div), factors);
}

bool takeFactor(std::vector<Factor> &factors, Factor wanted) {
  auto found = std::ranges::find(factors, wanted);
  return found != factors.end() && (factors.erase(found), true);
}

/// `value` over the place within a group of columns, as a vector's axis. Null if it depends on
/// more.
Expr withinGroup(Probe &probe, Expr value, int64_t width, int64_t group) {
  Expr outer = probe.pool().freshIndex(width / group);
  Expr result =
      substitute(value, {{probe.column(width), outer * group + probe.pool().axis(0, group)}});
  return result.dependsOn(outer) ? Expr() : result;
}

} // namespace

std::optional<EmbeddingMatch> matchEmbedding(Probe &probe, Expr value, int64_t width) {
  Exprs loads = probe.dataLoadsOf(value);
  Exprs checked = nodesOf(value, Op::Checked);
  if (checked.size() != 1 || std::ranges::any_of(loads, [&](Expr load) {
        return probe.tensorOf(load).source != Tensor::Source::Weight;
      }))
    return std::nullopt;
  Expr token = checked[0][0].is(Op::Cast) ? checked[0][0][0] : checked[0][0];
  int64_t rows = checked[0][1]->value.integer;
  Expr table = substitute(value, {{checked[0], probe.pool().axis(0, rows)},
                                  {probe.column(width), probe.pool().axis(1, width)}});
  // Arithmetic on a plain table is left to the rows, so that a tied head can share it.
  bool isWorthDeriving = loads.size() > 1 || (value.is(Op::Cast) ? value[0] : value).is(Op::Load);
  if (!probe.isTokens(token) || token[1] != probe.row || !probe.isFixed(table) || !isWorthDeriving)
    return std::nullopt;
  return EmbeddingMatch{table, rows};
}

std::optional<LinearMatch> matchLinear(Probe &probe, Expr value, int64_t width) {
  Pool &pool = probe.pool();
  Expr column = probe.column(width);
  Expr bias;
  for (int side : {0, 1})
    if (!bias && value.is(Op::Add) && probe.isFixed(value[side])) {
      bias = substitute(value[side], {{column, pool.axis(0, width)}});
      value = value[1 - side];
    }
  const Tensor *sum = probe.reductionOf(value, Op::Add);
  if (!sum || probe.lengths.varies(sum->formula[0]->extent))
    return std::nullopt;
  int64_t depth = sum->formula[0]->extent;
  Expr k = probe.indexFor("depth", depth);
  Expr term = probe.termOf(value, k);
  for (int side : {0, 1}) {
    if (!term.is(Op::Mul) || probe.isData(term[side]) || term[1 - side].dependsOn(column))
      continue;
    Expr weight = probe.flat(
        substitute(term[side], {{column, pool.axis(0, width)}, {k, pool.axis(1, depth)}}));
    if (probe.isFixed(weight))
      return LinearMatch{probe.flat(substitute(term[1 - side], {{k, probe.column(depth)}})), depth,
                         weight, bias};
  }
  return std::nullopt;
}

std::optional<int64_t> matchRows(Probe &probe, Expr weight, uint32_t matrix, int64_t rows,
                                 int64_t depth) {
  TensorGraph &tensors = probe.builder.tensors;
  Shape shape = tensors[matrix].shape;
  // Projections that share a matrix are queries, then keys and values of one size; or equal parts.
  for (int64_t first : {int64_t(0), shape[0] - rows, shape[0] - 2 * rows})
    if (shape[1] == depth && first >= 0 && first + rows <= shape[0] &&
        weight == probe.flat(tensors.load(
                      matrix, {probe.pool().axis(0, rows) + first, probe.pool().axis(1, depth)})))
      return first;
  return std::nullopt;
}

std::optional<NormMatch> matchRmsNorm(Probe &probe, Expr value, int64_t width) {
  std::vector<Factor> factors;
  addFactors(value, false, factors);
  auto root = std::ranges::find_if(factors, [&](Factor factor) {
    return probe.isData(factor.value) &&
           (factor.divides ? factor.value.is(Op::Sqrt)
                           : factor.value.is(Op::Pow) && factor.value[1].isConstant(-0.5));
  });
  if (root == factors.end())
    return std::nullopt;
  Expr radicand = root->value[0];
  factors.erase(root);
  Exprs loads = probe.dataLoadsOf(radicand);
  const Tensor *sum = loads.size() == 1 ? probe.reductionOf(loads[0], Op::Add) : nullptr;
  int64_t group = sum ? sum->formula[0]->extent : 0;
  if (!sum || width % group != 0)
    return std::nullopt;

  std::optional<double> added = addendOfMean(radicand, loads[0], group);
  auto epsilon = static_cast<float>(added.value_or(0));
  Expr inner = probe.pool().freshIndex(group);
  Expr ofGroup = substitute(
      loads[0], {{probe.column(width), probe.pool().freshIndex(width / group) * group + inner}});
  Expr square = probe.flat(probe.termOf(loads[0], probe.column(width) % group));
  if (!(epsilon > 0) || ofGroup.dependsOn(inner) || !square.is(Op::Mul) || square[0] != square[1])
    return std::nullopt;

  // A layer norm ends in an RMS norm, but is one task only if it stays whole.
  if (square[0].is(Op::Sub) && !square[0][1].dependsOn(probe.column(width)) &&
      probe.isData(square[0][1]))
    return std::nullopt;

  std::vector<Factor> ofInput;
  addFactors(square[0], false, ofInput);
  if (!std::ranges::all_of(ofInput, [&](Factor factor) { return takeFactor(factors, factor); }))
    return std::nullopt;
  Expr weight = like(value, 1);
  for (auto [factor, divides] : factors)
    weight = divides ? weight / factor : weight * factor;
  weight = probe.isFixed(weight) ? withinGroup(probe, weight, width, group) : Expr();
  return weight ? std::optional(NormMatch{square[0], group, weight, epsilon}) : std::nullopt;
}

Expr soleArgumentOf(Probe &probe, Expr value) {
  Exprs loads = probe.dataLoadsOf(value);
  if (loads.size() != 1)
    return {};
  Exprs candidates = nodesOf(value, Op::Add);
  std::erase_if(candidates, [&](Expr sum) { return sum[0] != loads[0] && sum[1] != loads[0]; });
  candidates.insert(candidates.begin(), loads[0]);
  for (Expr argument : candidates)
    if (argument != value && substitute(value, {{argument, like(argument, 1)}}).is(Op::Constant))
      return argument;
  return {};
}

double takeScale(Expr &value) {
  double scale = 1;
  while (value.is(Op::Mul) || value.is(Op::Div)) {
    int side = value.is(Op::Mul) && value[0].is(Op::Constant) ? 0 : 1;
    if (!value[side].is(Op::Constant) || !isReal(value->type))
      break;
    scale *= value.is(Op::Mul) ? value[side]->value.real() : 1 / value[side]->value.real();
    value = value[1 - side];
  }
  return scale;
}

} // namespace mpk::decoder
