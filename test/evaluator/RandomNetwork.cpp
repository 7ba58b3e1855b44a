#include "test/evaluator/RandomNetwork.h"

#include "runtime/formats/Shape.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>
#include <set>

using nlohmann::json;

namespace mpk::test {
namespace {

constexpr int64_t kMostElements = 6000;

struct Tensor {
  std::string name;
  Shape shape;

  int64_t rank() const { return std::ssize(shape); }
};

class Generator {
public:
  explicit Generator(uint64_t seed) : random(seed) {}

  std::string generate() {
    using Step = Tensor (Generator::*)(Tensor);
    const std::vector<Step> steps = {
        &Generator::activate,  &Generator::combine,   &Generator::combine, &Generator::multiply,
        &Generator::multiply,  &Generator::convolve,  &Generator::pool,    &Generator::reduce,
        &Generator::normalise, &Generator::transpose, &Generator::reshape, &Generator::slice,
        &Generator::concat,    &Generator::pad,       &Generator::gather,  &Generator::accumulate};
    tensors.push_back(input(randomShape()));
    for (int count = 0; count < 24; ++count) {
      Tensor made = (this->*pick(steps))(between(0, 3) == 0 ? pick(tensors) : tensors.back());
      // Sums would otherwise grow, and shapes shrink, from step to step.
      if (between(0, 5) == 0)
        made = node("Tanh", {made.name}, made.shape);
      if (volumeOf(made.shape) > kMostElements || volumeOf(made.shape) < 8) {
        outputs.insert(made.name);
        made = input(randomShape());
      }
      tensors.push_back(made);
    }
    outputs.insert({tensors.back().name, pick(tensors).name, pick(tensors).name});
    graph["outputs"] = outputs;
    return graph.dump();
  }

private:
  int64_t between(int64_t least, int64_t most) {
    return least + int64_t(random() % (most - least + 1));
  }

  template <typename T>
  T pick(const std::vector<T> &choices) {
    return choices[random() % choices.size()];
  }

  Shape randomShape() {
    return pick<Shape>({{between(2, 70), between(4, 80)},
                        {between(1, 4), between(2, 33), between(4, 40)},
                        {between(1, 2), between(2, 9), between(3, 14), between(3, 14)},
                        {between(1, 3), between(300, 1500)}});
  }

  std::string freshName() { return fmt::format("t{}", names++); }

  Tensor input(const Shape &shape) {
    graph["inputs"].push_back({{"name", freshName()}, {"dtype", "f32"}, {"shape", shape}});
    return {graph["inputs"].back()["name"], shape};
  }

  std::string constant(const char *type, const Shape &shape, const json &values) {
    graph["constants"].push_back(
        {{"name", freshName()}, {"dtype", type}, {"shape", shape}, {"values", values}});
    return graph["constants"].back()["name"];
  }

  std::string list(const Shape &values) { return constant("i64", {std::ssize(values)}, values); }

  Tensor node(const std::string &op, const std::vector<std::string> &inputs, const Shape &shape,
              const json &attributes = json::object()) {
    graph["nodes"].push_back(
        {{"name", freshName()}, {"op", op}, {"inputs", inputs}, {"attributes", attributes}});
    return {graph["nodes"].back()["name"], shape};
  }

  /// Back to values near 1, after a sum of so many.
  Tensor scaled(const Tensor &x, int64_t terms) {
    return node("Mul", {x.name, constant("f32", {}, {1 / std::sqrt(double(terms))})}, x.shape);
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): all steps have one signature.
  Tensor activate(Tensor x) {
    return node(pick<std::string>(
                    {"Relu", "Sigmoid", "Gelu", "Abs", "Neg", "Sin", "Softsign", "HardSwish"}),
                {x.name}, x.shape);
  }

  Tensor combine(Tensor x) {
    Shape shape(x.shape.begin() + between(0, x.rank() - 1), x.shape.end());
    if (between(0, 1))
      shape[between(0, std::ssize(shape) - 1)] = 1;
    auto same = std::ranges::find(tensors, x.shape, &Tensor::shape);
    Tensor other = same->name != x.name && between(0, 2) != 0 ? *same : input(shape);
    return node(pick<std::string>({"Add", "Sub", "Mul", "Max", "Min"}), {x.name, other.name},
                x.shape);
  }

  Tensor multiply(Tensor x) {
    int64_t depth = x.shape.back();
    Shape right = between(0, 1)
                      ? Shape(x.shape.begin(), x.shape.end() - std::min<int64_t>(x.rank(), 2))
                      : Shape();
    right.insert(right.end(), {depth, between(1, depth > 100 ? 9 : 50)});
    x.shape.back() = right.back();
    return scaled(node("MatMul", {x.name, input(right).name}, x.shape), depth);
  }

  Tensor window(const char *op, Tensor x, std::vector<std::string> inputs, json attributes,
                const Shape &kernel) {
    int64_t stride = between(1, 2);
    Shape pads;
    for (size_t n = 0; n < kernel.size(); ++n) {
      pads.push_back(kernel[n] / 2);
      x.shape[2 + n] = (x.shape[2 + n] + 2 * pads.back() - kernel[n]) / stride + 1;
    }
    Shape before = pads;
    pads.insert(pads.end(), before.begin(), before.end());
    attributes.update(
        {{"kernel_shape", kernel}, {"pads", pads}, {"strides", Shape(kernel.size(), stride)}});
    inputs.insert(inputs.begin(), x.name);
    return node(op, inputs, x.shape, attributes);
  }

