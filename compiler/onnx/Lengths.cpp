#include "compiler/onnx/Lengths.h"

#include "compiler/onnx/Inequalities.h"
#include "runtime/formula/Linear.h"
#include "runtime/formula/Terms.h"
#include "runtime/formula/Walk.h"
#include "support/Error.h"

#include <algorithm>
#include <fmt/format.h>
#include <ranges>

namespace mpk::onnx {

using namespace formula;

namespace {

/// Stand-ins exceed the context by these, which keeps them apart and from the usual sizes.
constexpr int64_t kPastMargin = 330'017;
constexpr int64_t kRowsMargin = 200'003;

} // namespace

Lengths::Lengths(const TensorGraph &tensors)
    : pool(tensors.pool()), dependence(tensors, [this](Expr node) {
        return isSymbol(node) || (node.is(Op::Reduce) && varies(node[0]->extent));
      }) {}

void Lengths::open(Calls which, int64_t context) {
  calls = which;
  limit = context;
  auto symbol = [&](int64_t margin) {
    return symbols.emplace_back(pool.freshIndex(context + 1), pool.integer(context + margin)).first;
  };
  past = calls.past == Calls::Count::Least ? pool.integer(0) : symbol(kPastMargin);
  rows = symbol(kRowsMargin) + 1;
}

Expr Lengths::formulaOf(int64_t extent) const {
  return varies(extent) ? formulas.at(extent) : pool.integer(extent);
}

int64_t Lengths::extentFor(Expr formula) {
  Expr rest = formula;
  for (auto [index, standIn] : symbols)
    rest = rest - index * std::max<int64_t>(Linear(formula).factorOf(index), 0);
  if (!rest.is(Op::Constant))
    throw BadInput("an extent does not grow evenly with the past's length and the number of rows");
  int64_t extent = substitute(formula, symbols)->value.integer;
  if (!formula.is(Op::Constant)) {
    if (extent < kRowsMargin)
      throw BadInput("an extent is negative for short sequences");
    formulas.try_emplace(extent, formula);
  }
  if (formulaOf(extent) != formula)
    throw BadInput("the extent {} stands for a length here; try another --max-context", extent);
  return extent;
}

bool Lengths::varies(const Shape &shape) const {
  return std::ranges::any_of(shape, [&](int64_t extent) { return varies(extent); });
}

void Lengths::expectFixed(const Shape &shape) const {
  if (varies(shape))
    throw BadInput("it works along an axis of positions, which only attention may do");
}

int64_t Lengths::joinedExtent(const Shape &shape) {
  if (int64_t volume = checkedVolume(shape).value_or(INT64_MAX); volume == 0 || !varies(shape))
    return volume;
  Shape joined = {extentFor(layoutOf(shape).back())};
  checkReshape(shape, joined);
  return joined[0];
}

Exprs Lengths::layoutOf(const Shape &shape) const {
  Exprs volumes = {pool.integer(1)};
  for (int64_t extent : shape)
    if (varies(extent))
      volumes.push_back(formulaOf(extent));
    else
      volumes.back() = volumes.back() * extent;
  return volumes;
}

std::optional<int64_t> Lengths::inferExtent(const Shape &from, const Shape &to) {
  Exprs layout = layoutOf(from);
  if (layout.size() != layoutOf(to).size() + 1)
    return std::nullopt;
  auto open = std::ranges::find(to, -1);
  return extentFor(layout[layoutOf({to.begin(), open}).size()] /
                   layoutOf({open + 1, to.end()}).front());
}

void Lengths::checkReshape(const Shape &from, const Shape &to) const {
  if ((varies(from) || varies(to)) && checkedVolume(from) != 0 && layoutOf(from) != layoutOf(to))
    throw BadInput("it mixes an axis of positions with the axes before it");
}

std::string Lengths::spellStandIns(std::string message) const {
  for (auto [extent, formula] : formulas | std::views::reverse) {
    Expr rest = formula;
    std::vector<std::string> terms;
    for (auto [length, index, name] : {std::tuple(past, past, "past"), {rows, rows - 1, "rows"}})
      if (int64_t factor = Linear(formula).factorOf(index)) {
        terms.push_back(factor == 1 ? name : fmt::format("{} * {}", factor, name));
        rest = rest - length * factor;
      }
    if (!rest.isConstant(0))
      terms.push_back(fmt::to_string(rest->value.integer));
    std::string number = fmt::to_string(extent);
    for (size_t at = 0; (at = message.find(number, at)) != std::string::npos; ++at)
      message.replace(at, number.size(), fmt::to_string(fmt::join(terms, " + ")));
  }
  return message;
}

bool Lengths::isSymbol(Expr index) const {
  return std::ranges::any_of(symbols, [&](const auto &symbol) { return symbol.first == index; });
}

bool Lengths::concern(Expr value) const {
  return std::ranges::any_of(value->freeIndices,
                             [&](Expr index) { return isSymbol(index) || varies(index->extent); });
}

bool Lengths::allow(Exprs nonNegative, int64_t longest) const {
  Exprs indices;
  for (Expr fact : nonNegative)
    for (Expr index : fact->freeIndices)
      if (varies(index->extent) && std::ranges::count(indices, index) == 0)
        indices.push_back(index);
  for (Expr index : indices)
    nonNegative.push_back(formulaOf(index->extent) - 1 - index);
  nonNegative.push_back(longest - past - rows);
  if (calls.past == Calls::Count::More)
    nonNegative.push_back(past - 1);
  if (calls.rows == Calls::Count::More)
    nonNegative.push_back(rows - 2);
  return mayAllHold(nonNegative);
}

void Lengths::shorten(int64_t positions) {
  if (positions < 1)
    throw BadInput("it reads outside a table at the first position");
  limit = std::min(limit, positions);
}

} // namespace mpk::onnx
