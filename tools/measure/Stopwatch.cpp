#include "tools/measure/Stopwatch.h"

#include <algorithm>
#include <chrono>

namespace mpk {
namespace {

using Clock = std::chrono::steady_clock;

/// Long enough for an idle GPU to raise its clocks.
constexpr auto kWarmUp = std::chrono::milliseconds(100);
/// Between the fewest samples and the most, this decides.
constexpr auto kSamplingTime = std::chrono::milliseconds(400);
constexpr size_t kFewestSamples = 5;
constexpr size_t kMostSamples = 31;
constexpr int64_t kQueuedLaunches = 4;

} // namespace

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

double Stopwatch::timeQueued(bool isModelled, const std::function<void()> &launch) const {
  int64_t launches = isModelled ? 1 : kQueuedLaunches;
  if (!isModelled)
    launch();
  start();
  for (int64_t i = 0; i < launches; ++i)
    launch();
  stop();
  return microseconds() / static_cast<double>(launches);
}

double typicalTime(bool isModelled, const std::function<double()> &sample) {
  if (isModelled)
    return sample();
  for (auto end = Clock::now() + kWarmUp; Clock::now() < end;)
    sample();
  std::vector<double> samples;
  auto end = Clock::now() + kSamplingTime;
  while (samples.size() < kFewestSamples || (samples.size() < kMostSamples && Clock::now() < end))
    samples.push_back(sample());
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

} // namespace mpk
