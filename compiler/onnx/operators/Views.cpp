// Operators that only move elements, to places that do not depend on data.

#include "compiler/onnx/Operators.h"

#include <algorithm>
#include <numeric>

namespace mpk::onnx {
namespace {

using namespace formula;

void reshape(Call &call) {
  Value x = call.input(0);
  const Shape given = call.extents(1);
  Shape shape = given;
  bool keepsZeros = call.flag("allowzero");
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 0 && !keepsZeros)
      shape[axis] = x.shape[axisOf(int64_t(axis), x.rank())];
  if (auto open = std::ranges::find(shape, -1); open != shape.end()) {
    int64_t rest = checkedVolume(with(shape, open - shape.begin(), 1)).value_or(0);
    if (rest != 0)
      *open = call.builder.lengths.inferExtent(x.shape, shape).value_or(x.volume() / rest);
  }
  if (checkedVolume(shape) != x.volume())
    throw BadInput("cannot reshape {} to {}", describe(x.shape), describe(given));
  call.give(0, call.builder.reshape(x, shape));
}

void flattenAt(Call &call) {
  Value x = call.input(0);
  int64_t given = call.integer("axis", 1);
  size_t axis = given == x.rank() ? given : axisOf(given, x.rank());
  Lengths &lengths = call.builder.lengths;
  call.give(0, call.builder.reshape(x, {lengths.joinedExtent(part(x.shape, 0, axis)),
                                        lengths.joinedExtent(part(x.shape, axis))}));
}

void squeeze(Call &call) {
  Value x = call.input(0);
  std::vector<size_t> axes = axesOf(call.list("axes", 1).value_or(Shape()), x.rank());
  // Its rank would change where a length is 1.
  if (axes.empty())
    call.expectFixedInputs();
  Shape shape;
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    bool isNamed = std::ranges::count(axes, axis) != 0;
    if (isNamed && x.shape[axis] != 1)
      throw BadInput("axis {} of {} does not have the extent 1", axis, describe(x.shape));
    if (!isNamed && (!axes.empty() || x.shape[axis] != 1))
      shape.push_back(x.shape[axis]);
  }
  call.give(0, call.builder.reshape(x, shape));
}

void unsqueeze(Call &call) {
  Value x = call.input(0);
  Shape given = call.list("axes", 1).value_or(Shape());
  std::vector<size_t> axes = axesOf(given, x.rank() + std::ssize(given));
  std::ranges::sort(axes);
  Shape shape = x.shape;
  for (size_t axis : axes)
    shape.insert(shape.begin() + axis, 1);
  call.give(0, call.builder.reshape(x, shape));
}

void permute(Call &call) {
  Value x = call.input(0);
  Shape reversed(x.rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  Shape order = call.find<Shape>("perm").value_or(reversed);
  if (std::ssize(order) != x.rank())
    throw BadInput("expected a perm of the {} axes, found {}", x.rank(), describe(order));
  call.give(0, transpose(call.builder, x, axesOf(order, x.rank())));
}

void expand(Call &call) {
  Value x = call.input(0);
  Shape shape = broadcast(x.shape, call.extents(1));
  call.give(0, shape == x.shape ? x : call.builder.compute(x.type, shape, x));
}

void tile(Call &call) {
  Value x = call.input(0);
  Shape shape = call.extents(1);
  call.builder.tensors.check(shape);
  if (std::ssize(shape) != x.rank())
    throw BadInput("expected repeats for {} axes, found {}", x.rank(), describe(shape));
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = call.builder.lengths.joinedExtent({shape[axis], x.shape[axis]});
  call.give(x.type, shape, [&](Exprs i) {
    for (size_t axis = 0; axis < i.size(); ++axis)
      i[axis] = i[axis] % x.shape[axis];
    return x(i);
  });
}

void slice(Call &call) {
  Value x = call.input(0);
  Exprs starts = call.sizes("starts", 1), ends = call.sizes("ends", 2);
  Shape leading(starts.size());
  std::iota(leading.begin(), leading.end(), 0);
  std::vector<size_t> axes = axesOf(call.list("axes", 3).value_or(leading), x.rank());
  Shape steps = call.has(4) ? call.constantIntegers(4) : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size() || std::ranges::count(steps, 0) != 0)
    throw BadInput("expected as many ends, axes and steps as starts, and no step of 0");
  Shape shape = x.shape;
  for (size_t n = 0; n < axes.size(); ++n) {
    Expr extent = call.extentOf(x, axes[n]);
    int64_t step = steps[n] = std::clamp(steps[n], -kMaxVolume, kMaxVolume);
    auto place = [&](Expr index, int64_t least) {
      Symbolic &symbolic = call.builder.symbolic;
      index = symbolic.choose(select(below(index, 0), index + extent, index));
      return symbolic.choose(lesser(greater(index, least), extent - int(step < 0)),
                             extent.is(Op::Constant));
    };
    starts[n] = place(starts[n], 0);
    Expr span = (place(ends[n], -int(step < 0)) - starts[n]) * (step < 0 ? -1 : 1);
    shape[axes[n]] =
        call.builder.extentFor(greater((span + (std::abs(step) - 1)) / std::abs(step), 0));
  }
  call.give(x.type, shape, [&](Exprs i) {
    for (size_t n = 0; n < axes.size(); ++n)
      i[axes[n]] = i[axes[n]] * steps[n] + starts[n];
    return x(i);
  });
}