  Tensor convolve(Tensor x) {
    if (x.rank() < 3 || x.shape[1] > 40)
      return multiply(x);
    int64_t groups = between(0, 2) == 0 ? x.shape[1] : 1;
    Shape kernel(x.rank() - 2, between(1, 3));
    Shape weights = {groups * between(1, groups == 1 ? 12 : 2), x.shape[1] / groups};
    weights.insert(weights.end(), kernel.begin(), kernel.end());
    x.shape[1] = weights[0];
    return scaled(window("Conv", x, {input(weights).name, input({weights[0]}).name},
                         {{"group", groups}}, kernel),
                  volumeOf(weights) / weights[0]);
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): all steps have one signature.
  Tensor pool(Tensor x) {
    return x.rank() < 3 ? normalise(x)
                        : window(between(0, 1) ? "MaxPool" : "AveragePool", x, {}, json::object(),
                                 Shape(x.rank() - 2, between(2, 3)));
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): all steps have one signature.
  Tensor reduce(Tensor x) {
    int64_t axis = between(0, x.rank() - 1);
    Shape kept = x.shape;
    kept[axis] = 1;
    Tensor reduced = node(pick<std::string>({"ReduceMean", "ReduceMax", "ReduceLogSumExp"}),
                          {x.name, list({axis})}, kept);
    return between(0, 1) ? reduced : node("Sub", {x.name, reduced.name}, x.shape);
  }

  Tensor normalise(Tensor x) {
    if (between(0, 1))
      return node(between(0, 1) ? "Softmax" : "LogSoftmax", {x.name}, x.shape,
                  {{"axis", between(0, x.rank() - 1)}});
    return node(between(0, 1) ? "LayerNormalization" : "RMSNormalization",
                {x.name, input({x.shape.back()}).name}, x.shape, {{"epsilon", 0.1}});
  }

  Tensor transpose(Tensor x) {
    Shape order(x.rank()), shape;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    for (int64_t axis : order)
      shape.push_back(x.shape[axis]);
    return node("Transpose", {x.name}, shape, {{"perm", order}});
  }

  Tensor reshape(Tensor x) {
    Shape shape(between(2, 4), 1);
    for (int64_t rest = volumeOf(x.shape), factor = 2; rest > 1; ++factor)
      for (; rest % factor == 0; rest /= factor)
        shape[between(0, std::ssize(shape) - 1)] *= factor;
    return node("Reshape", {x.name, list(shape)}, shape);
  }

  Tensor slice(Tensor x) {
    int64_t axis = between(0, x.rank() - 1), extent = x.shape[axis],
            step = pick<int64_t>({1, 2, -1, -3});
    int64_t skipped = between(0, (extent - 1) / 2);
    x.shape[axis] = (extent - skipped - 1) / std::abs(step) + 1;
    return node("Slice",
                {x.name, list({step > 0 ? skipped : -1 - skipped}),
                 list({step > 0 ? extent : -1 - extent}), list({axis}), list({step})},
                x.shape);
  }

  Tensor concat(Tensor x) {
    int64_t axis = between(0, x.rank() - 1);
    Shape shape = x.shape;
    shape[axis] = between(0, 3);
    Tensor middle = input(shape);
    shape[axis] += 2 * x.shape[axis];
    return node("Concat", {activate(x).name, middle.name, x.name}, shape, {{"axis", axis}});
  }

  Tensor pad(Tensor x) {
    int64_t axis = between(0, x.rank() - 1);
    Shape pads = {between(0, 3), between(0, 3)};
    x.shape[axis] += pads[0] + pads[1];
    return node("Pad", {x.name, list(pads), "", list({axis})}, x.shape,
                {{"mode", pick<std::string>({"constant", "edge", "reflect", "wrap"})}});
  }

  Tensor gather(Tensor x) {
    int64_t axis = between(0, x.rank() - 1);
    Shape indices(between(1, 14));
    std::ranges::generate(indices, [&] { return between(-x.shape[axis], x.shape[axis] - 1); });
    x.shape[axis] = std::ssize(indices);
    return node("Gather", {x.name, list(indices)}, x.shape, {{"axis", axis}});
  }

  Tensor accumulate(Tensor x) {
    int64_t axis = between(0, x.rank() - 1);
    return scaled(node("CumSum", {x.name, list({axis})}, x.shape, {{"reverse", between(0, 1)}}),
                  x.shape[axis]);
  }

  std::mt19937_64 random;
  json graph = {{"format", "mpk.graph"}, {"version", 2}, {"constants", json::array()}};
  std::vector<Tensor> tensors;
  std::set<std::string> outputs;
  int names = 0;
};

} // namespace

std::string makeRandomNetwork(uint64_t seed) { return Generator(seed).generate(); }

} // namespace mpk::test
