#include "runtime/host/Stopwatch.h"

namespace mpk {

Stopwatch::Stopwatch(const Device &device) : device(device), begin(create()), end(create()) {}

Stopwatch::Event Stopwatch::create() const {
  CUevent event = nullptr;
  device.call("creating an event", &Driver::eventCreate, &event, CU_EVENT_DEFAULT);
  return {event, Destroy{&device}};
}

void Stopwatch::record(CUevent event) const {
  device.call("recording an event", &Driver::eventRecord, event, device.stream());
}

double Stopwatch::microseconds() const {
  device.call("waiting for the GPU", &Driver::eventSynchronize, end.get());
  float milliseconds = 0;
  device.call("reading the time", &Driver::eventElapsedTime, &milliseconds, begin.get(), end.get());
  return milliseconds * 1e3;
}

} // namespace mpk
