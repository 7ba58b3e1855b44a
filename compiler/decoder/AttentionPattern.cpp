#include "compiler/decoder/AttentionPattern.h"

#include "compiler/decoder/CausalMask.h"
#include "compiler/decoder/RowPatterns.h"
#include "ir/graph/Graph.h"

#include <cmath>

namespace mpk::decoder {
namespace {

using namespace formula;

class Matcher {
public:
  Matcher(Probe &probe, Caches &caches, Expr result, int64_t width)
      : probe(probe), caches(caches), pool(probe.pool()), result(result), width(width),
        column(probe.column(width)), position(probe.indexFor("position", probe.total)) {}

  std::optional<AttentionMatch> match() {
    const Tensor *sum = probe.reductionOf(result, Op::Add);
    if (!sum || sum->formula[0]->extent != position->extent)
      return std::nullopt;
    Expr term = probe.termOf(result, position);
    for (int side = 0; side < 2 && term.is(Op::Mul); ++side)
      if (Expr score = scoreOf(probe.flat(term[side])))
        return match(score, term[1 - side]);
    return std::nullopt;
  }

private:
  [[noreturn]] void refuse(std::string_view reason) const {
    throw BadInput("the attention that gives '{}' {}", probe.nameOf(result), reason);
  }

  /// What `probability` is the softmax of, if it is one.
  Expr scoreOf(Expr probability) {
    // Guards for a row that is all masked, which a causal mask leaves none of.
    Exprs guards;
    for (; probability.is(Op::Select) && probability[1].isConstant(0); probability = probability[2])
      guards.push_back(probability);
    if (!probability.is(Op::Div) || !probability[0].is(Op::Exp) || !probability[0][0].is(Op::Sub))
      return {};
    for (Expr guard : guards)
      if (guard[0] != negation(equals(guard[2], guard[2])) &&
          guard[0] != equals(probability[0][0][1], -HUGE_VAL))
        return {};
    Expr weight = probability[0];
    auto reduces = [&](Expr load, Op combiner, Expr term) {
      const Tensor *tensor = probe.reductionOf(load, combiner);
      return tensor && tensor->formula[0]->extent == position->extent &&
             !load.dependsOn(position) && probe.flat(probe.termOf(load, position)) == term;
    };
    return reduces(probability[1], Op::Add, weight) && reduces(weight[0][1], Op::Max, weight[0][0])
               ? weight[0][0]
               : Expr();
  }

  AttentionMatch match(Expr score, Expr values) {
    Exprs loads = probe.dataLoadsOf(score);
    const Tensor *product = loads.size() == 1 ? probe.reductionOf(loads[0], Op::Add) : nullptr;
    if (!product || width % product->formula[0]->extent != 0)
      refuse("has scores that are not one product of queries and keys as wide as its values");
    size = product->formula[0]->extent;
    if (size % 2 != 0 || size > graph::kMaxHeadSize)
      refuse(fmt::format("has heads of {}; expected an even size up to {}", size,
                         graph::kMaxHeadSize));
    Expr head = probe.indexFor("head", width / size);
    Expr dimension = probe.indexFor("dimension", size);
    Expr within = pool.freshIndex(size);
    Expr dot = substitute(loads[0], {{column, head * size + within}});
    Expr term = probe.termOf(dot, dimension);
    if (dot.dependsOn(within) || !term.is(Op::Mul))
      refuse("does not keep its heads apart");
    int keySide = term[0].dependsOn(position) ? 0 : 1;
    Expr query = probe.flat(term[1 - keySide]);
    Expr keys = probe.flat(term[keySide]);
    values = probe.flat(substitute(values, {{column, head * size + dimension}}));
    if (query.dependsOn(position) || keys.dependsOn(probe.row) || values.dependsOn(probe.row))
      refuse("has keys or values that depend on the query");
    MaskVerdict mask = judgeMask(probe, {score, loads[0], column, position, size});
    if (!mask.fault.empty())
      refuse(mask.fault);
    double scale = mask.scale * takeScale(query) * takeScale(keys);

    int64_t heads = width / size;
    int64_t group = heads;
    for (;; --group) {
      Expr member = pool.freshIndex(group);
      Substitutions grouped = {{head, probe.indexFor("kv head", heads / group) * group + member}};
      if (heads % group == 0 && !substitute(keys, grouped).dependsOn(member) &&
          !substitute(values, grouped).dependsOn(member))
        break;
    }
    auto added = [&](Expr all) { return addedTo(all, head, dimension, heads / group, group); };
    return {probe.flat(substitute(query, {{head, column / size}, {dimension, column % size}})),
            added(keys),
            added(values),
            size,
            heads / group * size,
            scale};
  }

  /// The new rows of keys or values, whose older ones must be an input as it is.
  Expr addedTo(Expr all, Expr head, Expr dimension, int64_t kvHeads, int64_t group) {
    Expr kvHead = probe.indexFor("kv head", kvHeads);
    all = substitute(all, {{head, kvHead * group}});
    if (std::string fault = caches.add({all, kvHead, kvHeads, position, dimension}); !fault.empty())
      refuse(fault);
    Expr kvColumn = probe.column(kvHeads * size);
    return probe.flat(substitute(all, {{kvHead, kvColumn / size},
                                       {dimension, kvColumn % size},
                                       {position, probe.row + probe.lengths.past}}));
  }

  Probe &probe;
  Caches &caches;
  Pool &pool;
  Expr result;
  int64_t width;
  Expr column;
  Expr position;
  int64_t size = 0;
};

} // namespace

std::optional<AttentionMatch> matchAttention(Probe &probe, Caches &caches, Expr value,
                                             int64_t width) {
  return Matcher(probe, caches, value, width).match();
}

} // namespace mpk::decoder
