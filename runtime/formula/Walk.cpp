#include "runtime/formula/Walk.h"

#include <algorithm>
#include <unordered_set>

namespace mpk::formula {
namespace {

template <typename Keeps, typename Finish>
Expr rewrite(Expr expr, ExprMap<Expr> &done, const Keeps &keeps, const Finish &finish) {
  if (auto found = done.find(expr); found != done.end())
    return found->second;
  if (keeps(expr))
    return expr;
  Exprs operands;
  for (Expr operand : expr->operands) {
    operands.push_back(rewrite(operand, done, keeps, finish));
    // The other side may hold what only its own condition makes valid.
    if (expr.is(Op::Select) && operands[0].is(Op::Constant)) {
      Expr chosen = rewrite(expr[operands[0]->value.integer ? 1 : 2], done, keeps, finish);
      return done[expr] = chosen;
    }
  }
  Expr result = rebuild(expr, std::move(operands));
  if (expr.is(Op::Load))
    result = finish(result);
  return done[expr] = result;
}

class Lister {
public:
  struct Scope {
    Expr index;
    std::vector<uint32_t> lines = {};
    ExprMap<uint32_t> known = {};
  };

  explicit Lister(Listing &listing) : listing(listing) {}

  uint32_t visit(Expr expr, std::vector<Scope *> scopes) {
    while (scopes.size() > 1 && !expr.dependsOn(scopes.back()->index))
      scopes.pop_back();
    Scope &home = *scopes.back();
    if (auto found = home.known.find(expr); found != home.known.end())
      return found->second;
    Listing::Line line{expr, {}};
    if (expr.is(Op::Reduce)) {
      Scope loop{expr[0]};
      scopes.push_back(&loop);
      line.operands = {visit(expr[0], scopes), visit(expr[1], scopes)};
      line.loop = std::move(loop.lines);
    } else {
      for (Expr operand : expr->operands)
        line.operands.push_back(visit(operand, scopes));
    }
    home.lines.push_back(listing.lines.size());
    listing.lines.push_back(std::move(line));
    return home.known[expr] = home.lines.back();
  }

private:
  Listing &listing;
};

} // namespace

Exprs nodesOf(Expr root) {
  Exprs order;
  std::unordered_set<Expr, ExprHash> seen = {root};
  std::vector<std::pair<Expr, size_t>> path = {{root, 0}};
  while (!path.empty()) {
    auto &[expr, visited] = path.back();
    if (visited == expr->operands.size()) {
      order.push_back(expr);
      path.pop_back();
    } else if (Expr operand = expr[visited++]; seen.insert(operand).second) {
      path.emplace_back(operand, 0);
    }
  }
  return order;
}

Exprs nodesOf(Expr root, Op op) {
  Exprs nodes = nodesOf(root);
  std::erase_if(nodes, [&](Expr node) { return !node.is(op); });
  return nodes;
}

std::vector<uint32_t> tensorsOf(Expr root) {
  std::vector<uint32_t> tensors;
  for (Expr load : nodesOf(root, Op::Load))
    if (std::ranges::count(tensors, load->number) == 0)
      tensors.push_back(load->number);
  return tensors;
}

Expr substitute(Expr root, const Substitutions &substitutions) {
  ExprMap<Expr> done;
  bool onlyIndices = true;
  for (auto [from, to] : substitutions)
    if (!from.is(Op::Constant) && from != to) {
      done[from] = to;
      onlyIndices &= from.is(Op::Index);
    }
  auto keeps = [&](Expr expr) {
    return onlyIndices && std::ranges::none_of(expr->freeIndices,
                                               [&](Expr index) { return done.contains(index); });
  };
  return rewrite(root, done, keeps, std::identity());
}

Expr substituteAxes(Expr body, const Exprs &indices) {
  Substitutions substitutions;
  for (Expr index : body->freeIndices)
    if (index->number < kMaxRank)
      substitutions.emplace_back(index, indices.at(index->number));
  return substitute(body, substitutions);
}

Expr replaceLoads(Expr root, const std::function<Expr(Expr)> &replace, ExprMap<Expr> &done) {
  return rewrite(root, done, [](Expr expr) { return !expr->loads; }, replace);
}

Expr replaceLoads(Expr root, const std::function<Expr(Expr)> &replace) {
  ExprMap<Expr> done;
  return replaceLoads(root, replace, done);
}

Listing::Listing(Expr root, const Exprs &loops) {
  std::vector<Lister::Scope> scopes(1);
  for (Expr index : loops)
    scopes.push_back({index});
  std::vector<Lister::Scope *> open;
  open.reserve(scopes.size());
  for (Lister::Scope &scope : scopes)
    open.push_back(&scope);
  result = Lister(*this).visit(root, open);
  for (Lister::Scope &scope : scopes)
    levels.push_back(std::move(scope.lines));
}

} // namespace mpk::formula
