#include "runtime/host/Instance.h"

#include "runtime/host/CacheLayout.h"
#include "runtime/host/Constants.h"
#include "runtime/host/RegionMonitor.h"
#include "runtime/host/Synthetic.h"
#include "runtime/support/Sizes.h"
#include "runtime/tasks/Proof.h"

#include <algorithm>
#include <numeric>

namespace mpk {
namespace {

InstanceOptions checked(InstanceOptions options, const CompileOptions &compiled, const Gpu &gpu) {
  // A watchdog would end the kernel first, and name nothing.
  if (gpu.hasWatchdog)
    options.waitLimit =
        std::min<std::chrono::nanoseconds>(options.waitLimit, std::chrono::seconds(1));
  if (options.positions < 1 || options.positions > compiled.maxContext)
    throw BadInput("{} positions were asked for; the model's context is {}", options.positions,
                   compiled.maxContext);
  std::vector<uint32_t> ascending(options.sequences *
                                  divideUp(options.positions, compiled.pageSize));
  std::iota(ascending.begin(), ascending.end(), 0);
  if (options.pages.empty())
    options.pages = ascending;
  // The proof takes different positions to have different slots.
  std::vector<uint32_t> sorted = options.pages;
  std::ranges::sort(sorted);
  if (sorted != ascending)
    throw BadInput("the block table must name each of {} pages once", ascending.size());
  return options;
}

} // namespace

Instance::Instance(const Device &device, const Artifact &artifact, const WeightStore *weights,
                   InstanceOptions options)
    : host(device), artifact(artifact),
      options(checked(std::move(options), program().options, device.gpu())),
      operations(proveRunnable(program())), kernel(device, artifact, operations) {
  if (weights)
    checkWeights(program(), *weights);
  checkMemory();
  std::vector<uint64_t> addresses = allocateBuffers(weights);
  queues = linkQueues(artifact, operations, addresses);
  descriptors = DeviceMemory::holding(host, queues.descriptors);
  queueStarts = DeviceMemory::holding(host, queues.starts);
  blockTable = DeviceMemory::holding(host, this->options.pages);
  counters = DeviceMemory(host, program().events.size() * device::kCounterBytes);
  control = DeviceMemory(host, sizeof(device::Control));
  currentStep = DeviceMemory(host, sizeof(device::Step));
  if (artifact.kernel.traces) {
    for (uint32_t worker = 0; worker + 1 < queues.starts.size(); ++worker)
      for (uint32_t place = queues.starts[worker]; place < queues.starts[worker + 1]; ++place)
        traced.push_back({queues.descriptors[place].id, worker, {}});
    times = DeviceMemory::holding(host, std::vector<device::TaskTimes>(traced.size()));
  }
  reset();
  if (host.gpu().isChecked)
    kernel.setMonitor(
        std::make_shared<RegionMonitor>(program(), operations,
                                        Binding{addresses, counters.address(), control.address(),
                                                this->options.pages, this->options.positions}));
}

int64_t Instance::cacheBytes(const Buffer &cache) const {
  return options.sequences *
         CacheLayout(cache, program().options.pageSize).bytesFor(options.positions);
}

void Instance::checkMemory() const {
  int64_t weights = program().bytesOfKind(BufferKind::Weight);
  int64_t scratch = program().arenaBytes() + program().bytesOfKind(BufferKind::Output);
  int64_t cache = 0;
  for (const Buffer &buffer : program().buffers)
    if (buffer.kind == BufferKind::Cache)
      cache += cacheBytes(buffer);
  if (int64_t free = host.freeBytes(); weights + scratch + cache > free)
    throw Failure("{} has {} free; the run needs {} for weights, {} for the KV cache of {} "
                  "positions and {} of scratch",
                  host.gpu().target.name, formatBytes(free), formatBytes(weights),
                  formatBytes(cache), options.sequences * options.positions, formatBytes(scratch));
}

std::vector<uint64_t> Instance::allocateBuffers(const WeightStore *weights) {
  arena = DeviceMemory(host, program().arenaBytes());
  auto allocate = [&](const Buffer &buffer) -> DeviceMemory {
    switch (buffer.kind) {
    case BufferKind::Weight:
      return weights ? uploadWeight(host, buffer, *weights->find(buffer.name))
                     : makeRandomWeight(host, buffer);
    case BufferKind::Rotary:
      return uploadRotaryTable(host, buffer, options.positions);
    case BufferKind::Cache:
      return {host, cacheBytes(buffer)};
    case BufferKind::Output:
      return {host, buffer.bytes()};
    case BufferKind::Scratch:
      break;
    }
    return {};
  };
  std::vector<uint64_t> addresses;
  for (const Buffer &buffer : program().buffers) {
    buffers.push_back(allocate(buffer));
    addresses.push_back(buffer.offset ? arena.address() + *buffer.offset
                                      : buffers.back().address());
  }
  return addresses;
}

std::vector<float> Instance::score(std::span<const int32_t> tokens, int64_t firstPosition,
                                   size_t chunk) {
  size_t vocabulary = program().vocabulary();
  std::vector<float> logits(tokens.size() * vocabulary);
  for (size_t first = 0; first < tokens.size(); first += chunk) {
    size_t rows = std::min(chunk, tokens.size() - first);
    writeStep(tokens.subspan(first, rows), firstPosition + first, rows);
    launch({});
    finish();
    std::ranges::copy(readLogits(rows), &logits[first * vocabulary]);
  }
  return logits;
}

void Instance::fillCache(const std::string &bufferName, std::string_view values) {
  auto buffer = std::ranges::find(program().buffers, bufferName, &Buffer::name);
  if (buffer == program().buffers.end() || buffer->kind != BufferKind::Cache)
    throw BadInput("there is no cache '{}'", bufferName);
  int64_t headBytes = buffer->rowBytes();
  int64_t positions = std::ssize(values) / (buffer->rows() * headBytes);
  if (positions > options.positions || positions * buffer->rows() * headBytes != std::ssize(values))
    throw BadInput("'{}' takes up to {} whole positions", bufferName, options.positions);

  CacheLayout layout(*buffer, program().options.pageSize);
  for (int64_t first = 0; first < positions; first += layout.pageSize) {
    std::string page(layout.pageStride, '\0');
    for (int64_t slot = 0; slot < std::min(layout.pageSize, positions - first); ++slot)
      for (int64_t head = 0; head < buffer->rows(); ++head)
        values.copy(&page[head * layout.headStride + slot * layout.tokenStride], headBytes,
                    ((first + slot) * buffer->rows() + head) * headBytes);
    buffers[buffer - program().buffers.begin()].write(
        options.pages[first / layout.pageSize] * layout.pageStride, page.data(), layout.pageStride);
  }
}

void Instance::fillCachesAtRandom() {
  for (size_t index = 0; index < buffers.size(); ++index)
    if (const Buffer &buffer = program().buffers[index]; buffer.kind == BufferKind::Cache)
      fillCacheAtRandom(host, buffer, buffers[index], cacheBytes(buffer));
}

std::vector<TracedTask> Instance::readTrace() const {
  std::vector<device::TaskTimes> recorded(traced.size());
  times.read(0, recorded.data(), recorded.size() * sizeof(device::TaskTimes));
  std::vector<TracedTask> trace = traced;
  for (size_t place = 0; place < trace.size(); ++place) {
    trace[place].times = recorded[place];
    // A mark that this step did not pass still has an earlier step's time.
    for (device::U64 &time : trace[place].times.nanoseconds)
      if (time < recorded[place].nanoseconds[0])
        time = 0;
  }
  return trace;
}

void Instance::checkPositions(Range positions) const {
  if (positions.begin < 0 || positions.end > options.positions)
    throw BadInput("positions {} to {} are outside the cache, which holds {}", positions.begin,
                   positions.end - 1, options.positions);
}

device::Step Instance::stepOf(std::span<const int32_t> tokens, Range positions,
                              int64_t outputs) const {
  if (tokens.empty() || std::ssize(tokens) > program().options.maxRows)
    throw BadInput("a step has {} rows; expected 1 to {}", tokens.size(),
                   program().options.maxRows);
  checkTokenIds(program(), tokens);
  checkPositions(positions);
  device::Step step{};
  step.rowCount = tokens.size();
  step.outputCount = outputs;
  step.lastPosition = positions.end - 1;
  std::ranges::copy(tokens, step.token);
  std::iota(step.outputRow, step.outputRow + outputs, step.rowCount - outputs);
  return step;
}

void Instance::writeStep(std::span<const int32_t> tokens, int64_t firstPosition, int64_t outputs) {
  device::Step step = stepOf(tokens, {firstPosition, firstPosition + std::ssize(tokens)}, outputs);
  step.segment[step.segmentCount++] = {0, step.rowCount, static_cast<uint32_t>(firstPosition), 0};
  currentStep.write(0, &step, sizeof step);
}

void Instance::writeBatchStep(std::span<const int32_t> tokens, int64_t position) {
  if (std::ssize(tokens) > options.sequences)
    throw BadInput("a step has {} sequences; the cache holds {}", tokens.size(), options.sequences);
  device::Step step = stepOf(tokens, {position, position + 1}, std::ssize(tokens));
  for (uint32_t row = 0; row < step.rowCount; ++row)
    step.segment[step.segmentCount++] = {row, 1, static_cast<uint32_t>(position), row};
  if (step.segmentCount > 1)
    step.lastPosition = device::kEveryTask;
  currentStep.write(0, &step, sizeof step);
}

device::Step Instance::readStep() const {
  device::Step step{};
  currentStep.read(0, &step, sizeof step);
  return step;
}

std::vector<float> Instance::readLogits(int64_t rows) const {
  std::vector<float> logits(rows * program().vocabulary());
  buffers[program().logitsBuffer()].read(0, logits.data(), logits.size() * sizeof(float));
  return logits;
}

device::LaunchParams Instance::launchParams(device::Generation generation) const {
  generation.chosenToken = buffers[program().tokenBuffer()].address();
  generation.logits = buffers[program().logitsBuffer()].address();
  generation.vocabulary = program().vocabulary();
  return {.descriptors = descriptors.address(),
          .queueStarts = queueStarts.address(),
          .counters = counters.address(),
          .control = control.address(),
          .step = currentStep.address(),
          .blockTable = blockTable.address(),
          .blockTableStride =
              static_cast<uint32_t>(options.pages.size() / options.sequences * sizeof(uint32_t)),
          .closingWorker = *program().tasks.back().worker,
          .waitLimitNanoseconds = static_cast<uint64_t>(options.waitLimit.count()),
          .trace = times.address(),
          .generation = generation};
}

void Instance::launch(device::Generation generation) {
  kernel.launch(launchParams(generation));
  ++launchCount;
}

void Instance::finish() const {
  host.synchronise();
  device::Fault fault{};
  control.read(offsetof(device::Control, fault), &fault, sizeof fault);
  if (fault.code == device::FaultCode::None)
    return;
  if (fault.code == device::FaultCode::Cancelled)
    throw Failure("the run was cancelled");
  if (fault.code == device::FaultCode::LogitsNotFinite)
    throw Failure("the logits at position {} are NaN or infinite; check the weights, and run "
                  "`mpkc doctor` if they are sound",
                  readStep().segment[0].firstPosition - 1);
  throw Failure("task '{}' waited over {:g} s for {}, and {} of its signals never came",
                program().taskNames().at(fault.task),
                std::chrono::duration<double>(options.waitLimit).count(),
                fault.event == device::kStepEvent
                    ? "the step's start"
                    : fmt::format("event '{}'", program().events.at(fault.event)),
                fault.missingSignals);
}

void Instance::reset(uint32_t finishedSteps) const {
  constexpr size_t kWordsApart = device::kCounterBytes / sizeof(uint32_t);
  std::vector<uint32_t> words(program().events.size() * kWordsApart);
  for (const Task &task : program().tasks)
    for (uint32_t event : task.signals)
      words[event * kWordsApart] += finishedSteps;
  counters.write(0, words.data(), words.size() * sizeof(uint32_t));
  device::Control fresh{};
  fresh.steps = finishedSteps;
  control.write(0, &fresh, sizeof fresh);
}

void Instance::loseSignal(uint32_t event) const {
  uint32_t count = 0;
  counters.read(event * device::kCounterBytes, &count, sizeof count);
  --count;
  counters.write(event * device::kCounterBytes, &count, sizeof count);
}

} // namespace mpk
