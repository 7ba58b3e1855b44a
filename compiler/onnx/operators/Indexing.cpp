// Operators that take indices from data.

#include "compiler/onnx/Operators.h"

#include <algorithm>

namespace mpk::onnx {
namespace {

using namespace formula;

void gather(Call &call) {
  Value x = call.input(0);
  Value indices = call.input(1);
  size_t axis = axisOf(call.integer("axis", 0), x.rank());
  size_t after = axis + indices.rank();
  call.give(x.type, joined(joined(part(x.shape, 0, axis), indices.shape), part(x.shape, axis + 1)),
            [&](const Exprs &i) {
              Expr index = indexInto(x, axis, indices(part(i, axis, after)));
              return x(joined(joined(part(i, 0, axis), {index}), part(i, after)));
            });
}

Value takeElementIndices(Call &call, const Value &x, size_t axis) {
  Value indices = call.input(1, x.rank(), x.rank());
  for (size_t other = 0; other < x.shape.size(); ++other)
    if (other != axis && indices.shape[other] > x.shape[other])
      throw BadInput("the indices {} do not fit the data {}", describe(indices.shape),
                     describe(x.shape));
  return indices;
}

void gatherElements(Call &call) {
  Value x = call.input(0);
  size_t axis = axisOf(call.integer("axis", 0), x.rank());
  Value indices = takeElementIndices(call, x, axis);
  call.give(x.type, indices.shape,
            [&](const Exprs &i) { return x(with(i, axis, indexInto(x, axis, indices(i)))); });
}

/// The indices into `x`, from `firstAxis` on, that the last axis of `indices` holds at `place`.
Exprs tupleAt(const Value &indices, const Exprs &place, const Value &x, int64_t firstAxis) {
  indices.builder->lengths.expectFixed({indices.shape.back()});
  Exprs tuple;
  for (int64_t n = 0; n < indices.shape.back(); ++n)
    tuple.push_back(
        indexInto(x, firstAxis + n, indices(joined(place, {indices.builder->pool().integer(n)}))));
  return tuple;
}

Shape shapeOfSlices(const Value &x, const Value &indices, int64_t batch) {
  if (batch < 0 || batch >= indices.rank() || batch + indices.shape.back() > x.rank() ||
      part(x.shape, 0, batch) != part(indices.shape, 0, batch))
    throw BadInput("the indices {} do not fit the data {}", describe(indices.shape),
                   describe(x.shape));
  return joined(part(indices.shape, 0, indices.rank() - 1),
                part(x.shape, batch + indices.shape.back()));
}

void gatherSlices(Call &call) {
  Value x = call.input(0);
  Value indices = call.input(1, 1);
  int64_t batch = call.integer("batch_dims", 0);
  size_t outer = indices.rank() - 1;
  call.give(x.type, shapeOfSlices(x, indices, batch), [&](const Exprs &i) {
    return x(joined(joined(part(i, 0, batch), tupleAt(indices, part(i, 0, outer), x, batch)),
                    part(i, outer)));
  });
}

/// Each element looks through the `count` updates that could be its own, so no two tasks write one.
void scatter(Call &call, const Value &x, int64_t count,
             const std::function<Expr(const Exprs &, Expr)> &hits,
             const std::function<Expr(const Exprs &, Expr)> &update) {
  const std::map<std::string, Op> combiners = {
      {"add", Op::Add}, {"mul", Op::Mul}, {"max", Op::Max}, {"min", Op::Min}};
  auto combiner = combiners.find(call.choice("reduction", {"none", "add", "mul", "max", "min"}));
  call.give(x.type, x.shape, [&](const Exprs &i) {
    if (combiner == combiners.end()) {
      Expr last =
          call.builder.reduce(Op::Max, count, [&](Expr k) { return select(hits(i, k), k, -1); });
      return select(below(last, 0), x(i), update(i, clamp(last, 0, count)));
    }
    Op op = combiner->second;
    return apply(op, {x(i), call.builder.reduce(op, count, [&](Expr k) {
                        return select(hits(i, k), update(i, k),
                                      identityOf(op, call.builder.pool(), x(i)->type));
                      })});
  });
}

void scatterElements(Call &call) {
  Value x = call.input(0);
  size_t axis = axisOf(call.integer("axis", 0), x.rank());
  Value indices = takeElementIndices(call, x, axis);
  Value updates = call.inputLike(2, x);
  expectShape("updates", updates, indices.shape);
  auto hits = [&](const Exprs &i, Expr k) {
    Expr hit = equals(indexInto(x, axis, indices(with(i, axis, k))), i[axis]);
    for (size_t other = 0; other < i.size(); ++other)
      if (other != axis)
        hit = hit & below(i[other], call.extentOf(indices, other));
    return hit;
  };
  scatter(call, x, indices.shape[axis], hits,
          [&](const Exprs &i, Expr k) { return updates(with(i, axis, k)); });
}

/// An assignment to a block, as exporters write `mask[..., :length] = part`: each index counts
/// along one axis of the updates, or stays the same. So an element knows its update without a
/// search.
void assignBlock(Call &call, const Value &x, const Value &indices, const Value &updates) {
  Builder &builder = call.builder;
  call.choice("reduction", {"none"});
  Exprs place;
  for (int64_t extent : part(indices.shape, 0, indices.rank() - 1))
    place.push_back(builder.pool().freshIndex(extent));
  Exprs starts = tupleAt(indices, place, x, 0);
  // For each axis of the updates, the axis of `x` that it lies along.
  std::map<size_t, size_t> along;
  bool isBlock = true;
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    starts[axis] = builder.symbolic.flat(starts[axis]);
    auto counts = [&](Expr index) { return starts[axis].dependsOn(index); };
    if (auto own = std::ranges::find_if(place, counts); own != place.end()) {
      starts[axis] = starts[axis] - *own;
      isBlock &=
          along.emplace(own - place.begin(), axis).second && std::ranges::none_of(place, counts);
    }
  }
  if (!isBlock || std::ssize(along) !=
                      std::ranges::count(place, Op::Index, [](Expr index) { return index->op; }))
    throw BadInput("along an axis of positions, it may only assign to a block");

