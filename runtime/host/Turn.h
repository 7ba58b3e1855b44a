#ifndef MPK_RUNTIME_HOST_TURN_H
#define MPK_RUNTIME_HOST_TURN_H

#include "runtime/host/Group.h"

#include <functional>

namespace mpk {

/// Two groups that launched on the same GPUs at once could start in another order on each. Both
/// would then hold SMs and wait for their peers. So within a process, they take turns.
class Turn {
public:
  /// The group must outlive it.
  explicit Turn(const Group &group) : group(group) {}
  ~Turn();
  Turn(const Turn &) = delete;
  Turn &operator=(const Turn &) = delete;

  /// Calls `launch` and returns true, unless another group is running or starting on one of these
  /// GPUs. It holds no lock while it calls the driver.
  bool take(const std::function<void()> &launch);

private:
  bool uses(const Gpu &gpu) const;
  bool sharesGpusWith(const Turn &other) const;
  bool isInTheWayOf(const Turn &other) const;
  /// Needs the lock.
  bool isContested() const;

  const Group &group;
};

} // namespace mpk

#endif
