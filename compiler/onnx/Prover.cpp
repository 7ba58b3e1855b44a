#include "compiler/onnx/Prover.h"

#include "compiler/onnx/Builder.h"
#include "compiler/onnx/Inequalities.h"
#include "runtime/formula/Semantics.h"

#include <algorithm>
#include <utility>

namespace mpk::onnx {

using namespace formula;

namespace {

constexpr int kMostCases = 512;
/// Each level of selects may double the work.
constexpr size_t kMostBranchFacts = 8;
/// In all, which is several tables of 8,192 by 8,192 positions.
constexpr int64_t kMostComputedNodes = int64_t(1) << 32;

/// The integers that a type holds without rounding or wrapping.
Interval exactRangeOf(ElementType type) {
  if (type == ElementType::F32)
    return {-(1 << 24), 1 << 24};
  if (isHalf(type))
    return {-256, 256};
  if (type == ElementType::U64)
    return {0, kSmallIntegers.high};
  return bytesOf(type) == 8 ? kSmallIntegers : rangeOfType(type);
}

Expr asInteger(Expr value, int &nodesLeft) {
  if (value->type == ElementType::I64)
    return value;
  Expr integer;
  if (value->type == ElementType::Bool || --nodesLeft < 0)
    return integer;
  if (value.is(Op::Constant)) {
    integer = cast(ElementType::I64, value);
    if (!value.isConstant(double(integer->value.integer)))
      return {};
  } else if (value.is(Op::Cast) || value.is(Op::Neg)) {
    integer = asInteger(value[0], nodesLeft);
    integer = integer && value.is(Op::Neg) ? -integer : integer;
  } else if (value.is(Op::Add) || value.is(Op::Sub) || value.is(Op::Mul)) {
    Expr a = asInteger(value[0], nodesLeft), b = asInteger(value[1], nodesLeft);
    integer = a && b ? apply(value->op, {a, b}) : Expr();
  }
  return integer && integer->range.isWithin(exactRangeOf(value->type)) ? integer : Expr();
}

/// The second operand less the first, for a node that orders two integers. Else null.
Expr marginOf(Expr node) {
  if (!isComparison(node->op) && !node.is(Op::Min) && !node.is(Op::Max))
    return {};
  Expr a = Prover::asInteger(node[0]), b = Prover::asInteger(node[1]);
  if (!a || !b)
    return {};
  // A constant that stands for "no end" compares as any number beyond the other's range does.
  auto near = [](Expr x, Expr other) {
    return x.is(Op::Constant) && other->range.isWithin(kSmallIntegers)
               ? clamp(x, other->range.low - 1, other->range.high + 1)
               : x;
  };
  a = near(a, b);
  b = near(b, a);
  return a->range.isWithin(kSmallIntegers) && b->range.isWithin(kSmallIntegers) ? b - a : Expr();
}

/// What follows if a comparison is true, and if it is false.
std::pair<Exprs, Exprs> factsOf(Expr comparison, Expr margin) {
  if (comparison.is(Op::Eq))
    return {{margin, -margin}, {}};
  Expr slack = margin - int(comparison.is(Op::Lt));
  return {{slack}, {-1 - slack}};
}

} // namespace

Expr Prover::asInteger(Expr value) {
  int nodesLeft = 64;
  return onnx::asInteger(value, nodesLeft);
}

Expr Prover::firstChoiceIn(Expr value) {
  for (Expr node : nodesOf(value))
    if (!node->loads && marginOf(node))
      return node;
  return {};
}

Prover::Case Prover::Case::given(const Exprs &more) const {
  Case narrower{facts};
  narrower.facts.insert(narrower.facts.end(), more.begin(), more.end());
  return narrower;
}

bool Prover::excludes(const Case &known, Expr nonNegative) const {
  return !builder.lengths.allow(known.given({nonNegative}).facts, builder.lengths.limit);
}

Expr Prover::settle(Expr value) {
  if (std::exchange(limitOfAlways, builder.lengths.limit) != builder.lengths.limit)
    always = {};
  return settle(value, always);
}

Expr Prover::settle(Expr value, Case &known) {
  if (value->operands.empty() || value.is(Op::Reduce) ||
      (known.facts.empty() && !builder.lengths.concern(value)))
    return value;
  if (auto found = known.settled.find(value); found != known.settled.end())
    return found->second;
  Expr result;
  if (value.is(Op::Select)) {
    Expr condition = settle(value[0], known);
    if (condition.is(Op::Constant))
      result = settle(value[condition->value.integer ? 1 : 2], known);
    else if (!value->loads && known.facts.size() < kMostBranchFacts)
      result = joinBranches(condition, value[1], value[2], known);
  }
  if (!result) {
    Exprs operands;
    for (Expr operand : value->operands)
      operands.push_back(settle(operand, known));
    result = decide(rebuild(value, std::move(operands)), known);
  }
  return known.settled[value] = result;
}

Expr Prover::decide(Expr node, const Case &known) const {
  if (node.is(Op::Checked) && node[0]->range.isWithin(kSmallIntegers))
    return excludes(known, -1 - node[0]) && excludes(known, node[0] - node[1]) ? node[0] : node;
  // Sums cancel only as i64.
  if (node.is(Op::Cast) && node->type == ElementType::I64 && asInteger(node[0]))
    return asInteger(node[0]);
  if ((node.is(Op::Add) || node.is(Op::Sub)) && asInteger(node))
    return cast(node->type, asInteger(node));
  Expr margin = marginOf(node);
  if (!margin)
    return node;
  bool isAtMost = excludes(known, -1 - margin), isAtLeast = excludes(known, margin - 1);
  if (!isComparison(node->op))
    return isAtMost || isAtLeast ? node[isAtMost == node.is(Op::Min) ? 0 : 1] : node;
  auto isBelow = [&] { return isAtMost && excludes(known, -margin); };
  auto isAbove = [&] { return isAtLeast && excludes(known, margin); };
  bool isTrue = node.is(Op::Lt) ? isBelow() : isAtMost && (node.is(Op::Le) || isAtLeast);
  bool isFalse = node.is(Op::Lt) ? isAtLeast : isAbove() || (node.is(Op::Eq) && isBelow());
  return isTrue || isFalse ? node->pool->constant(ElementType::Bool, {isTrue}) : node;
}

/// One branch that also gives the other's value where that is chosen, or null.
Expr Prover::joinBranches(Expr condition, Expr chosen, Expr otherwise, const Case &known) {
  if (condition.is(Op::Xor) && condition[1].isConstant(1))
    return joinBranches(condition[0], otherwise, chosen, known);
  Expr margin = isComparison(condition->op) ? marginOf(condition) : Expr();
  if (!margin || chosen->type != ElementType::I64)
    return {};
  auto [ifTrue, ifFalse] = factsOf(condition, margin);
  Case whenTrue = known.given(ifTrue), whenFalse = known.given(ifFalse);
  chosen = settle(chosen, whenTrue);
  otherwise = settle(otherwise, whenFalse);
  Expr agree = equals(chosen, otherwise);
  return decide(agree, whenTrue).isConstant(1)    ? otherwise
         : decide(agree, whenFalse).isConstant(1) ? chosen
                                                  : Expr();
}

void Prover::search(Expr truth, Case known, Search &state) {
  const Lengths &lengths = builder.lengths;
  if (!lengths.allow(known.facts, state.reach))
    return;
  truth = settle(truth, known);
  if (truth.isConstant(1))
    return;
  if (Expr choice = firstChoiceIn(truth); choice && state.casesLeft-- > 0) {
    Expr margin = marginOf(choice);
    for (const Exprs &facts : {Exprs{margin - 1}, Exprs{margin, -margin}, Exprs{-1 - margin}})
      search(truth, known.given(facts), state);
    return;
  }
  // The shortest call that has this case.
  int64_t without = 0, with = state.reach;
  while (with - without > 1) {
    int64_t middle = (without + with) / 2;
    (lengths.allow(known.facts, middle) ? with : without) = middle;
  }
  if (truth.is(Op::Constant))
    state.reach = without;
  else
    state.open.push_back({std::move(known), truth, without});
}

int64_t Prover::reachOf(Expr truth) {
  truth = settle(truth);
  Search state{builder.lengths.limit, kMostCases};
  bool hasOneRow = builder.lengths.calls.rows == Calls::Count::Least;
  search(truth, {hasOneRow ? Exprs{1 - builder.lengths.rows} : Exprs()}, state);
  ExprMap<int64_t> computed;
  for (OpenCase &open : state.open) {
    if (open.reach >= state.reach)
      continue;
    auto [entry, isNew] = computed.try_emplace(claimOf(open, truth));
    if (isNew)
      entry->second = reachByComputing(entry->first);
    state.reach = std::min(state.reach, std::max(open.reach, entry->second));
  }
  return state.reach;
}

bool Prover::shows(Expr truth) { return reachOf(truth) == builder.lengths.limit; }

Expr Prover::overPositions(Expr value) {
  Lengths &lengths = builder.lengths;
  Substitutions moves;
  for (Expr index : value->freeIndices)
    if (lengths.formulaOf(index->extent) == lengths.rows) {
      Expr &position = positions[index];
      if (!position)
        position = builder.pool().freshIndex(lengths.extentFor(lengths.past + lengths.rows));
      moves.emplace_back(index, position - lengths.past);
    }
  return substitute(value, moves);
}

/// A truth over positions alone, where there is one, from which that of the case follows.
Expr Prover::claimOf(OpenCase &open, Expr whole) {
  if (Expr claim = overPositions(whole); !builder.lengths.affect(claim))
    return claim;
  Expr claim = overPositions(open.truth);
  for (Expr node : nodesOf(whole))
    if (isComparison(node->op) && !node->loads && !builder.lengths.affect(overPositions(node)))
      if (Expr result = settle(node, open.known); result.is(Op::Constant))
        claim = claim | apply(Op::Xor, {overPositions(node), result});
  return claim;
}

int64_t Prover::reachByComputing(Expr truth) {
  Lengths &lengths = builder.lengths;
  int64_t total = lengths.extentFor(lengths.past + lengths.rows);
  if (lengths.affect(truth))
    return 0;
  Exprs indices = truth->freeIndices;
  if (std::ranges::any_of(indices, [&](Expr index) {
        return index->extent != total && lengths.varies(index->extent);
      }))
    return 0;

  Evaluation evaluation = builder.evaluationOf(truth, indices);
  Shape place(indices.size());
  int64_t nodes = std::ssize(nodesOf(truth));
  // Visits the places whose latest position is `last`.
  auto holds = [&](auto &self, size_t axis, int64_t last, bool hasLast) -> bool {
    if (axis == indices.size())
      return (computedNodes += nodes) <= kMostComputedNodes && evaluation.at(place).integer != 0;
    bool isPosition = indices[axis]->extent == total;
    bool mustBeLast = isPosition && !hasLast &&
                      std::none_of(indices.begin() + axis + 1, indices.end(),
                                   [&](Expr index) { return index->extent == total; });
    for (place[axis] = mustBeLast ? last : 0;
         place[axis] < (isPosition ? last + 1 : indices[axis]->extent); ++place[axis])
      if (!self(self, axis + 1, last, hasLast || (isPosition && place[axis] == last)))
        return false;
    return true;
  };
  for (int64_t last = 0; last < (lengths.concern(truth) ? lengths.limit : 1); ++last)
    if (!holds(holds, 0, last, false))
      return last;
  return lengths.limit;
}

Expr Prover::byPosition(Expr value, Expr row, Expr position) {
  Lengths &lengths = builder.lengths;
  auto moved = [&](Expr each) { return substitute(each, {{row, position - lengths.past}}); };
  value = settle(value);
  if (!lengths.affect(moved(value)))
    return moved(value);

  // An integer may still be shown to equal what it is in the shortest call that ends with its row.
  Expr zero = builder.pool().integer(0);
  Substitutions toShortest = {{lengths.rows - 1, row}};
  if (lengths.past != zero)
    toShortest = {{row, zero}, {lengths.rows - 1, zero}, {lengths.past, lengths.past + row}};
  auto isInteger = [](Expr node) { return !isReal(node->type) && !node->loads; };
  Substitutions shown;
  for (Expr user : nodesOf(value))
    for (Expr node : isInteger(user) ? Exprs() : user->operands)
      if (isInteger(node) && lengths.affect(moved(node))) {
        Expr shortest = substitute(node, toShortest);
        if (!shows(equals(node, shortest)))
          return {};
        shown.emplace_back(node, shortest);
      }
  value = moved(substitute(value, shown));
  return lengths.affect(value) ? Expr() : value;
}

} // namespace mpk::onnx
