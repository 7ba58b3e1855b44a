#include "runtime/formula/Linear.h"

#include "runtime/formula/Terms.h"

#include <algorithm>
#include <numeric>

namespace mpk::formula {
namespace {

/// Beyond this a sum may have wrapped, and then its terms say nothing of its quotient.
constexpr Interval kSafeDividends = {0, int64_t(1) << 60};
/// The work to simplify grows exponentially with this, as in a chain of channel shuffles.
constexpr int kDeepestDivision = 4;

bool canTakeApart(Expr dividend) {
  return dividend->range.isWithin(kSafeDividends) && dividend->divisions <= kDeepestDivision;
}

int64_t wrappingProduct(int64_t a, int64_t b) { return int64_t(uint64_t(a) * uint64_t(b)); }
int64_t wrappingSum(int64_t a, int64_t b) { return int64_t(uint64_t(a) + uint64_t(b)); }

Expr node(Op op, Expr a, Expr b) { return a->pool->intern({.op = op, .operands = {a, b}}); }
Expr node(Op op, Expr a, int64_t b) { return node(op, a, a->pool->integer(b)); }

/// The divisor, if `expr` is such a division of a safe dividend by a positive constant. Else 0.
int64_t divisorOf(Expr expr, Op op) {
  return expr.is(op) && expr[1].is(Op::Constant) && canTakeApart(expr[0])
             ? std::max<int64_t>(expr[1]->value.integer, 0)
             : 0;
}

} // namespace

Linear &Linear::add(Expr expr, int64_t factor) {
  for (; expr.is(Op::Add) || expr.is(Op::Sub); expr = expr[0])
    add(expr[1], wrappingProduct(factor, expr.is(Op::Add) ? 1 : -1));
  if (expr.is(Op::Mul) && expr[1].is(Op::Constant))
    return add(expr[0], wrappingProduct(factor, expr[1]->value.integer));
  if (expr.is(Op::Constant))
    offset = wrappingSum(offset, wrappingProduct(factor, expr->value.integer));
  else if (auto term = std::ranges::find(terms, expr, &Term::atom); term != terms.end())
    term->factor = wrappingSum(term->factor, factor);
  else
    terms.push_back({expr, factor});
  std::erase_if(terms, [](const Term &term) { return term.factor == 0; });
  return *this;
}

int64_t Linear::factorOf(Expr atom) const {
  auto term = std::ranges::find(terms, atom, &Term::atom);
  return term == terms.end() ? 0 : term->factor;
}

size_t Linear::countDivisions() const {
  return std::ranges::count_if(
      terms, [](const Term &term) { return term.atom.is(Op::Div) || term.atom.is(Op::Rem); });
}

/// x % c is x - x / c * c, which cancels where the quotient is a term too.
bool Linear::joinOneRemainder() {
  if (countDivisions() < 2)
    return false;
  for (auto [atom, factor] : terms) {
    int64_t divisor = divisorOf(atom, Op::Rem);
    if (divisor == 0)
      continue;
    Expr whole = quotient(atom[0], divisor);
    int64_t wanted = wrappingProduct(factor, divisor);
    // (x / c + y) % m * c + x % c is (x + y * c) % (c * m).
    for (auto [other, otherFactor] : terms) {
      int64_t modulus = divisorOf(other, Op::Rem);
      if (modulus == 0 || other == atom || otherFactor != wanted ||
          std::max(modulus, other[0]->range.high) > kSafeDividends.high / divisor)
        continue;
      Expr extra = other[0] - whole;
      Expr dividend = atom[0] + extra * divisor;
      if (Linear(extra).countDivisions() >= Linear(other[0]).countDivisions() ||
          !dividend->range.isWithin(kSafeDividends))
        continue;
      add(atom, wrappingProduct(factor, -1)).add(other, wrappingProduct(wanted, -1));
      add(remainder(dividend, divisor * modulus), factor);
      return true;
    }
    Linear joined = *this;
    joined.add(atom, wrappingProduct(factor, -1)).add(atom[0], factor);
    joined.add(whole, wrappingProduct(wanted, -1));
    if (Linear(whole).countDivisions() != 0 &&
        joined.countDivisions() < countDivisions() - 1 + Linear(atom[0]).countDivisions()) {
      *this = joined;
      return true;
    }
  }
  return false;
}

Expr Linear::build() {
  for (int rounds = 0; rounds < kMaxRank && joinOneRemainder(); ++rounds) {
  }
  std::ranges::sort(terms, [](const Term &a, const Term &b) {
    return std::tuple(b.factor, a.atom->hash, a.atom->serial) <
           std::tuple(a.factor, b.atom->hash, b.atom->serial);
  });
  Expr sum;
  for (auto [atom, factor] : terms) {
    bool subtracts = sum && factor < 0 && factor != INT64_MIN;
    int64_t size = subtracts ? -factor : factor;
    Expr term = size == 1 ? atom : node(Op::Mul, atom, size);
    sum = sum ? node(subtracts ? Op::Sub : Op::Add, sum, term) : term;
  }
  if (!sum || offset == 0)
    return sum ? sum : pool->integer(offset);
  return offset < 0 && offset != INT64_MIN ? node(Op::Sub, sum, -offset)
                                           : node(Op::Add, sum, offset);
}

std::optional<Linear::Parts> Linear::split(Expr dividend, int64_t unit) {
  if (!canTakeApart(dividend) || unit > kSafeDividends.high)
    return std::nullopt;
  Linear all(dividend);
  Linear multiples(all.pool->integer(0));
  Linear rest(all.pool->integer(all.offset));
  for (auto [atom, factor] : all.terms)
    factor % unit == 0 ? multiples.add(atom, factor / unit) : rest.add(atom, factor);
  Expr left = rest.build();
  if (!left->range.isWithin({-kSafeDividends.high, kSafeDividends.high}))
    return std::nullopt;
  int64_t low = left->range.low;
  int64_t carried = low / unit - (low % unit < 0);
  Parts parts{multiples.build() + carried, left - carried * unit};
  return parts.multiples->range.isWithin({-kSafeDividends.high, kSafeDividends.high})
             ? std::optional(parts)
             : std::nullopt;
}

std::optional<std::pair<Linear::Parts, int64_t>> Linear::splitBelow(Expr dividend,
                                                                    int64_t divisor) {
  for (auto [atom, factor] : Linear(dividend).terms) {
    int64_t unit = factor == INT64_MIN ? 1 : std::gcd(factor, divisor);
    if (unit == 1 || unit == divisor)
      continue;
    std::optional<Parts> parts = split(dividend, unit);
    if (parts && parts->rest->range.high < unit && parts->multiples->range.low >= 0)
      return std::pair(*parts, unit);
  }
  return std::nullopt;
}

Expr Linear::quotient(Expr dividend, int64_t divisor) {
  std::optional<Parts> parts = split(dividend, divisor);
  if (!parts)
    return node(Op::Div, dividend, divisor);
  auto [multiples, rest] = *parts;
  if (rest->range.high < divisor)
    return multiples;
  if (auto finer = splitBelow(rest, divisor))
    return multiples + quotient(finer->first.multiples, divisor / finer->second);
  if (int64_t inner = divisorOf(rest, Op::Div); inner && inner <= kSafeDividends.high / divisor)
    return multiples + quotient(rest[0], inner * divisor);
  if (int64_t modulus = divisorOf(rest, Op::Rem); modulus != 0 && modulus % divisor == 0)
    return multiples + remainder(quotient(rest[0], divisor), modulus / divisor);
  return multiples + node(Op::Div, rest, divisor);
}

Expr Linear::remainder(Expr dividend, int64_t divisor) {
  std::optional<Parts> parts = dividend->range.low >= 0 ? split(dividend, divisor) : std::nullopt;
  if (!parts)
    return node(Op::Rem, dividend, divisor);
  Expr rest = parts->rest;
  if (rest->range.high < divisor)
    return rest;
  if (auto finer = splitBelow(rest, divisor)) {
    auto [multiples, small] = finer->first;
    return remainder(multiples, divisor / finer->second) * finer->second + small;
  }
  if (int64_t modulus = divisorOf(rest, Op::Rem); modulus != 0 && modulus % divisor == 0)
    return remainder(rest[0], divisor);
  return node(Op::Rem, rest, divisor);
}

} // namespace mpk::formula
