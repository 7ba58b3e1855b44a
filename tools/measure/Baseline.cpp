#include "tools/measure/Baseline.h"

namespace mpk {
namespace {

/// No block has this index, so none ends the step, and the instance's counters stay as they are.
constexpr uint32_t kNoWorker = ~0U;

/// A set of queues for each operator that has work, one set after another.
Queues splitByOperator(const Program &program, const Queues &whole, int64_t lastPosition) {
  size_t workers = program.options.workers;
  std::map<uint32_t, std::vector<std::vector<device::TaskDescriptor>>> byOperator;
  for (size_t worker = 0; worker < workers; ++worker)
    for (uint32_t place = whole.starts[worker]; place < whole.starts[worker + 1]; ++place) {
      device::TaskDescriptor entry = whole.descriptors[place];
      if (entry.kind == device::kRelayKind || entry.activeFrom > lastPosition)
        continue;
      entry.waitCount = entry.signalCount = 0;
      auto &queues = byOperator.try_emplace(program.tasks[entry.id].source, workers).first->second;
      queues[worker].push_back(entry);
    }

  Queues split{{}, {0}};
  for (const auto &[source, queues] : byOperator)
    for (const std::vector<device::TaskDescriptor> &queue : queues) {
      split.descriptors.insert(split.descriptors.end(), queue.begin(), queue.end());
      split.starts.push_back(split.descriptors.size());
    }
  return split;
}

} // namespace

Baseline::Baseline(const Instance &instance) {
  const Device &device = instance.device();
  int64_t workers = instance.program().options.workers;
  Queues split = splitByOperator(instance.program(), instance.linkedQueues(),
                                 instance.readStep().lastPosition);
  descriptors = DeviceMemory::holding(device, split.descriptors);
  queueStarts = DeviceMemory::holding(device, split.starts);
  kernelCount = (std::ssize(split.starts) - 1) / workers;

  device::LaunchParams parameters = instance.launchParams();
  const Buffer &logits = instance.program().buffers[instance.program().resultBuffer()];
  device.call("clearing the logits", &Driver::memsetD8Async, parameters.results.rows, 0xff,
              logits.bytes(), device.stream());
  parameters.descriptors = descriptors.address();
  parameters.closingWorker = kNoWorker;
  graph.emplace(device, [&] {
    for (int64_t kernel = 0; kernel < kernelCount; ++kernel) {
      parameters.queueStarts = queueStarts.address() + kernel * workers * sizeof(uint32_t);
      instance.loadedKernel().launchUncooperatively(parameters);
    }
  });
}

} // namespace mpk
