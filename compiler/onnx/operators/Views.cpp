// Operators that only move elements, to places that do not depend on data.

#include "compiler/onnx/Operators.h"

#include <algorithm>
#include <numeric>

namespace mpk::onnx {
namespace {

using namespace formula;

void reshape(Call &call) {
  Value x = call.input(0);
  const Shape given = call.constantIntegers(1);
  Shape shape = given;
  bool keepsZeros = call.flag("allowzero");
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 0 && !keepsZeros)
      shape[axis] = x.shape[axisOf(int64_t(axis), x.rank())];
  if (auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    int64_t rest = checkedVolume(shape).value_or(0);
    *open = rest == 0 ? -1 : x.volume() / rest;
  }
  if (checkedVolume(shape) != x.volume())
    throw BadInput("cannot reshape {} to {}", describe(x.shape), describe(given));
  call.give(0, call.builder.reshape(x, shape));
}

void flattenAt(Call &call) {
  Value x = call.input(0);
  int64_t given = call.integer("axis", 1);
  size_t axis = given == x.rank() ? given : axisOf(given, x.rank());
  call.give(0, call.builder.reshape(
                   x, {volumeOf(part(x.shape, 0, axis)), volumeOf(part(x.shape, axis))}));
}

void squeeze(Call &call) {
  Value x = call.input(0);
  std::vector<size_t> axes = axesOf(call.list("axes", 1).value_or(Shape()), x.rank());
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
  Shape shape = broadcast(x.shape, call.constantIntegers(1));
  call.give(0, shape == x.shape ? x : call.builder.compute(x.type, shape, x));
}

void tile(Call &call) {
  Value x = call.input(0);
  Shape shape = call.constantIntegers(1);
  checkShape(shape);
  if (std::ssize(shape) != x.rank())
    throw BadInput("expected repeats for {} axes, found {}", x.rank(), describe(shape));
  std::ranges::transform(shape, x.shape, shape.begin(), std::multiplies());
  call.give(x.type, shape, [&](Exprs i) {
    for (size_t axis = 0; axis < i.size(); ++axis)
      i[axis] = i[axis] % x.shape[axis];
    return x(i);
  });
}

void slice(Call &call) {
  Value x = call.input(0);
  Shape starts = call.list("starts", 1).value_or(Shape());
  Shape ends = call.list("ends", 2).value_or(Shape());
  Shape leading(starts.size());
  std::iota(leading.begin(), leading.end(), 0);
  std::vector<size_t> axes = axesOf(call.list("axes", 3).value_or(leading), x.rank());
  Shape steps = call.has(4) ? call.constantIntegers(4) : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size() || std::ranges::count(steps, 0) != 0)
    throw BadInput("expected as many ends, axes and steps as starts, and no step of 0");
  Shape shape = x.shape;
  for (size_t n = 0; n < axes.size(); ++n) {
    int64_t extent = x.shape[axes[n]];
    int64_t step = steps[n] = std::clamp(steps[n], -kMaxVolume, kMaxVolume);
    auto place = [&](int64_t index, int64_t least) {
      return std::min(std::max(index < 0 ? index + extent : index, least), extent - (step < 0));
    };
    starts[n] = place(starts[n], 0);
    int64_t span = place(ends[n], -(step < 0)) - starts[n];
    shape[axes[n]] = std::max<int64_t>((span + step + (step < 0 ? 1 : -1)) / step, 0);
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
  Shape pads = call.list("pads", 1).value_or(Shape());
  Expr filler =
      call.scalar(2, call.builder.pool().number(isHalf(x.type) ? ElementType::F32 : x.type,
                                                call.real("value", 0)));
  Shape all(x.rank());
  std::iota(all.begin(), all.end(), 0);
  std::vector<size_t> axes = axesOf(call.has(3) ? call.constantIntegers(3) : all, x.rank());
  if (pads.size() != 2 * axes.size() || std::ranges::any_of(pads, [](int64_t each) {
        return each < -kMaxVolume || each > kMaxVolume;
      }))
    throw BadInput("expected two pads for each of {} axes, found {}", axes.size(), describe(pads));
  Shape shape = x.shape;
  for (size_t n = 0; n < axes.size(); ++n)
    shape[axes[n]] += pads[n] + pads[n + axes.size()];
  call.give(x.type, shape, [&](Exprs i) {
    Expr isKept = call.builder.pool().number(ElementType::Bool, 1);
    for (size_t n = 0; n < axes.size(); ++n) {
      // Negative pads cut first.
      int64_t cut = std::max<int64_t>(-pads[n], 0);
      int64_t kept = x.shape[axes[n]] - cut + std::min<int64_t>(pads[n + axes.size()], 0);
      Expr index = i[axes[n]] - (pads[n] + cut);
      isKept = isKept & isInside(index, kept);
      i[axes[n]] = paddedIndex(mode, index, std::max<int64_t>(kept, 1)) + cut;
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
  Shape shape = with(parts[0].shape, axis, 0);
  for (const Value &each : parts) {
    if (each.rank() != parts[0].rank() || with(each.shape, axis, shape[axis]) != shape)
      throw BadInput("cannot join {} and {} along axis {}", describe(parts[0].shape),
                     describe(each.shape), axis);
    shape[axis] += each.shape[axis];
  }
  if (parts.size() > kMostParts) {
    std::vector<Value> stages;
    for (size_t first = 0; first < parts.size(); first += kMostParts)
      stages.push_back(concatenate(builder, part(parts, first, first + kMostParts), axis));
    return concatenate(builder, stages, axis);
  }
  return builder.compute(parts[0].type, shape, [&](const Exprs &i) {
    Expr chosen;
    int64_t end = shape[axis];
    for (auto each = parts.rbegin(); each != parts.rend(); end -= each++->shape[axis]) {
      if (each->shape[axis] == 0)
        continue;
      Expr element = (*each)(with(i, axis, i[axis] - (end - each->shape[axis])));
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
