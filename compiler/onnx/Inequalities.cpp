// Fourier-Motzkin elimination, with each bound rounded to an integer.

#include "compiler/onnx/Inequalities.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace mpk::onnx {
namespace {

using namespace formula;

/// Beyond these the answer is that they may hold.
constexpr size_t kMostSums = 512;
constexpr int64_t kLargestFactor = 1 << 12;

/// By the number of an unknown. None is 0.
using Factors = std::map<size_t, int64_t>;

struct Sum {
  Factors factors = {};
  int64_t offset = 0;

  Sum &add(const Sum &other, int64_t times) {
    for (auto [unknown, factor] : other.factors)
      factors[unknown] += factor * times;
    std::erase_if(factors, [](auto term) { return term.second == 0; });
    offset += other.offset * times;
    return *this;
  }
};

class System {
public:
  Sum read(Expr value) {
    if (!value->range.isWithin(kSmallIntegers))
      return unknown(value);
    if (value.is(Op::Constant))
      return {{}, value->value.integer};
    if (value.is(Op::Add) || value.is(Op::Sub))
      return read(value[0]).add(read(value[1]), value.is(Op::Add) ? 1 : -1);
    if (value.is(Op::Mul) && isFactor(value[1]))
      return Sum().add(read(value[0]), value[1]->value.integer);
    if (value.is(Op::Rem) && isDivision(value))
      return read(value[0]).add(read(apply(Op::Div, value->operands)), -value[1]->value.integer);
    return unknown(value);
  }

  /// That it is at least 0. Leaving one out only makes the others more likely to hold.
  void require(Sum sum) {
    int64_t divisor = 0;
    for (auto [unknown, factor] : sum.factors)
      divisor = std::gcd(divisor, factor);
    if (divisor == 0) {
      isContradicted |= sum.offset < 0;
      return;
    }
    for (auto &[unknown, factor] : sum.factors)
      if (factor /= divisor; std::abs(factor) > kLargestFactor)
        return;
    int64_t offset = sum.offset / divisor - int(sum.offset % divisor < 0);
    if (std::abs(offset) > kSmallIntegers.high)
      return;
    int64_t &tightest = offsets.try_emplace(sum.factors, offset).first->second;
    tightest = std::min(tightest, offset);
  }

  bool mayHold() {
    for (size_t unknown = unknowns.size();
         unknown-- > 0 && !isContradicted && offsets.size() <= kMostSums;)
      eliminate(unknown);
    return !isContradicted;
  }

private:
  static bool isFactor(Expr value) {
    return value.is(Op::Constant) && value->range.isWithin({-kLargestFactor, kLargestFactor});
  }

  static bool isDivision(Expr value) {
    return value[0]->range.isWithin({0, kSmallIntegers.high}) && isFactor(value[1]) &&
           value[1]->value.integer > 0;
  }

  Sum unknown(Expr value) {
    auto [entry, isNew] = unknowns.try_emplace(value, unknowns.size());
    Sum own{{{entry->second, 1}}};
    if (!isNew || !value->range.isWithin(kSmallIntegers))
      return own;
    require(Sum{{}, -value->range.low}.add(own, 1));
    require(Sum{{}, value->range.high}.add(own, -1));
    if (value.is(Op::Div) && isDivision(value)) {
      Sum rest = read(value[0]).add(own, -value[1]->value.integer);
      require(rest);
      require(Sum{{}, value[1]->value.integer - 1}.add(rest, -1));
    }
    return own;
  }

  void eliminate(size_t unknown) {
    std::vector<Sum> lower, upper;
    std::erase_if(offsets, [&](const auto &entry) {
      auto found = entry.first.find(unknown);
      if (found != entry.first.end())
        (found->second > 0 ? lower : upper).push_back({entry.first, entry.second});
      return found != entry.first.end();
    });
    for (const Sum &low : lower)
      for (const Sum &high : upper)
        require(Sum().add(low, -high.factors.at(unknown)).add(high, low.factors.at(unknown)));
  }

  ExprMap<size_t> unknowns;
  std::map<Factors, int64_t> offsets;
  bool isContradicted = false;
};

} // namespace

bool mayAllHold(const Exprs &nonNegative) {
  System system;
  for (Expr value : nonNegative)
    system.require(system.read(value));
  return system.mayHold();
}

} // namespace mpk::onnx
