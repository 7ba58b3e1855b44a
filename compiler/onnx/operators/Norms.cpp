#include "compiler/onnx/Operators.h"

namespace mpk::onnx {
namespace {

using namespace formula;

struct Normalised {
  Value values;
  Value mean;
  Value inverseDeviation;
};

/// Over the axes from `axis` on.
Normalised normalise(Call &node, const Value &x, size_t axis, bool centres, double epsilon) {
  Builder &builder = node.builder;
  Shape inner = part(x.shape, axis);
  builder.lengths.expectFixed(inner);
  Shape kept = joined(part(x.shape, 0, axis), Shape(inner.size(), 1));
  ElementType type = isHalf(x.type) ? ElementType::F32 : x.type;
  auto average = [&](const Exprs &i, const std::function<Expr(Expr)> &each) {
    return builder.sum(volumeOf(inner), [&](Expr k) {
      return each(x(joined(part(i, 0, axis), unflatten(k, inner))));
    }) / volumeOf(inner);
  };
  Value mean = builder.compute(type, kept, [&](const Exprs &i) {
    return centres ? average(i, std::identity()) : node.integerExpr(0);
  });
  Value inverse = builder.compute(type, kept, [&](const Exprs &i) {
    return 1 / call(Op::Sqrt, average(i, [&](Expr term) {
                                return (term - mean(i)) * (term - mean(i));
                              }) + epsilon);
  });
  return {builder.compute(x.type, x.shape,
                          [&](const Exprs &i) { return (x(i) - mean(i)) * inverse(i); }),
          mean, inverse};
}

/// `shape` is that in which the two broadcast, where it is not their own.
Value scaleAndShift(Call &call, const Value &x, size_t scale, std::optional<size_t> shift,
                    const std::optional<Shape> &shape = std::nullopt) {
  auto take = [&](size_t index) {
    Value value =
        shape ? call.builder.reshape(call.realInput(index), *shape) : call.realInput(index);
    expectBroadcastable("a scale or a bias", value, x.shape);
    return value;
  };
  Value factor = take(scale);
  std::optional<Value> addend =
      shift && call.has(*shift) ? std::optional(take(*shift)) : std::nullopt;
  return call.builder.compute(x.type, x.shape, [&](const Exprs &i) {
    Expr scaled = x(i) * cast(x(i)->type, factor(i));
    return addend ? scaled + cast(scaled->type, (*addend)(i)) : scaled;
  });
}

Value stashed(Call &call, const Value &statistic) {
  return call.builder.compute(call.elementType(call.integer("stash_type", 1)), statistic.shape,
                              statistic);
}

void layerNorm(Call &call, bool centres) {
  Value x = call.realInput(0);
  Normalised norm = normalise(call, x, axisOf(call.integer("axis", -1), x.rank()), centres,
                              call.real("epsilon", 1e-5));
  Value result =
      scaleAndShift(call, norm.values, 1, centres ? std::optional<size_t>(2) : std::nullopt);
  if (ElementType type = call.input(1).type; !centres && type != x.type)
    result = call.builder.compute(type, x.shape, result);
  call.give(0, result);
  if (centres)
    call.give(1, stashed(call, norm.mean));
  call.give(centres ? 2 : 1, stashed(call, norm.inverseDeviation));
}

void skipLayerNorm(Call &call, bool centres) {
  Value sum = call.realInput(0, 2, 3);
  // The bias is the input's, so adding it first lets it fuse with the product that made that.
  for (size_t index : {size_t(centres ? 4 : 3), size_t(1)})
    if (index == 1 || call.has(index)) {
      Value addend = call.inputLike(index, sum);
      expectBroadcastable("a skip or a bias", addend, sum.shape);
      sum = call.builder.compute(sum.type, sum.shape,
                                 [&](const Exprs &i) { return sum(i) + addend(i); });
    }
  Normalised norm = normalise(call, sum, sum.rank() - 1, centres, call.real("epsilon", 1e-12));
  call.give(0,
            scaleAndShift(call, norm.values, 2, centres ? std::optional<size_t>(3) : std::nullopt));
  call.give(1, norm.mean);
  call.give(2, norm.inverseDeviation);
  call.give(3, sum);
}

Shape perChannel(const Value &x) { return with(Shape(x.rank() - 1, 1), 0, x.shape[1]); }

void instanceNorm(Call &call) {
  Value x = call.realInput(0, 2);
  call.give(0, scaleAndShift(call, normalise(call, x, 2, true, call.real("epsilon", 1e-5)).values,
                             1, 2, perChannel(x)));
}

/// Before opset 21 the scale and the bias are for each group.
void groupNorm(Call &call) {
  call.ignore({"stash_type"});
  Value x = call.realInput(0, 2);
  call.builder.lengths.expectFixed(part(x.shape, 1));
  int64_t groups = call.count("num_groups");
  if (x.shape[1] % groups != 0)
    throw BadInput("{} channels are not {} whole groups", x.shape[1], groups);
  Value grouped =
      call.builder.reshape(x, {x.shape[0], groups, volumeOf(part(x.shape, 1)) / groups});
  grouped = normalise(call, grouped, 2, true, call.real("epsilon", 1e-5)).values;
  call.give(
      0, call.opset < 21
             ? call.builder.reshape(scaleAndShift(call, grouped, 1, 2, Shape{groups, 1}), x.shape)
             : scaleAndShift(call, call.builder.reshape(grouped, x.shape), 1, 2, perChannel(x)));
}

void batchNorm(Call &node) {
  node.ignore({"momentum"});
  node.expectDefault("training_mode", 0);
  node.expectDefault("spatial", 1);
  Value x = node.realInput(0, 2);
  Value mean = node.builder.reshape(node.realInput(3), perChannel(x));
  Value variance = node.builder.reshape(node.realInput(4), perChannel(x));
  double epsilon = node.real("epsilon", 1e-5);
  Value normalised = node.builder.compute(x.type, x.shape, [&](const Exprs &i) {
    ElementType type = x(i)->type;
    return (x(i) - cast(type, mean(i))) / call(Op::Sqrt, cast(type, variance(i)) + epsilon);
  });
  node.give(0, scaleAndShift(node, normalised, 1, 2, perChannel(x)));
}

void lpNorm(Call &node) {
  Value x = node.realInput(0);
  size_t axis = axisOf(node.integer("axis", -1), x.rank());
  int64_t order = node.integer("p", 2);
  if (order != 1)
    node.expectDefault("p", 2);
  node.give(x.type, x.shape, [&](const Exprs &i) {
    Expr total = node.builder.sum(x.shape[axis], [&](Expr k) {
      Expr term = x(with(i, axis, k));
      return order == 1 ? call(Op::Abs, term) : term * term;
    });
    return select(equals(total, 0), 0, x(i) / (order == 1 ? total : call(Op::Sqrt, total)));
  });
}

void localResponseNorm(Call &call) {
  Value x = call.realInput(0, 2);
  call.builder.lengths.expectFixed({x.shape[1]});
  int64_t size = call.count("size");
  double alpha = call.real("alpha", 1e-4), beta = call.real("beta", 0.75),
         bias = call.real("bias", 1);
  call.give(x.type, x.shape, [&](const Exprs &i) {
    Expr squares = call.builder.sum(size, [&](Expr k) {
      Expr channel = i[1] + k - (size - 1) / 2;
      Expr term = x(with(i, 1, channel));
      return select(isInside(channel, x.shape[1]), term * term, 0);
    });
    return x(i) / binary(Op::Pow, bias + alpha / double(size) * squares, beta);
  });
}

} // namespace

Operators normOperators() {
  std::string microsoft(kMicrosoft);
  auto rmsNorm = [](Call &call) { layerNorm(call, false); };
  return {{"LayerNormalization", [](Call &call) { layerNorm(call, true); }},
          {"RMSNormalization", rmsNorm},
          {"SimplifiedLayerNormalization", rmsNorm},
          {microsoft + "SimplifiedLayerNormalization", rmsNorm},
          {microsoft + "SkipLayerNormalization", [](Call &call) { skipLayerNorm(call, true); }},
          {microsoft + "SkipSimplifiedLayerNormalization",
           [](Call &call) { skipLayerNorm(call, false); }},
          {"InstanceNormalization", instanceNorm},
          {"GroupNormalization", groupNorm},
          {"BatchNormalization", batchNorm, 7},
          {"LpNormalization", lpNorm},
          {"LRN", localResponseNorm}};
}

} // namespace mpk::onnx
