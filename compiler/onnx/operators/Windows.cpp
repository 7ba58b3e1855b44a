// Convolutions and pools.

#include "compiler/onnx/Operators.h"
#include "support/Arithmetic.h"

#include <algorithm>

namespace mpk::onnx {
namespace {

using namespace formula;

/// How a window moves along one spatial axis.
struct Sweep {
  int64_t input;
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;
  int64_t output = 0;

  int64_t span() const { return (size - 1) * dilation + 1; }

  void padBy(int64_t total, bool moreAfter) {
    before = moreAfter ? total >> 1 : total - (total >> 1);
    after = total - before;
  }
};

Shape listFor(Call &call, const char *attribute, size_t count, int64_t least) {
  Shape list = call.find<Shape>(attribute).value_or(Shape(count, least));
  if (list.size() != count ||
      std::ranges::any_of(list, [&](int64_t each) { return each < least || each > kMaxVolume; }))
    throw BadInput("expected {} {} from {}, found {}", count, attribute, least, describe(list));
  return list;
}

class Window {
public:
  Window(Call &call, const Value &x, Shape kernel) : kernel(std::move(kernel)) {
    size_t count = x.rank() - 2;
    checkShape(this->kernel);
    if (this->kernel.size() != count || volumeOf(this->kernel) == 0)
      throw BadInput("expected a kernel with {} axes, found {}", count, describe(this->kernel));
    Shape strides = listFor(call, "strides", count, 1);
    Shape dilations = listFor(call, "dilations", count, 1);
    Shape pads = listFor(call, "pads", 2 * count, 0);
    padding = call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
    if (padding == "VALID")
      std::ranges::fill(pads, 0);
    for (size_t n = 0; n < count; ++n)
      sweeps.push_back(
          {x.shape[2 + n], this->kernel[n], strides[n], dilations[n], pads[n], pads[count + n]});
    call.builder.lengths.expectFixed(joined(this->kernel, {x.shape[1]}));
    for (const Sweep &sweep : sweeps)
      if (sweep.size != 1 || sweep.stride != 1 || sweep.before != 0 || sweep.after != 0)
        call.builder.lengths.expectFixed({sweep.input});
  }

  bool keepsSize() const { return padding.starts_with("SAME"); }

  Shape fit(bool roundsUp) {
    Shape outputs;
    for (Sweep &sweep : sweeps) {
      if (keepsSize())
        sweep.padBy(std::max<int64_t>((divideUp(sweep.input, sweep.stride) - 1) * sweep.stride +
                                          sweep.span() - sweep.input,
                                      0),
                    padding == "SAME_UPPER");
      int64_t room = sweep.input + sweep.before + sweep.after - sweep.span() +
                     (roundsUp && !keepsSize() ? sweep.stride - 1 : 0);
      if (room < 0)
        throw BadInput("a window of {} does not fit an axis of {}", sweep.span(), sweep.input);
      sweep.output = room / sweep.stride + 1;
      // A window must not start in the padding at the end.
      if (roundsUp && (sweep.output - 1) * sweep.stride >= sweep.input + sweep.before)
        --sweep.output;
      outputs.push_back(sweep.output);
    }
    return outputs;
  }

  struct Tap {
    Exprs place;
    Expr isInside;
  };

  /// Where tap `k` of the window at `position` is.
  Tap tap(const Exprs &position, Expr k) const {
    Tap found{unflatten(k, kernel), equals(k, k)};
    for (size_t n = 0; n < sweeps.size(); ++n) {
      found.place[n] =
          position[n] * sweeps[n].stride + found.place[n] * sweeps[n].dilation - sweeps[n].before;
      found.isInside = found.isInside & isInside(found.place[n], sweeps[n].input);
    }
    return found;
  }

  /// The same for the transposed convolution, whose windows lie in its output.
  Tap source(const Exprs &position, Expr k) const {
    Tap found{unflatten(k, kernel), equals(k, k)};
    for (size_t n = 0; n < sweeps.size(); ++n) {
      Expr start = position[n] + sweeps[n].before - found.place[n] * sweeps[n].dilation;
      Expr kept = greater(start, 0);
      found.place[n] = kept / sweeps[n].stride;
      found.isInside = found.isInside & atMost(0, start) & equals(kept % sweeps[n].stride, 0) &
                       below(found.place[n], sweeps[n].input);
    }
    return found;
  }

  Expr countTaps(const Exprs &position, bool withPadding) const {
    Expr count = position[0]->pool->integer(1);
    for (size_t n = 0; n < sweeps.size(); ++n) {
      const Sweep &sweep = sweeps[n];
      Expr start = position[n] * sweep.stride - sweep.before;
      auto tapsBelow = [&](int64_t bound) {
        return lesser((greater(bound - start, 0) + (sweep.dilation - 1)) / sweep.dilation,
                      sweep.size);
      };
      count = count * (withPadding ? tapsBelow(sweep.input + sweep.after)
                                   : tapsBelow(sweep.input) - tapsBelow(0));
    }
    return count;
  }

