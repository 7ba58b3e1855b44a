#include "compiler/decoder/RotaryPattern.h"

#include "compiler/decoder/RowPatterns.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace mpk::decoder {
namespace {

using namespace formula;
using Function = std::function<double(std::initializer_list<int64_t>)>;

/// Data, and the function of the position that multiplies it.
using Terms = std::vector<std::pair<Expr, Expr>>;

void addTerms(Probe &probe, Expr value, Expr factor, Terms &terms) {
  bool isRotated = probe.isPositional(factor);
  if (value.is(Op::Neg))
    return addTerms(probe, value[0], -factor, terms);
  if (!isRotated && terms.size() < 2 && (value.is(Op::Add) || value.is(Op::Sub))) {
    addTerms(probe, value[0], factor, terms);
    return addTerms(probe, value[1], value.is(Op::Add) ? factor : -factor, terms);
  }
  for (int side : {0, 1})
    if (value.is(Op::Mul) && !probe.isData(value[side]) &&
        (probe.isPositional(value[side]) || value[side].isConstant(-1)))
      return addTerms(probe, value[1 - side], factor * value[side], terms);
  terms.emplace_back(value, factor);
}

/// As the kernel's table has it.
double angleOf(int64_t position, float speed) { return static_cast<float>(position) * speed; }

double wrapped(double angle) { return std::remainder(angle, 2 * std::numbers::pi); }

std::vector<int64_t> sampledRows(int64_t rows) {
  std::vector<int64_t> sample = {0, rows - 1};
  for (int64_t row = 1; row < rows - 1; row += row / 2 + 1)
    sample.push_back(row);
  std::ranges::sort(sample);
  return sample;
}

/// A guess, which each later position makes more exact.
float fitSpeed(int64_t positions, const std::function<double(int64_t)> &angleAt) {
  double speed = positions == 1 ? 0 : wrapped(angleAt(1) - angleAt(0));
  std::vector<int64_t> rows = sampledRows(positions);
  for (int64_t row : rows)
    if (row > 0)
      speed += wrapped(angleAt(row) - double(row) * speed) / double(row);
  auto errorOf = [&](float candidate) {
    double total = 0;
    for (int64_t row : rows)
      total += std::abs(wrapped(angleAt(row) - angleOf(row, candidate)));
    return total;
  };
  auto nearest = static_cast<float>(speed);
  return std::ranges::min(
      {nearest, std::nextafter(nearest, 0.0F), std::nextafter(nearest, HUGE_VALF)}, {}, errorOf);
}

/// Of the tables that it reads.
double precisionOf(Expr factor) {
  double precision = 1e-6;
  for (Expr load : nodesOf(factor, Op::Load))
    if (isHalf(load->type) &&
        std::ranges::any_of(load->operands, [](Expr index) { return !index.is(Op::Constant); }))
      precision = load->type == ElementType::F16 ? 0x1p-10 : 0x1p-7;
  return precision;
}

/// What `factor` is a constant multiple of, and the constant.
std::pair<Expr, double> unscaled(Expr factor) {
  double scale = takeScale(factor);
  for (; factor.is(Op::Neg); scale *= -takeScale(factor))
    factor = factor[0];
  return {factor, scale};
}

/// The speed, if these are the cosine and the sine of the position times it, as rotary has them.
Expr speedInWaves(const std::array<Expr, 4> &rotation, Expr position) {
  auto [cosine, scale] = unscaled(rotation[0]);
  if (!cosine.is(Op::Cos) || !cosine[0].is(Op::Mul) || !(scale > 0))
    return {};
  Expr angle = cosine[0];
  Expr sine = call(Op::Sin, angle);
  if (unscaled(rotation[1]) != std::pair(sine, -scale) ||
      unscaled(rotation[2]) != std::pair(sine, scale) ||
      unscaled(rotation[3]) != std::pair(cosine, scale))
    return {};
  for (int side : {0, 1})
    if (angle[side] == cast(angle->type, position) && !angle[1 - side].dependsOn(position))
      return angle[1 - side];
  return {};
}

} // namespace

