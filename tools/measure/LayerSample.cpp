#include "tools/measure/LayerSample.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace mpk {
namespace {

constexpr double kFlopsPerByte = 128;
/// More of the layers would add little accuracy.
constexpr double kLargestShare = 0.5;
/// A sample with more of them saves too little for its error.
constexpr double kWorthwhileShare = 0.8;

/// The first `count` layers, in groups that run the same code and read as much.
std::vector<std::vector<size_t>> kindsOf(const LayerStack &stack, std::span<const Work> works,
                                         size_t count) {
  std::vector<std::vector<size_t>> kinds;
  for (size_t layer = 0; layer < count; ++layer) {
    auto kind = std::ranges::find_if(kinds, [&](const std::vector<size_t> &layers) {
      return stack.areAlike(layers.front(), layer) &&
             works[layers.front()].bytes == works[layer].bytes;
    });
    (kind == kinds.end() ? kinds.emplace_back() : *kind).push_back(layer);
  }
  return kinds;
}

} // namespace

std::vector<double> effortByOperator(const Program &program, const StepShape &shape) {
  const Plan &plan = program.mainPlan();
  std::vector<double> efforts;
  for (Work work : workByOperator(program, plan, shape))
    efforts.push_back(static_cast<double>(work.bytes) +
                      static_cast<double>(work.flops) / kFlopsPerByte);
  if (shape.isPrompt)
    return efforts;
  // Every linear task stages all the activations.
  for (const Task &task : plan.tasks)
    if (const Operator &op = plan.operators[task.source]; op.kind == "linear")
      efforts[task.source] += static_cast<double>(
          shape.rows() * program.buffers[op.operand("input").value()].rowBytes());
  return efforts;
}

std::optional<LayerSample> LayerSample::of(const LayerStack &stack, const Program &whole,
                                           const StepShape &shape, double effort,
                                           int64_t baseBytes) {
  std::vector<Work> byOperator = workByOperator(whole, whole.mainPlan(), shape);
  std::vector<Work> works;
  for (size_t layer = 0; layer < stack.size(); ++layer) {
    Range operators = stack.operatorsOf(layer);
    works.push_back(sumOf(std::span(byOperator).subspan(operators.begin, operators.size())));
  }
  std::vector<double> efforts = effortByOperator(whole, shape);
  auto effortOf = [&](size_t first, size_t last) {
    return std::accumulate(efforts.begin() + stack.operatorsOf(first).begin,
                           efforts.begin() + stack.operatorsOf(last).end, 0.0);
  };
  std::set<size_t> inBase;
  size_t left = stack.size() - 1;
  while (left > 0 && sumOf(std::span(works).subspan(left)).bytes < baseBytes)
    inBase.insert(--left);
  if (left == 0)
    return std::nullopt;

  double share = std::min(kLargestShare, effort / effortOf(0, left - 1));
  // Kinds of one weight share a cut, where their code competes for the caches as in the whole.
  std::map<double, std::set<size_t>> chosen;
  size_t timed = inBase.size() + 1;
  for (const std::vector<size_t> &kind : kindsOf(stack, works, left)) {
    auto all = static_cast<double>(kind.size());
    double some = std::max(1.0, std::floor(share * all));
    chosen[all / some].insert(kind.begin(), kind.begin() + std::lround(some));
    timed += std::lround(some);
  }
  if (static_cast<double>(timed) > kWorthwhileShare * static_cast<double>(stack.size()))
    return std::nullopt;

  // The last layer's own work has the head's in it, so its neighbour stands for it.
  double lastEffort = effortOf(stack.size() - 2, stack.size() - 2);
  LayerSample sample{stack.cut(inBase),
                     effortOf(left, stack.size() - 1),
                     {{stack.cut({}), 0, lastEffort}},
                     static_cast<int64_t>(timed)};
  for (const auto &[weight, layers] : chosen) {
    double added = 0;
    for (size_t layer : layers)
      added += effortOf(layer, layer);
    sample.terms.push_back({stack.cut(layers), weight, lastEffort + added});
    sample.terms.front().weight -= weight;
  }
  return sample;
}

} // namespace mpk