  call.give(x.type, x.shape, [&](const Exprs &i) {
    Exprs source = place, ends(starts.size(), call.integerExpr(1));
    for (auto [own, axis] : along) {
      source[own] = i[axis] - starts[axis];
      ends[axis] = call.extentOf(indices, own);
    }
    Expr isAssigned = builder.pool().number(ElementType::Bool, 1);
    for (size_t axis = 0; axis < starts.size(); ++axis)
      isAssigned =
          isAssigned & atMost(starts[axis], i[axis]) & below(i[axis] - starts[axis], ends[axis]);
    return select(isAssigned, updates(joined(source, part(i, starts.size()))), x(i));
  });
}

void scatterSlices(Call &call) {
  Value x = call.input(0);
  Value indices = call.input(1, 1);
  Value updates = call.inputLike(2, x);
  expectShape("updates", updates, shapeOfSlices(x, indices, 0));
  Shape outer = part(indices.shape, 0, indices.rank() - 1);
  if (call.builder.lengths.varies(outer))
    return assignBlock(call, x, indices, updates);
  auto hits = [&](const Exprs &i, Expr k) {
    Expr hit = equals(k, k);
    for (size_t axis = 0; Expr index : tupleAt(indices, unflatten(k, outer), x, 0))
      hit = hit & equals(index, i[axis++]);
    return hit;
  };
  scatter(call, x, volumeOf(outer), hits, [&](const Exprs &i, Expr k) {
    return updates(joined(unflatten(k, outer), part(i, indices.shape.back())));
  });
}

void oneHot(Call &call) {
  Value indices = call.input(0);
  call.scalar(1);
  int64_t depth =
      convert(Scalar::ofReal(call.constantReals(1)[0]), ElementType::F64, ElementType::I64).integer;
  Value values = call.input(2);
  expectShape("values", values, {2});
  size_t axis = axisOf(call.integer("axis", -1), indices.rank() + 1);
  call.give(
      values.type, joined(joined(part(indices.shape, 0, axis), {depth}), part(indices.shape, axis)),
      [&](const Exprs &i) {
        Expr index = cast(ElementType::I64, indices(joined(part(i, 0, axis), part(i, axis + 1))));
        Expr isHot =
            equals(index, i[axis]) | (equals(index, i[axis] - depth) & int(call.opset >= 11));
        return values({cast(ElementType::I64, isHot)});
      });
}

} // namespace

Expr checkedIndex(Expr index, int64_t extent) {
  if (isReal(index->type))
    throw BadInput("expected indices of an integer type, found {}", toString(index->type));
  return binary(Op::Checked, cast(ElementType::I64, index), extent);
}

Expr indexInto(const Value &x, size_t axis, Expr index) {
  const Builder &builder = *x.builder;
  int64_t extent = x.shape[axis];
  Expr checked = checkedIndex(index, extent);
  index = cast(ElementType::I64, index);
  if (builder.lengths.varies(extent))
    return select(below(index, 0), index + builder.lengths.formulaOf(extent), index);
  builder.symbolic.keepInside(index, extent);
  return checked;
}

Operators indexingOperators() {
  return {{"Gather", gather},
          {"GatherElements", gatherElements},
          {"GatherND", gatherSlices},
          {"Scatter", scatterElements},
          {"ScatterElements", scatterElements},
          {"ScatterND", scatterSlices},
          {"OneHot", oneHot}};
}

} // namespace mpk::onnx