std::optional<std::pair<Speeds, double>> RotaryMatcher::speedsOf(Rotation rotation, Expr pair,
                                                                 int64_t pairs) {
  using enum ElementType;
  int64_t positions = probe.lengths.limit;
  Expr real = cast(F32, probe.position);
  for (Expr &factor : rotation) {
    factor = probe.byPosition(factor);
    if (!factor)
      return std::nullopt;
    // A half holds the first positions exactly. Those of bf16 are too few to end a context with.
    for (auto [half, held] : {std::pair(F16, 2049), std::pair(BF16, 257)}) {
      Expr exact = substitute(factor, {{cast(F32, cast(half, probe.position)), real},
                                       {cast(F32, cast(half, real)), real}});
      if (exact != factor && (positions <= held || (half == F16 && mayShortenContext))) {
        factor = exact;
        positions = std::min<int64_t>(positions, held);
      }
    }
  }
  auto found = speedsWithin(positions, rotation, pair, pairs);
  if (found)
    probe.lengths.shorten(positions);
  return found;
}

std::optional<std::pair<Speeds, double>>
RotaryMatcher::speedsWithin(int64_t positions, const Rotation &rotation, Expr pair, int64_t pairs) {
  std::vector<Function> factors;
  for (Expr factor : rotation)
    factors.push_back(probe.functionOf(factor, {probe.position, pair}));
  double precision = precisionOf(rotation[0]);
  double scale = std::hypot(factors[0]({0, 0}), factors[2]({0, 0}));
  scale = std::abs(scale - 1) < 2 * precision ? 1 : scale;
  Speeds speeds;
  if (Expr speed = speedInWaves(rotation, probe.position)) {
    Function speedOf = probe.functionOf(speed, {pair});
    for (int64_t j = 0; j < pairs; ++j)
      speeds.push_back(static_cast<float>(speedOf({j})));
    return {{speeds, scale}};
  }

  auto fits = [&](const Speeds &candidate) {
    for (int64_t position = 0; position < positions; ++position)
      for (int64_t j = 0; j < pairs; ++j) {
        double angle = angleOf(position, candidate[j]);
        double cosine = std::cos(angle), sine = std::sin(angle);
        double expected[] = {cosine, -sine, sine, cosine};
        // A table may have been made from angles that were not rounded to float32.
        for (size_t n = 0; n < factors.size(); ++n)
          if (!(std::abs(factors[n]({position, j}) / scale - expected[n]) <=
                2 * precision + std::abs(angle) * 0x1p-22))
            return false;
      }
    return true;
  };
  for (const Speeds &earlier : known)
    if (std::ssize(earlier) == pairs && fits(earlier))
      return {{earlier, scale}};
  for (int64_t j = 0; j < pairs; ++j)
    speeds.push_back(fitSpeed(tableRows, [&](int64_t position) {
      return std::atan2(factors[2]({position, j}), factors[0]({position, j}));
    }));
  if (!fits(speeds))
    return std::nullopt;
  return {{known.emplace_back(speeds), scale}};
}

bool RotaryMatcher::mayHaveJudgedTooMuch() const {
  return probe.lengths.limit < tableRows &&
         std::ranges::any_of(seen, [](const auto &entry) { return !entry.second; });
}

std::optional<RotaryMatch> RotaryMatcher::match(Expr value, int64_t width, int64_t headSize) {
  int64_t pairs = headSize / 2;
  Expr column = probe.column(width);
  Expr head = probe.indexFor("head", width / headSize);
  Expr pair = probe.indexFor("pair", pairs);
  auto halfOf = [&](Expr whole, int64_t half) {
    return substitute(whole, {{column, head * headSize + pair + half * pairs}});
  };
  Terms first, second;
  addTerms(probe, halfOf(value, 0), like(value, 1), first);
  addTerms(probe, halfOf(value, 1), like(value, 1), second);
  if (first.size() != 2 || second.size() != 2)
    return std::nullopt;

  for (int low : {0, 1}) {
    // The input is the first element's formula, continued over the whole head.
    Expr input =
        substitute(first[low].first, {{head, column / headSize}, {pair, column % headSize}});
    int again = second[0].first == first[low].first ? 0 : 1;
    Rotation rotation = {first[low].second, first[1 - low].second, second[again].second,
                         second[1 - again].second};
    if (halfOf(input, 0) != second[again].first || halfOf(input, 0) != first[low].first ||
        halfOf(input, 1) != first[1 - low].first || halfOf(input, 1) != second[1 - again].first ||
        std::ranges::any_of(rotation, [&](Expr factor) { return factor.dependsOn(head); }))
      continue;
    auto found = std::ranges::find(seen, rotation, [](const auto &entry) { return entry.first; });
    if (found == seen.end())
      found = seen.insert(seen.end(), {rotation, speedsOf(rotation, pair, pairs)});
    if (found->second)
      return RotaryMatch{input, found->second->first, found->second->second};
  }
  return std::nullopt;
}

} // namespace mpk::decoder
