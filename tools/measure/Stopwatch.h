#ifndef MPK_TOOLS_MEASURE_STOPWATCH_H
#define MPK_TOOLS_MEASURE_STOPWATCH_H

#include "runtime/host/Engine.h"

#include <functional>

namespace mpk {

/// The time between two places in a device's stream, by the device's own clock.
class Stopwatch : public LaunchTimer {
public:
  explicit Stopwatch(const Device &device);

  void start() const override { record(begin.get()); }
  void stop() const override { record(end.get()); }
  /// Waits for the stream to reach the stop.
  double microseconds() const;
  /// The time of one of several launches that are queued together, so that the host's delay is left
  /// out.
  double timeQueued(bool isModelled, const std::function<void()> &launch) const;

private:
  struct Destroy {
    const Device *device;
    void operator()(CUevent event) const { device->attempt(&Driver::eventDestroy, event); }
  };
  using Event = std::unique_ptr<CUevent_st, Destroy>;

  Event create() const;
  void record(CUevent event) const;

  const Device &device;
  Event begin;
  Event end;
};

/// The median after a warm-up, except where time is modelled and one sample says all.
double typicalTime(bool isModelled, const std::function<double()> &sample);

} // namespace mpk

#endif
