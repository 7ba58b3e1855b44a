#include "compiler/decoder/AttentionPattern.h"

#include "compiler/decoder/RowPatterns.h"

#include <cmath>

namespace mpk::decoder {
namespace {

using namespace formula;

/// The least that exporters add to a score that must not count.
constexpr double kMasked = -9000;

class Matcher {
public:
  Matcher(Probe &probe, Expr result, int64_t width)
      : probe(probe), pool(probe.pool()), result(result), width(width), column(probe.column(width)),
        position(probe.indexFor("position", probe.past + probe.rows)) {}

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
    while (probability.is(Op::Select) && probability[1].isConstant(0) &&
           isGuard(probability[0], probability[2]))
      probability = probability[2];
    if (!probability.is(Op::Div) || !probability[0].is(Op::Exp) || !probability[0][0].is(Op::Sub))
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

  bool isGuard(Expr condition, Expr guarded) const {
    return condition == negation(equals(guarded, guarded)) ||
           (condition.is(Op::Eq) && condition[1].isConstant(-HUGE_VAL) &&
            probe.reductionOf(condition[0], Op::Max));
  }

  AttentionMatch match(Expr score, Expr values) {
    Exprs loads = probe.dataLoadsOf(score);
    const Tensor *product = loads.size() == 1 ? probe.reductionOf(loads[0], Op::Add) : nullptr;
    if (!product || width % product->formula[0]->extent != 0)
      refuse("has scores that are not one product of queries and keys as wide as its values");
    size = product->formula[0]->extent;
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
    double scale = checkMask(score, loads[0]) * takeScale(query) * takeScale(keys);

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
    if (probe.past != 0) {
      Expr kvHead = probe.indexFor("kv head", kvHeads);
      Expr older = pool.freshIndex(probe.past);
      Expr cached = substitute(all, {{head, kvHead * group}, {position, older}});
      cached = cached.is(Op::Cast) ? cached[0] : cached;
      if (!cached.is(Op::Load) || probe.tensorOf(cached).source != Tensor::Source::Input ||
          cached->operands != Exprs{pool.integer(0), kvHead, older, dimension})
        refuse("does not put its new keys and values after those of an input");
    }
    Expr kvColumn = probe.column(kvHeads * size);
    return probe.flat(substitute(all, {{head, kvColumn / size * group},
                                       {dimension, kvColumn % size},
                                       {position, probe.row + probe.past}}));
  }

  /// Gives the factor on the products. The mask is tried at the edges of the causal triangle.
  double checkMask(Expr score, Expr dot) {
    probe.limitByTables(score, probe.row);
    probe.limitByTables(score, position);
    auto scoreWith = [&](double product) {
      return probe.functionOf(substitute(score, {{dot, like(dot, product)}}),
                              {column, probe.row, position});
    };
    constexpr double kLarge = -256;
    auto atZero = scoreWith(0), atOne = scoreWith(1), atLarge = scoreWith(kLarge);
    double scale = atOne({0, 0, probe.past});

    int64_t rows = probe.rows;
    for (int64_t seeing = 0; rows - seeing > 1 && atZero({0, rows - 1, 0}) < kMasked;) {
      int64_t middle = (seeing + rows) / 2;
      (atZero({0, middle, 0}) < kMasked ? rows : seeing) = middle;
    }
    if (rows < probe.rows)
      probe.positionLimit = std::min(probe.positionLimit, probe.past + rows);

    for (int64_t c : {int64_t(0), width - 1})
      for (int64_t row : {int64_t(0), int64_t(1) % rows, rows / 3, rows / 2, rows - 1}) {
        int64_t own = probe.past + row;
        for (int64_t t :
             {int64_t(0), std::min<int64_t>(1, own), own / 2, std::max<int64_t>(own - 1, 0), own})
          if (atZero({c, row, t}) != 0 || !(scale > 0) || atOne({c, row, t}) != scale ||
              !(std::abs(atLarge({c, row, t}) / (kLarge * scale) - 1) < 1e-6))
            refuse("caps its scores, or adds a bias to them");
        for (int64_t t : {own + 1, position->extent - 1})
          if (t > own && t < position->extent && !(atZero({c, row, t}) < kMasked))
            refuse("looks at later positions");
      }
    return scale;
  }

  Probe &probe;
  Pool &pool;
  Expr result;
  int64_t width;
  Expr column;
  Expr position;
  int64_t size = 0;
};

} // namespace

std::optional<AttentionMatch> matchAttention(Probe &probe, Expr value, int64_t width) {
  return Matcher(probe, value, width).match();
}

} // namespace mpk::decoder
