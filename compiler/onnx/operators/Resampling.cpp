#include "compiler/onnx/Operators.h"

#include <cmath>
#include <numeric>

namespace mpk::onnx {
namespace {

using namespace formula;
using enum ElementType;

struct Stretch {
  int64_t from;
  int64_t to;
  double scale;

  /// Where an index of the result lies among those of the input.
  Expr sourceOf(Expr index, const std::string &mode) const {
    Expr place = cast(F32, index);
    if (mode == "asymmetric")
      return place / scale;
    if (to == 1 && (mode == "align_corners" || mode == "pytorch_half_pixel"))
      return like(place, 0);
    return mode == "align_corners" ? place * (from - 1) / (to - 1) : (place + 0.5) / scale - 0.5;
  }
};

Expr nearest(Expr place, const std::string &rule) {
  if (rule.starts_with("round"))
    return rule == "round_prefer_floor" ? call(Op::Ceil, place - 0.5)
                                        : call(Op::Floor, place + 0.5);
  return call(rule == "floor" ? Op::Floor : Op::Ceil, place);
}

/// One axis after another.
void resize(Call &node) {
  node.ignore({"cubic_coeff_a", "extrapolation_value"});
  node.expectDefault("antialias", 0);
  node.expectDefault("exclude_outside", 0);
  node.choice("keep_aspect_ratio_policy", {"stretch"});
  bool blends = node.choice("mode", {"nearest", "linear"}) == "linear";
  std::string mode =
      node.choice("coordinate_transformation_mode",
                  {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"});
  std::string rule =
      node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  Value x = blends ? node.realInput(0) : node.input(0);
  if (node.has(1))
    node.input(1);
  Shape all(x.rank());
  std::iota(all.begin(), all.end(), 0);
  std::vector<size_t> axes = axesOf(node.find<Shape>("axes").value_or(all), x.rank());
  std::vector<double> scales = node.has(2) ? node.constantReals(2) : std::vector<double>();
  Shape sizes = node.has(3) ? node.constantIntegers(3) : Shape();
  if (scales.size() + sizes.size() != axes.size() || (!scales.empty() && !sizes.empty()))
    throw BadInput("expected a scale or a size for each of {} axes", axes.size());

  for (size_t n = 0; n < axes.size(); ++n) {
    size_t axis = axes[n];
    int64_t from = x.shape[axis];
    Stretch stretch =
        sizes.empty()
            ? Stretch{from,
                      convert(Scalar::ofReal(float(from) * float(scales[n])), F64, I64).integer,
                      scales[n]}
            : Stretch{from, sizes[n], double(sizes[n]) / double(from)};
    if (stretch.scale == 1)
      continue;
    if (mode == "align_corners" && stretch.scale < 1 &&
        std::abs(stretch.scale * double(from) - double(stretch.to)) > 1e-6 * double(from))
      throw BadInput("ONNX's tests and onnxruntime disagree on align_corners for a scale that "
                     "shrinks {} to no whole number; give sizes instead",
                     from);
    x = node.builder.compute(x.type, with(x.shape, axis, stretch.to), [&](const Exprs &i) {
      Expr place = lesser(greater(stretch.sourceOf(i[axis], mode), 0), from - 1);
      auto at = [&](Expr index) { return x(with(i, axis, cast(I64, index))); };
      if (!blends)
        return at(nearest(place, rule));
      Expr low = call(Op::Floor, place);
      Expr share = cast(at(low)->type, place - low);
      return at(low) * (1 - share) + at(low + 1) * share;
    });
  }
  node.give(0, x);
}

} // namespace

Operators resamplingOperators() { return {{"Resize", resize, 11}}; }

} // namespace mpk::onnx