void concat(Call &call) {
  std::vector<Value> parts = {call.input(0)};
  for (size_t n = 1; n < call.inputCount(); ++n)
    parts.push_back(call.inputLike(n, parts[0]));
  call.give(0, concatenate(call.builder, parts, axisOf(call.integer("axis"), parts[0].rank())));
}

void split(Call &call) {
  Value x = call.input(0);
  size_t axis = axisOf(call.integer("axis", 0), x.rank());
  call.builder.lengths.expectFixed({x.shape[axis]});
  int64_t parts = std::ssize(call.results);
  call.expectDefault("num_outputs", parts);
  Shape even;
  for (int64_t n = 0, each = (x.shape[axis] + parts - 1) / std::max<int64_t>(parts, 1); n < parts;
       ++n)
    even.push_back(std::clamp<int64_t>(x.shape[axis] - n * each, 0, each));
  Shape sizes = call.list("split", 1).value_or(even);
  if (std::ssize(sizes) != parts ||
      std::ranges::any_of(sizes, [&](int64_t size) { return size < 0 || size > x.shape[axis]; }) ||
      std::reduce(sizes.begin(), sizes.end()) != x.shape[axis])
    throw BadInput("expected {} sizes that add up to {}, found {}", parts, x.shape[axis],
                   describe(sizes));
  for (int64_t n = 0, first = 0; n < parts; first += sizes[n++])
    call.give(n, call.builder.compute(x.type, with(x.shape, axis, sizes[n]), [&](const Exprs &i) {
      return x(with(i, axis, i[axis] + first));
    }));
}

/// For an index from -kMaxVolume.
Expr paddedIndex(const std::string &mode, Expr index, int64_t extent) {
  int64_t period = mode == "wrap" ? extent : 2 * (extent - 1);
  if (mode == "constant" || mode == "edge" || period < 1)
    return clamp(index, 0, extent - 1);
  Expr phase = (index + (std::max<int64_t>(-index->range.low, 0) / period + 1) * period) % period;
  return mode == "wrap" ? phase : lesser(phase, period - phase);
}

void pad(Call &call) {
  Value x = call.input(0);
  std::string mode = call.choice("mode", {"constant", "edge", "reflect", "wrap"});
  Exprs pads = call.sizes("pads", 1);
  Expr filler =
      call.scalar(2, call.builder.pool().number(isHalf(x.type) ? ElementType::F32 : x.type,
                                                call.real("value", 0)));
  Shape all(x.rank());
  std::iota(all.begin(), all.end(), 0);
  std::vector<size_t> axes = axesOf(call.has(3) ? call.constantIntegers(3) : all, x.rank());
  if (pads.size() != 2 * axes.size() || std::ranges::any_of(pads, [](Expr each) {
        return !each->range.isWithin({-kMaxVolume, kMaxVolume});
      }))
    throw BadInput("expected two pads within {} for each of {} axes, found {} pads", kMaxVolume,
                   axes.size(), pads.size());
  Shape shape = x.shape;
  for (size_t n = 0; n < axes.size(); ++n) {
    Expr before = pads[n] = call.builder.symbolic.choose(pads[n]);
    Expr after = pads[n + axes.size()] = call.builder.symbolic.choose(pads[n + axes.size()]);
    shape[axes[n]] = call.builder.extentFor(call.extentOf(x, axes[n]) + before + after);
    if (mode != "constant" && (!before.isConstant(0) || !after.isConstant(0)))
      call.builder.lengths.expectFixed(
          {x.shape[axes[n]], call.builder.extentFor(before), call.builder.extentFor(after)});
  }
  call.give(x.type, shape, [&](Exprs i) {
    Expr isKept = call.builder.pool().number(ElementType::Bool, 1);
    for (size_t n = 0; n < axes.size(); ++n) {
      // Negative pads cut first.
      Expr cut = greater(-pads[n], 0);
      Expr kept = call.extentOf(x, axes[n]) - cut + lesser(pads[n + axes.size()], 0);
      Expr index = i[axes[n]] - (pads[n] + cut);
      isKept = isKept & (atMost(0, index) & below(index, kept));
      if (kept.is(Op::Constant))
        index = paddedIndex(mode, index, std::max<int64_t>(kept->value.integer, 1));
      i[axes[n]] = index + cut;
    }
    return mode == "constant" ? select(isKept, x(i), filler) : x(i);
  });
}

