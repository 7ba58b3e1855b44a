#include "tools/measure/Baseline.h"

#include "runtime/host/Numbering.h"

namespace mpk {
namespace {

/// No block has this index, so none ends the step, and the instance's counters stay as they are.
constexpr uint16_t kNoWorker = UINT16_MAX;

/// The workers of one kernel for each operator that has work, one kernel after another.
Queues splitByOperator(const Program &program, const Queues &whole, const device::Step &step) {
  uint32_t plan = program.planIndexFor(step.rowCount);
  Numbering numbering(program);
  size_t workers = program.options.workers;
  std::map<uint32_t, std::vector<std::vector<device::TaskDescriptor>>> byOperator;
  for (size_t worker = 0; worker < workers; ++worker) {
    device::Range queue = whole.workers[worker].queues[plan];
    for (uint32_t place = queue.begin; place < queue.end; ++place) {
      device::TaskDescriptor entry = whole.descriptors[place];
      if (entry.kind == device::kRelayKind || entry.activeFrom > step.lastPosition)
        continue;
      entry.waitCount = entry.signalCount = 0;
      uint32_t source = program.plans[plan].tasks[numbering.placeOfTask(entry.id).index].source;
      byOperator.try_emplace(source, workers).first->second[worker].push_back(entry);
    }
  }

  Queues split{};
  for (const auto &[source, queues] : byOperator)
    for (const std::vector<device::TaskDescriptor> &queue : queues) {
      device::Range &places = split.workers.emplace_back().queues[plan];
      places.begin = split.descriptors.size();
      split.descriptors.insert(split.descriptors.end(), queue.begin(), queue.end());
      places.end = split.descriptors.size();
    }
  return split;
}

} // namespace

Baseline::Baseline(const Instance &instance, const Queues &whole) {
  const Device &device = instance.device();
  int64_t workers = instance.program().options.workers;
  Queues split = splitByOperator(instance.program(), whole, instance.readStep());
  descriptors = DeviceMemory::holding(device, split.descriptors);
  workerEntries = DeviceMemory::holding(device, split.workers);
  kernelCount = std::ssize(split.workers) / workers;

  device::DecoderLaunchParams parameters = instance.launchParams();
  const Buffer &logits = instance.program().buffers[instance.program().logitsBuffer()];
  device.call("clearing the logits", &Driver::memsetD8Async, parameters.results.rows, 0xff,
              logits.bytes(), device.stream());
  parameters.descriptors = descriptors.address();
  parameters.closingWorker = kNoWorker;
  graph.emplace(device, [&] {
    for (int64_t kernel = 0; kernel < kernelCount; ++kernel) {
      parameters.workers = workerEntries.address() + kernel * workers * sizeof(device::WorkerEntry);
      instance.loadedKernel().launchUncooperatively(parameters);
    }
  });
}

} // namespace mpk
