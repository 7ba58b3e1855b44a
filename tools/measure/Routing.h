// The routing that a benchmark times. Left to themselves, rows collapse onto a few experts: random
// weights repeat, attention over a random cache drowns the embeddings, and greedy tokens coincide.

#ifndef MPK_TOOLS_MEASURE_ROUTING_H
#define MPK_TOOLS_MEASURE_ROUTING_H

#include "runtime/host/Instance.h"

namespace mpk {

/// How many distinct experts each layer uses if every row chooses uniformly and independently. A
/// layer takes one of the two whole numbers beside the expected one, so that their mean is near it.
class ExpertUse {
public:
  ExpertUse(const Program &program, int64_t rows);

  int64_t rows() const { return rowCount; }
  /// For an operator of that program, or of a cut of it. It is 0 for one without experts.
  int64_t of(const Operator &op) const;
  /// Over the layers that have experts, if any do.
  std::optional<double> mean() const { return meanCount; }

private:
  void addLayersOf(const Plan &plan);

  int64_t rowCount;
  std::map<std::string, int64_t> byOperator;
  std::optional<double> meanCount;
};

/// Makes an instance's experts read a drawn routing in place of their router's logits. The kernel
/// and its waits stay as they are, and the routers still run, so no time depends on a weight's
/// value. A checked GPU would refuse those reads, and is left to route for itself.
class ImposedRouting {
public:
  /// The instance must not be launched once this is gone, unless it has been given another.
  /// Only the plans for that kind of step are changed.
  ImposedRouting(const Instance &instance, const ExpertUse &use, StepKind kind = StepKind::Decode);

  /// The instance's, as they now are on the device.
  const Queues &queues() const { return redirected; }

private:
  Queues redirected;
  /// By experts, choices and experts in use. Layers share them, so that they are found in L2 as a
  /// router's logits are.
  std::map<std::array<int64_t, 3>, DeviceMemory> tables;
};

} // namespace mpk

#endif
