#include "compiler/decoder/CausalMask.h"

#include <algorithm>

namespace mpk::decoder {
namespace {

using namespace formula;

/// The least that exporters add to a score that must not count.
constexpr double kMasked = -9000;

/// Whether it is `dot` times something plus something, as far as it is not masked.
bool isAffine(Probe &probe, Expr value, Expr dot) {
  if (value == dot || !probe.isData(value))
    return true;
  auto isData = [&](Expr operand) { return probe.isData(operand); };
  auto isFloor = [](Expr bound) { return bound.is(Op::Constant) && bound->value.real() < kMasked; };
  bool keepsIt = value.is(Op::Add) || value.is(Op::Sub) || value.is(Op::Mul) || value.is(Op::Neg) ||
                 value.is(Op::Cast) || (value.is(Op::Div) && !isData(value[1])) ||
                 (value.is(Op::Max) && std::ranges::any_of(value->operands, isFloor)) ||
                 value.is(Op::Select);
  return keepsIt && isReal(value->type) && std::ranges::count_if(value->operands, isData) == 1 &&
         isAffine(probe, *std::ranges::find_if(value->operands, isData), dot);
}

/// The first row that cannot see the first position, else the number of rows.
int64_t findWindow(int64_t rows, const std::function<bool(int64_t)> &seesFirst) {
  for (int64_t seeing = 0; rows - seeing > 1 && !seesFirst(rows - 1);) {
    int64_t middle = (seeing + rows) / 2;
    (seesFirst(middle) ? seeing : rows) = middle;
  }
  return rows;
}

/// A whole square would be too much for a long context. This visits its first corner, some whole
/// rows, which have every key and every distance, and the edges of all rows. Where each element is
/// dear, it visits a smaller corner and the edges of some rows.
void forSamples(int64_t past, int64_t rows, bool isDear,
                const std::function<void(int64_t row, int64_t position)> &visit) {
  int64_t corner = std::min<int64_t>(rows, isDear ? 32 : 256);
  for (int64_t row = 0; row < rows; ++row) {
    bool isChosen = row == rows / 3 || row == rows / 2 || row >= rows - 2;
    int64_t own = past + row;
    for (int64_t t = 0; t < (isChosen && !isDear ? past + rows
                             : row < corner      ? past + corner
                                                 : 0);
         ++t)
      visit(row, t);
    if (isChosen || !isDear)
      for (int64_t t : {int64_t(0), own / 2, own, own + 1, past + rows - 1})
        visit(row, std::min(t, past + rows - 1));
  }
}

} // namespace

MaskVerdict judgeMask(Probe &probe, const Scores &scores) {
  constexpr std::string_view kAltered =
      "caps its scores, biases them, or has no one positive scale";
  if (!isAffine(probe, scores.value, scores.dot))
    return {0, kAltered};
  probe.limitByTables(scores.value, probe.row);
  probe.limitByTables(scores.value, scores.position);
  auto with = [&](double product) {
    return substitute(scores.value, {{scores.dot, like(scores.dot, product)}});
  };
  Exprs indices = {scores.column, probe.row, scores.position};
  auto atZero = probe.functionOf(with(0), indices), atOne = probe.functionOf(with(1), indices);
  MaskVerdict verdict{atOne({0, 0, probe.past})};
  if (!(verdict.scale > 0))
    return {0, kAltered};
  if (probe.causalScores.contains(with(1)))
    return verdict;

  int64_t rows =
      findWindow(probe.rows, [&](int64_t row) { return !(atZero({0, row, 0}) < kMasked); });
  if (rows < probe.rows)
    probe.positionLimit = std::min(probe.positionLimit, probe.past + rows);
  bool isDear = std::ranges::any_of(nodesOf(with(1), Op::Load),
                                    [&](Expr load) { return probe.tensorOf(load).reduces(); });
  int64_t width = with(1).dependsOn(scores.column) ? scores.column->extent : 1;
  for (int64_t c = 0; c < width && verdict.fault.empty(); c += scores.headSize)
    forSamples(probe.past, rows, isDear || c != 0, [&](int64_t row, int64_t t) {
      double bias = atZero({c, row, t});
      if (t > probe.past + row) {
        if (!(bias < kMasked))
          verdict.fault = "looks at later positions";
      } else if (bias != 0 || atOne({c, row, t}) != verdict.scale) {
        verdict.fault = bias < kMasked ? "hides earlier positions, and not as a window" : kAltered;
      }
    });
  if (verdict.fault.empty())
    probe.causalScores.insert(with(1));
  return verdict;
}

} // namespace mpk::decoder
