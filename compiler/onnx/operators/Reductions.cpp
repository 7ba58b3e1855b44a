#include "compiler/onnx/Operators.h"
#include "support/Arithmetic.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mpk::onnx {
namespace {

using namespace formula;

/// The terms of one result.
struct Terms {
  const Builder &builder;
  int64_t count;
  std::function<Expr(Expr)> at;
  /// There are too few results to keep the SMs busy with one each.
  bool areFew = false;

  Expr join(Op combiner, const std::function<Expr(Expr)> &each = std::identity()) const {
    constexpr int64_t kBlock = 4096;
    Expr probe = builder.pool().freshIndex(count);
    if (!areFew || count < 8 * kBlock || builder.lengths.varies(count) ||
        !at(probe).dependsOn(probe))
      return builder.reduce(combiner, count, [&](Expr k) { return each(at(k)); });
    return builder.reduce(combiner, divideUp(count, kBlock), [&](Expr block) {
      return builder.reduce(combiner, kBlock, [&](Expr inner) {
        Expr k = block * kBlock + inner;
        Expr term = each(at(lesser(k, count - 1)));
        return select(below(k, count), term, identityOf(combiner, builder.pool(), term->type));
      });
    });
  }

  /// The first or the last place of the least or the greatest. A NaN is both.
  Expr placeOf(Op extreme, bool takesLast) const {
    Expr best = join(extreme);
    Expr last = builder.lengths.formulaOf(count) - 1;
    return builder.reduce(takesLast ? Op::Max : Op::Min, count, [&](Expr k) {
      return select(equals(at(k), best) | negation(equals(at(k), at(k))), k,
                    takesLast ? like(last, 0) : last);
    });
  }
};

using Result = std::function<Expr(const Terms &)>;

void reduceOver(Call &call, const Value &x, const std::vector<size_t> &axes, bool keepsAxes,
                ElementType type, const Result &result) {
  constexpr int64_t kFewResults = 64;
  Shape kept = x.shape, reduced(x.rank(), 1), shape;
  for (size_t axis = 0; axis < x.shape.size(); ++axis)
    if (std::ranges::count(axes, axis) != 0)
      std::swap(kept[axis], reduced[axis]);
    else
      shape.push_back(x.shape[axis]);
  Value full = call.builder.compute(type, kept, [&](const Exprs &i) {
    auto at = [&](Expr k) {
      Exprs place = unflatten(k, reduced);
      std::ranges::transform(place, i, place.begin(), std::plus());
      return x(place);
    };
    return result({call.builder, call.builder.lengths.joinedExtent(reduced), at,
                   volumeOf(kept) < kFewResults});
  });
  call.give(0, keepsAxes ? full : call.builder.reshape(full, shape));
}

std::vector<size_t> axesFrom(size_t first, const Value &x) {
  std::vector<size_t> axes(x.shape.size() - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Operator reduction(const char *name, const Result &result) {
  return {name, [=](Call &call) {
            Value x = call.input(0);
            std::vector<size_t> axes = axesOf(call.list("axes", 1).value_or(Shape()), x.rank());
            if (!call.flag("noop_with_empty_axes") && axes.empty())
              axes = axesFrom(0, x);
            reduceOver(call, x, axes, call.flag("keepdims", true), x.type, result);
          }};
}

Operator globalPool(const char *name, const Result &result) {
  return {name, [=](Call &call) {
            Value x = call.realInput(0, 2);
            reduceOver(call, x, axesFrom(2, x), true, x.type, result);
          }};
}

Operator placeOfExtreme(const char *name, Op extreme) {
  return {name, [=](Call &call) {
            Value x = call.input(0);
            size_t axis = axisOf(call.integer("axis", 0), x.rank());
            bool takesLast = call.flag("select_last_index");
            if (x.shape[axis] == 0)
              throw BadInput("axis {} of {} is empty", axis, describe(x.shape));
            reduceOver(call, x, {axis}, call.flag("keepdims", true), ElementType::I64,
                       [&](const Terms &terms) { return terms.placeOf(extreme, takesLast); });
          }};
}

Expr asReal(Expr x) { return isReal(x->type) ? x : cast(ElementType::F64, x); }
Expr square(Expr x) { return x * x; }
Expr maximum(const Terms &terms) { return terms.join(Op::Max); }

Expr mean(const Terms &terms) {
  Expr total = terms.join(Op::Add);
  return total / cast(total->type, terms.builder.lengths.formulaOf(terms.count));
}

Expr logSumExp(const Terms &terms) {
  Expr top = terms.join(Op::Max, asReal);
  top = select(below(call(Op::Abs, top), HUGE_VAL), top, 0);
  return top +
         call(Op::Log, terms.join(Op::Add, [&](Expr x) { return call(Op::Exp, asReal(x) - top); }));
}

/// Before opset 13 these take all axes from theirs on as one.
Operator alongAxis(const char *name, const std::function<Expr(const Terms &, Expr own)> &result) {
  return {
      name, [=](Call &call) {
        Value whole = call.realInput(0);
        size_t axis = axisOf(call.integer("axis", call.opset < 13 ? 1 : -1), whole.rank());
        Value x =
            call.opset < 13
                ? call.builder.reshape(
                      whole, joined(part(whole.shape, 0, axis),
                                    {call.builder.lengths.joinedExtent(part(whole.shape, axis))}))
                : whole;
        Value y = call.builder.compute(x.type, x.shape, [&](const Exprs &i) {
          return result({call.builder, x.shape[axis], [&](Expr k) { return x(with(i, axis, k)); }},
                        i[axis]);
        });
        call.give(0, call.builder.reshape(y, whole.shape));
      }};
}

Expr logSoftmax(const Terms &terms, Expr own) {
  Expr top = maximum(terms);
  return terms.at(own) - top -
         call(Op::Log, terms.join(Op::Add, [&](Expr x) { return call(Op::Exp, x - top); }));
}

/// The sum of the terms below `end`. A long axis is summed in blocks first.
Expr sumBelow(const Terms &terms, Expr end) {
  const Builder &builder = terms.builder;
  Expr probe = builder.pool().freshIndex(terms.count);
  bool isOpen = builder.lengths.varies(terms.count);
  Expr same = terms.at(probe);
  if (isOpen && !builder.isData(same))
    same = builder.symbolic.flat(same);
  if (!same.dependsOn(probe) && (!isReal(same->type) || (isOpen && Prover::asInteger(same))))
    return same * cast(same->type, end);
  int64_t size =
      terms.count <= 128 || isOpen ? terms.count : powerOfTwoAbove(int64_t(std::sqrt(terms.count)));
  Expr own = greater(end - 1, 0) / size;
  Expr near = builder.sum(size, [&](Expr k) {
    return select(below(own * size + k, end), terms.at(own * size + k), 0);
  });
  if (size == terms.count)
    return near;
  return near + builder.sum(terms.count / size, [&](Expr block) {
    return select(below(block, own),
                  builder.sum(size, [&](Expr k) { return terms.at(block * size + k); }), 0);
  });
}

void cumulativeSum(Call &call) {
  Value x = call.input(0);
  size_t axis = axisOf(call.constantInteger(1), x.rank());
  bool reverses = call.flag("reverse");
  bool excludes = call.flag("exclusive");
  auto ordered = [&](Expr index) { return reverses ? call.extentOf(x, axis) - 1 - index : index; };
  call.give(x.type, x.shape, [&](const Exprs &i) {
    return sumBelow(
        {call.builder, x.shape[axis], [&](Expr k) { return x(with(i, axis, ordered(k))); }},
        ordered(i[axis]) + int(!excludes));
  });
}

} // namespace

Expr softmax(const Builder &builder, int64_t extent, Expr own,
             const std::function<Expr(Expr)> &score, bool zeroesMasked) {
  Expr top = builder.reduce(Op::Max, extent, score);
  auto weight = [&](Expr k) { return call(Op::Exp, score(k) - top); };
  Expr probability = weight(own) / builder.sum(extent, weight);
  return zeroesMasked ? select(equals(top, -HUGE_VAL), 0, probability) : probability;
}

Operators reductionOperators() {
  using enum Op;
  return {reduction("ReduceSum", [](const Terms &terms) { return terms.join(Add); }),
          reduction("ReduceProd", [](const Terms &terms) { return terms.join(Mul); }),
          reduction("ReduceMin", [](const Terms &terms) { return terms.join(Min); }),
          reduction("ReduceMax", maximum),
          reduction("ReduceMean", mean),
          reduction("ReduceLogSumExp", logSumExp),
          reduction("ReduceSumSquare", [](const Terms &terms) { return terms.join(Add, square); }),
          reduction("ReduceL1",
                    [](const Terms &terms) {
                      return terms.join(Add, [](Expr x) { return call(Abs, x); });
                    }),
          reduction("ReduceL2",
                    [](const Terms &terms) { return call(Sqrt, asReal(terms.join(Add, square))); }),
          reduction("ReduceLogSum",
                    [](const Terms &terms) { return call(Log, asReal(terms.join(Add))); }),
          globalPool("GlobalAveragePool", mean),
          globalPool("GlobalMaxPool", maximum),
          placeOfExtreme("ArgMax", Max),
          placeOfExtreme("ArgMin", Min),
          alongAxis("Softmax",
                    [](const Terms &terms, Expr own) {
                      return softmax(terms.builder, terms.count, own, terms.at);
                    }),
          alongAxis("LogSoftmax", logSoftmax),
          alongAxis("Hardmax", [](const Terms &terms,
                                  Expr own) { return equals(own, terms.placeOf(Max, false)); }),
          {"CumSum", cumulativeSum}};
}

} // namespace mpk::onnx
