#ifndef MPK_RUNTIME_VGPU_API_MEETING_H
#define MPK_RUNTIME_VGPU_API_MEETING_H

#include "runtime/vgpu/timed/TimedGpu.h"

#include <condition_variable>

namespace mpk::vgpu {

/// Checked and timed mode need one history and one time for kernels that share memory. So a launch
/// waits here for one on each of its device's peers, and one thread runs them all.
class Meeting {
public:
  /// `timed` is null in checked mode. Throws the first Fault of any of the kernels.
  void run(const Launch &launch, TimedGpu *timed);

private:
  struct Guest {
    const Launch &launch;
    TimedGpu *timed;
    bool isTaken = false;
    bool isDone = false;
    std::exception_ptr failure = nullptr;
  };

  /// In the order of their devices.
  std::vector<Guest *> partyOf(const Guest &own) const;
  static std::exception_ptr runTogether(const std::vector<Guest *> &party);

  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Guest *> waiting;
};

} // namespace mpk::vgpu

#endif
