#ifndef MPK_TOOLS_MEASURE_TIMEDRUNS_H
#define MPK_TOOLS_MEASURE_TIMEDRUNS_H

#include "runtime/host/Group.h"

#include <functional>

namespace mpk {

/// Independent runs on timed virtual GPUs. Timed mode uses one core, so they go side by side. Each
/// gets fresh GPUs, and so its times depend neither on the others nor on the number of cores.
class TimedRuns {
public:
  using Run = std::function<void(const Devices &)>;

  /// Each run gets as many GPUs as these, of the same kind.
  explicit TimedRuns(std::span<const Gpu> gpus) : like(gpus.front()), ranks(std::ssize(gpus)) {}

  /// Products can be left out of a run that samples no token. Routing is imposed, so only the
  /// sampler's path depends on them.
  enum class Products { Computed, Omitted };

  /// Those with the most effort start first.
  void add(double effort, Products products, Run run) {
    runs.emplace(effort, std::pair(products, std::move(run)));
  }
  /// Throws what a run throws.
  void finish() const;

private:
  Gpu like;
  int64_t ranks;
  std::multimap<double, std::pair<Products, Run>, std::greater<>> runs;
};

} // namespace mpk

#endif
