#include "compiler/decoder/RotaryPattern.h"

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
  bool isTurned = factor.dependsOn(probe.row);
  if (value.is(Op::Neg))
    return addTerms(probe, value[0], -factor, terms);
  if (!isTurned && terms.size() < 2 && (value.is(Op::Add) || value.is(Op::Sub))) {
    addTerms(probe, value[0], factor, terms);
    return addTerms(probe, value[1], value.is(Op::Add) ? factor : -factor, terms);
  }
  for (int side : {0, 1})
    if (value.is(Op::Mul) && !probe.isData(value[side]) &&
        (value[side].dependsOn(probe.row) || value[side].isConstant(-1)))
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

/// Each later position tells it more exactly.
float fitSpeed(const Probe &probe, const std::function<double(int64_t)> &angleAt) {
  double speed = wrapped(angleAt(1) - angleAt(0));
  std::vector<int64_t> rows = sampledRows(probe.rows);
  for (int64_t row : rows)
    if (auto position = double(probe.past + row); position > 0)
      speed += wrapped(angleAt(row) - position * speed) / position;
  auto errorOf = [&](float candidate) {
    double total = 0;
    for (int64_t row : rows)
      total += std::abs(wrapped(angleAt(row) - angleOf(probe.past + row, candidate)));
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

} // namespace

std::optional<std::pair<Speeds, double>> RotaryMatcher::speedsOf(const Turn &turn, Expr pair,
                                                                 int64_t pairs) {
  std::vector<Function> factors;
  for (Expr factor : turn) {
    probe.limitByTables(factor, probe.row);
    factors.push_back(probe.functionOf(factor, {pair, probe.row}));
  }
  double precision = precisionOf(turn[0]);
  double scale = std::hypot(factors[0]({0, 0}), factors[2]({0, 0}));
  scale = std::abs(scale - 1) < 2 * precision ? 1 : scale;
  auto fits = [&](const Speeds &speeds) {
    for (int64_t j = 0; j < pairs; ++j)
      for (int64_t row : sampledRows(probe.rows)) {
        double angle = angleOf(probe.past + row, speeds[j]);
        double expected[] = {std::cos(angle), -std::sin(angle), std::sin(angle), std::cos(angle)};
        // A table may have been made from angles that were not rounded to float32.
        for (size_t n = 0; n < factors.size(); ++n)
          if (!(std::abs(factors[n]({j, row}) / scale - expected[n]) <=
                2 * precision + std::abs(angle) * 0x1p-22))
            return false;
      }
    return true;
  };
  for (const Speeds &speeds : known)
    if (std::ssize(speeds) == pairs && fits(speeds))
      return {{speeds, scale}};
  if (!learns)
    return std::nullopt;
  Speeds speeds;
  for (int64_t j = 0; j < pairs; ++j)
    speeds.push_back(fitSpeed(probe, [&](int64_t row) {
      return std::atan2(factors[2]({j, row}), factors[0]({j, row}));
    }));
  if (!fits(speeds))
    return std::nullopt;
  return {{known.emplace_back(speeds), scale}};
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
    Turn turn = {first[low].second, first[1 - low].second, second[again].second,
                 second[1 - again].second};
    if (halfOf(input, 0) != second[again].first || halfOf(input, 0) != first[low].first ||
        halfOf(input, 1) != first[1 - low].first || halfOf(input, 1) != second[1 - again].first ||
        std::ranges::any_of(turn, [&](Expr factor) { return factor.dependsOn(head); }))
      continue;
    auto found = std::ranges::find(seen, turn, [](const auto &entry) { return entry.first; });
    if (found == seen.end())
      found = seen.insert(seen.end(), {turn, speedsOf(turn, pair, pairs)});
    if (found->second)
      return RotaryMatch{input, found->second->first, found->second->second};
  }
  return std::nullopt;
}

} // namespace mpk::decoder