void triangle(Call &call) {
  Value x = call.input(0, 2);
  bool isUpper = call.flag("upper", true);
  Expr diagonal = call.scalar(1, call.integerExpr(0));
  call.give(x.type, x.shape, [&](const Exprs &i) {
    Expr offset = i.back() - i[i.size() - 2];
    return select(isUpper ? atMost(diagonal, offset) : atMost(offset, diagonal), x(i), 0);
  });
}

void moveBlocks(Call &call, bool toSpace) {
  Builder &builder = call.builder;
  Value x = call.input(0, 4, 4);
  int64_t side = call.count("blocksize");
  bool blocksFirst = call.choice("mode", {"DCR", "CRD"}) == "DCR";
  int64_t n = x.shape[0], c = x.shape[1], h = x.shape[2], w = x.shape[3];
  using Order = std::vector<size_t>;
  if (toSpace) {
    c /= side * side;
    x = blocksFirst
            ? transpose(builder, builder.reshape(x, {n, side, side, c, h, w}), {0, 3, 4, 1, 5, 2})
            : transpose(builder, builder.reshape(x, {n, c, side, side, h, w}), {0, 1, 4, 2, 5, 3});
    return call.give(0, builder.reshape(x, {n, c, h * side, w * side}));
  }
  x = transpose(builder, builder.reshape(x, {n, c, h / side, side, w / side, side}),
                blocksFirst ? Order{0, 3, 5, 1, 2, 4} : Order{0, 1, 3, 5, 2, 4});
  call.give(0, builder.reshape(x, {n, c * side * side, h / side, w / side}));
}

} // namespace

Value transpose(Builder &builder, const Value &value, const std::vector<size_t> &order) {
  Shape shape;
  for (size_t axis : order)
    shape.push_back(value.shape[axis]);
  return builder.compute(value.type, shape, [&](const Exprs &i) {
    Exprs source(i.size());
    for (size_t n = 0; n < i.size(); ++n)
      source[order[n]] = i[n];
    return value(source);
  });
}

Value concatenate(Builder &builder, std::vector<Value> parts, size_t axis) {
  // A task reads only so many tensors, so a long list is joined in stages.
  constexpr size_t kMostParts = 8;
  auto extentOf = [&](const Value &each) { return builder.lengths.formulaOf(each.shape[axis]); };
  Shape shape = with(parts[0].shape, axis, 0);
  for (const Value &each : parts) {
    if (each.rank() != parts[0].rank() || with(each.shape, axis, shape[axis]) != shape)
      throw BadInput("cannot join {} and {} along axis {}", describe(parts[0].shape),
                     describe(each.shape), axis);
    shape[axis] = builder.extentFor(builder.lengths.formulaOf(shape[axis]) + extentOf(each));
  }
  if (parts.size() > kMostParts) {
    std::vector<Value> stages;
    for (size_t first = 0; first < parts.size(); first += kMostParts)
      stages.push_back(concatenate(builder, part(parts, first, first + kMostParts), axis));
    return concatenate(builder, stages, axis);
  }
  return builder.compute(parts[0].type, shape, [&](const Exprs &i) {
    Expr chosen;
    Expr end = builder.lengths.formulaOf(shape[axis]);
    for (auto each = parts.rbegin(); each != parts.rend(); end = end - extentOf(*each++)) {
      if (each->shape[axis] == 0)
        continue;
      Expr element = (*each)(with(i, axis, i[axis] - (end - extentOf(*each))));
      chosen = chosen ? select(below(i[axis], end), element, chosen) : element;
    }
    return chosen;
  });
}

Operators viewOperators() {
  return {{"Identity", [](Call &call) { call.give(0, call.input(0)); }},
          {"Reshape", reshape, 5},
          {"Flatten", flattenAt},
          {"Squeeze", squeeze},
          {"Unsqueeze", unsqueeze},
          {"Transpose", permute},
          {"Expand", expand},
          {"Tile", tile, 6},
          {"Slice", slice},
          {"Concat", concat},
          {"Split", split},
          {"Pad", pad, 2},
          {"Trilu", triangle},
          {"DepthToSpace", [](Call &call) { moveBlocks(call, true); }},
          {"SpaceToDepth", [](Call &call) { moveBlocks(call, false); }}};
}

} // namespace mpk::onnx