  Shape kernel;
  std::string padding;
  std::vector<Sweep> sweeps;
};

Shape fitTransposed(Call &call, Window &window) {
  size_t count = window.sweeps.size();
  Shape extra = listFor(call, "output_padding", count, 0);
  std::optional<Shape> wanted = call.find<Shape>("output_shape");
  if (wanted)
    checkShape(*wanted);
  if (wanted && wanted->size() < count)
    throw BadInput("expected an output_shape with {} axes, found {}", count, describe(*wanted));
  Shape outputs;
  for (size_t n = 0; n < count; ++n) {
    Sweep &sweep = window.sweeps[n];
    int64_t full = sweep.stride * (sweep.input - 1) + extra[n] + sweep.span();
    outputs.push_back(wanted               ? (*wanted)[wanted->size() - count + n]
                      : window.keepsSize() ? sweep.input * sweep.stride
                                           : full - sweep.before - sweep.after);
    if (wanted || window.keepsSize())
      sweep.padBy(std::max<int64_t>(full - outputs[n], 0), window.padding == "SAME_UPPER");
  }
  return outputs;
}

/// The groups are an axis of their own, so that each is a plain product.
void convolve(Call &call, bool isTransposed) {
  Builder &builder = call.builder;
  Value x = call.realInput(0, 3);
  call.input(1, x.rank(), x.rank());
  Value weights = call.inputLike(1, x);
  Window window(call, x, part(weights.shape, 2));
  int64_t groups = call.find<int64_t>("group") ? call.count("group") : 1;
  int64_t inputs = x.shape[1] / groups;
  int64_t outputs = isTransposed ? weights.shape[1] : weights.shape[0] / groups;
  if (x.shape[1] % groups != 0 ||
      call.find<Shape>("kernel_shape").value_or(window.kernel) != window.kernel ||
      part(weights.shape, 0, 2) !=
          (isTransposed ? Shape{x.shape[1], outputs} : Shape{outputs * groups, inputs}))
    throw BadInput("the weights {} do not fit the input {} in {} groups", describe(weights.shape),
                   describe(x.shape), groups);
  Shape spatial = isTransposed ? fitTransposed(call, window) : window.fit(false);
  int64_t taps = volumeOf(window.kernel);

  Value sums =
      builder.compute(x.type, joined({x.shape[0], groups, outputs}, spatial), [&](const Exprs &i) {
        return builder.sum(inputs * taps, [&](Expr k) {
          Expr channel = i[1] * inputs + k / taps;
          auto [place, isInside] =
              isTransposed ? window.source(part(i, 3), k % taps) : window.tap(part(i, 3), k % taps);
          Exprs pair = isTransposed ? Exprs{channel, i[2]} : Exprs{i[1] * outputs + i[2], k / taps};
          return weights(joined(pair, unflatten(k % taps, window.kernel))) *
                 select(isInside, x(joined({i[0], channel}, place)), 0);
        });
      });
  sums = builder.reshape(sums, joined({x.shape[0], groups * outputs}, spatial));
  if (!call.has(2))
    return call.give(0, sums);
  Value bias = call.inputLike(2, x);
  expectShape("a bias", bias, {groups * outputs});
  call.give(x.type, sums.shape, [&](const Exprs &i) { return sums(i) + bias({i[1]}); });
}

struct Pooling {
  explicit Pooling(Call &call)
      : builder(call.builder), x(call.input(0, 3)),
        window(call, x, call.find<Shape>("kernel_shape").value_or(Shape())),
        shape(joined(part(x.shape, 0, 2), window.fit(call.flag("ceil_mode")))) {}

  /// `term(element, place)` over the taps that are inside the input.
  Expr join(Op combiner, const Exprs &i,
            const std::function<Expr(Expr, const Exprs &)> &term) const {
    return builder.reduce(combiner, volumeOf(window.kernel), [&](Expr k) {
      auto [place, isInside] = window.tap(part(i, 2), k);
      place = joined(part(i, 0, 2), place);
      Expr value = term(x(place), place);
      return select(isInside, value, identityOf(combiner, builder.pool(), value->type));
    });
  }

  static Expr itself(Expr element, const Exprs & /*place*/) { return element; }

  Builder &builder;
  Value x;
  Window window;
  Shape shape;
};

void maxPool(Call &call) {
  Pooling pool(call);
  const Shape &extents = pool.x.shape;
  bool isColumnMajor = call.flag("storage_order");
  Value greatest = call.builder.compute(pool.x.type, pool.shape, [&](const Exprs &i) {
    return pool.join(Op::Max, i, Pooling::itself);
  });
  call.give(0, greatest);
  call.give(1, call.builder.compute(ElementType::I64, pool.shape, [&](const Exprs &i) {
    Expr first = pool.join(Op::Min, i, [&](Expr element, const Exprs &place) {
      return select(below(element, greatest(i)), INT64_MAX,
                    flatten(call.builder.pool(), place, extents));
    });
    if (!isColumnMajor)
      return first;
    Exprs place = unflatten(clamp(first, 0, kMaxVolume), extents);
    Shape order = extents;
    std::reverse(place.begin() + 2, place.end());
    std::reverse(order.begin() + 2, order.end());
    return flatten(call.builder.pool(), place, order);
  }));
}

void averagePool(Call &call) {
  Pooling pool(call);
  bool countsPadding = call.flag("count_include_pad");
  call.give(pool.x.type, pool.shape, [&](const Exprs &i) {
    Expr total = pool.join(Op::Add, i, Pooling::itself);
    return total / cast(total->type, pool.window.countTaps(part(i, 2), countsPadding));
  });
}

void lpPool(Call &node) {
  Pooling pool(node);
  int64_t order = node.integer("p", 2);
  node.give(pool.x.type, pool.shape, [&](const Exprs &i) {
    return binary(
        Op::Pow,
        pool.join(Op::Add, i,
                  [&](Expr x, const Exprs &) { return binary(Op::Pow, call(Op::Abs, x), order); }),
        1 / double(order));
  });
}

} // namespace

Operators windowOperators() {
  return {{"Conv", [](Call &call) { convolve(call, false); }},
          {"ConvTranspose", [](Call &call) { convolve(call, true); }},
          {"MaxPool", maxPool},
          {"AveragePool", averagePool},
          {"LpPool", lpPool, 2}};
}

} // namespace mpk::onnx
