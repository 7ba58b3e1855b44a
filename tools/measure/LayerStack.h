#ifndef MPK_TOOLS_MEASURE_LAYERSTACK_H
#define MPK_TOOLS_MEASURE_LAYERSTACK_H

#include "runtime/artifact/Artifact.h"

namespace mpk {

/// A compiled decoder as a stack of layers, any of which but the last can be left out. A *cut* has
/// the operators and tiles of the layers that it keeps, so it runs on the whole model's kernel,
/// whatever form and options that came from.
class LayerStack {
public:
  /// Empty unless each layer passes one tensor of one shape to the next, and shares no matrix with
  /// another. The artifact must outlive it.
  static std::optional<LayerStack> of(const Artifact &whole);

  size_t size() const { return edges.front().size(); }
  /// Among those of a plan. The last layer's reach to the end of the step.
  Range operatorsOf(size_t layer, size_t plan = 0) const;
  /// Whether two layers before the last run the same code on the same tiles.
  bool areAlike(size_t first, size_t second) const { return works[first] == works[second]; }

  /// With these layers and the last, scheduled as the compiler would schedule such a model.
  Artifact cut(const std::set<size_t> &kept) const;

private:
  /// Where a layer starts.
  struct Edge {
    int64_t firstOperator;
    uint32_t input;
  };

  explicit LayerStack(const Artifact &whole);

  static std::vector<Edge> findEdges(const Program &program, const Plan &plan);
  bool hasSeparateLayers(size_t plan) const;
  bool isSelfContained(size_t layer, size_t plan, std::span<const Range> uses) const;
  void describeWork();
  Program withOnly(const std::set<size_t> &kept) const;

  const Artifact *whole;
  /// For each plan and layer.
  std::vector<std::vector<Edge>> edges;
  /// For each layer, the kernel's cases and the tiles that it runs.
  std::vector<std::vector<int64_t>> works;
};

} // namespace mpk

#endif
