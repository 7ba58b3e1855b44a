#include "runtime/host/Instance.h"

#include "runtime/artifact/AbiHash.h"
#include "runtime/host/Faults.h"
#include "runtime/host/RegionMonitor.h"
#include "runtime/host/Workspace.h"
#include "runtime/tasks/Attention.h"
#include "runtime/tasks/Proof.h"
#include "support/Arithmetic.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

namespace mpk {
namespace {

/// Equal for artifacts that can be ranks of one model.
uint32_t fingerprintOf(const Artifact &artifact) {
  CompileOptions options = artifact.program.options;
  options.maxBatch = 1;
  uint64_t hash = std::hash<std::string>()(artifact.graph + toJson(options).dump());
  auto add = [&](int64_t value) { hash = (hash ^ hash >> 29 ^ value) * 0x9e3779b97f4a7c15; };
  add(abiHash());
  for (const Buffer &buffer : artifact.program.buffers)
    add(buffer.offset.value_or(-1));
  for (const Plan &plan : artifact.program.plans)
    for (const Task &task : plan.tasks) {
      add(task.tile[0].end);
      add(*task.worker);
      std::ranges::for_each(task.signals, add);
    }
  return hash >> 32;
}

} // namespace

Instance::Instance(const Device &device, const Artifact &artifact, const WeightStore *weights,
                   const InstanceOptions &given)
    : host(device), artifact(artifact), options(given.resolved(program().options, device.gpu())),
      checked(options.isProved ? CheckedProgram(program()) : proveRunnable(program())),
      kernel(device, artifact, checked), buffers(device, program(), weights, options),
      tensorMaps(device, checked, buffers.placements()),
      queues(linkQueues(artifact, checked, buffers.placements(), gpu(), tensorMaps.addresses())) {
  descriptors = DeviceMemory::holding(host, queues.descriptors);
  workers = DeviceMemory::holding(host, queues.workers);
  blockTable = DeviceMemory::holding(host, options.pages);
  counters = DeviceMemory(host, std::ssize(queues.signalsPerStep) * device::kCounterBytes);
  control = DeviceMemory(host, sizeof(device::Control));
  currentStep = DeviceMemory::holding(host, std::vector<device::Step>(1));
  if (artifact.kernel.traces)
    times = DeviceMemory::holding(host, std::vector<device::TaskTimes>(queues.descriptors.size()));
  reset();
  common.descriptors = descriptors.address();
  common.workers = workers.address();
  common.counters = counters.address();
  common.control = control.address();
  common.step = currentStep.address();
  describeCacheGroups();
  common.pageSize = program().options.pageSize;
  common.closingWorker = queues.closingWorker;
  common.rankCount = queues.rankCount;
  common.waitLimitNanoseconds = options.waitLimit.count();
  common.trace = times.address();
  if (const Plan *plan = program().promptPlan()) {
    promptTokens = DeviceMemory(host, plan->rows * int64_t(sizeof(int32_t)));
    common.promptRows = plan->rows;
    common.promptTokens = {promptTokens.address(), sizeof(int32_t)};
  }
  common.results = buffers.results();
}

void Instance::describeCacheGroups() {
  int64_t most = std::ssize(options.pages);
  for (int64_t window : cacheWindowsOf(program())) {
    uint32_t group = common.cacheGroupCount++;
    int64_t pages = options.groupPages.empty() ? most : options.groupPages[group];
    int64_t least = window == 0 ? most : std::min(most, pagesOfWindow(program(), window));
    if (pages < least)
      throw BadInput("cache group {} has {} pages; expected at least {}, {}", group, pages, least,
                     least == most ? "as another group has" : "which its window can span");
    common.cacheGroups[group] = {blockTable.address(), static_cast<uint32_t>(pages),
                                 static_cast<uint32_t>(window)};
  }
}

int64_t Instance::pagesPerSequence() const {
  return divideUp(options.positions, program().options.pageSize);
}

EngineMemory &Instance::engineMemory(const EngineShape &shape) {
  if (!forEngines || forEngines->shape != shape)
    forEngines.emplace(host, shape, /*leads=*/gpu() == 0);
  return *forEngines;
}

uint64_t Instance::ownWorkspace() {
  if (workspace.address() == 0)
    workspace = DeviceMemory(host, WorkspaceLayout(program()).bytes);
  return workspace.address();
}

void Instance::connect(std::span<const uint64_t> workspaces) {
  std::ranges::copy(workspaces, common.peers.workspaces);
  common.peers.own = workspaces[gpu()];
  common.peers.slotBytes = WorkspaceLayout(program()).slotBytes;
  common.peers.gpu = gpu();
  common.peers.fingerprint = fingerprintOf(artifact);
  reset();
}

Trace Instance::readTrace() const {
  std::vector<device::TaskTimes> recorded(queues.descriptors.size());
  times.read(0, recorded.data(), recorded.size() * sizeof(device::TaskTimes));
  auto begun = [&](device::Range queue) { return recorded[queue.begin].nanoseconds[0]; };
  std::span closing(queues.workers[queues.closingWorker].queues, program().plans.size());
  Trace trace{static_cast<uint32_t>(std::ranges::max_element(closing, {}, begun) - closing.begin()),
              {}};
  Numbering numbering(program());
  for (uint32_t worker = 0; worker < queues.workers.size(); ++worker) {
    device::Range queue = queues.workers[worker].queues[trace.plan];
    for (uint32_t place = queue.begin; place < queue.end; ++place) {
      uint32_t task = numbering.placeOfTask(queues.descriptors[place].id).index;
      // It only joins the step's end.
      if (program().plans[trace.plan].tasks[task].worker != worker)
        continue;
      trace.tasks.push_back({task, worker, recorded[place]});
      // A mark that this step did not pass still has an earlier step's time.
      for (device::U64 &time : trace.tasks.back().times.nanoseconds)
        if (time < recorded[place].nanoseconds[0])
          time = 0;
    }
  }
  return trace;
}

device::Step Instance::stepOf(std::span<const int32_t> tokens, Range positions, int64_t outputs,
                              bool isPrompt) const {
  int64_t maxRows = program().options.maxRows;
  if (int64_t most = isPrompt ? program().promptRows() : maxRows;
      tokens.empty() || std::ssize(tokens) > most)
    throw BadInput("a step has {} rows; expected 1 to {}", tokens.size(), most);
  if (outputs > maxRows)
    throw BadInput("a step has {} outputs; expected at most {}", outputs, maxRows);
  checkTokenIds(program(), tokens);
  if (positions.begin < 0 || positions.end > options.positions)
    throw BadInput("positions {} to {} are outside the cache, which holds {}", positions.begin,
                   positions.end - 1, options.positions);
  device::Step step{};
  step.rowCount = tokens.size();
  step.outputCount = outputs;
  step.lastPosition = positions.end - 1;
  step.isPrompt = isPrompt;
  if (!isPrompt)
    std::ranges::copy(tokens, step.token);
  std::ranges::fill(step.reach, reach);
  std::iota(step.outputRow, step.outputRow + outputs, step.rowCount - outputs);
  return step;
}

void Instance::write(const device::Step &step) {
  common.expectedPlan = program().planIndexFor(step.rowCount, step.isPrompt != 0);
  currentStep.write(0, &step, sizeof step);
}

void Instance::writeStep(std::span<const int32_t> tokens, int64_t firstPosition, int64_t outputs,
                         StepKind kind) {
  bool isPrompt = kind == StepKind::Prompt && program().promptPlan();
  device::Step step =
      stepOf(tokens, {firstPosition, firstPosition + std::ssize(tokens)}, outputs, isPrompt);
  if (isPrompt)
    promptTokens.write(0, tokens.data(), tokens.size_bytes());
  step.segment[step.segmentCount++] = {0, step.rowCount, static_cast<uint32_t>(firstPosition), 0};
  wroteBatch = false;
  write(step);
}

void Instance::writeBatchStep(std::span<const int32_t> tokens, int64_t position,
                              int64_t sequenceRows) {
  int64_t sequences = std::ssize(tokens) / sequenceRows;
  if (sequences > options.sequences)
    throw BadInput("a step has {} sequences; the cache holds {}", sequences, options.sequences);
  device::Step step =
      stepOf(tokens, {position, position + sequenceRows}, std::ssize(tokens), /*isPrompt=*/false);
  for (int64_t index = 0; index < sequences; ++index)
    step.segment[step.segmentCount++] = {uint32_t(index * sequenceRows), uint32_t(sequenceRows),
                                         uint32_t(position), uint32_t(index * pagesPerSequence())};
  wroteBatch = step.segmentCount > 1;
  if (wroteBatch)
    step.lastPosition = device::kEveryTask;
  write(step);
}

device::Step Instance::readStep() const {
  device::Step step{};
  currentStep.read(0, &step, sizeof step);
  return step;
}

void Instance::watch(const device::DecoderLaunchParams &parameters) const {
  using enum device::StepSource;
  bool isHosts = parameters.source == Host;
  bool maySteal = isHosts ? wroteBatch
                          : (parameters.source == Caller ? parameters.caller.sequences
                                                         : parameters.serving.slots) > 1;
  Binding binding{buffers.placements(), queues, counters.address(), control.address(), maySteal, {},
                  parameters.peers};
  int64_t entries = isHosts ? std::ssize(options.pages)
                    : parameters.source == Caller
                        ? parameters.caller.tableEntries
                        : parameters.serving.slots * int64_t(parameters.serving.tableEntries);
  for (const device::CacheGroup &group :
       std::span(parameters.cacheGroups, parameters.cacheGroupCount))
    binding.blockTables.push_back({group.blockTable, entries * int64_t(sizeof(uint32_t))});
  if (isHosts && !wroteBatch)
    binding.pages = std::span(options.pages).first(pagesPerSequence());
  for (size_t number = 0; number < portBuffers.size(); ++number) {
    auto [address, stride, type] = parameters.outputs[number];
    int64_t elementBytes = type == device::NamedOutput::Type::F32 ? 4 : 2;
    int64_t bytes = (parameters.caller.outputs - 1) * int64_t(stride) +
                    program().buffers[portBuffers[number]].columns() * elementBytes;
    binding.placements[portBuffers[number]] = {
        address, address == 0 ? 0 : bytes, stride, {elementBytes, 0}};
  }
  if (parameters.source == Caller && program().choosesTokens()) {
    Placement &results = binding.placements[program().logitsBuffer()];
    results.bytes =
        (parameters.caller.outputs - 1) * int64_t(parameters.results.rowStride) + results.stride;
    results.address = parameters.results.rows;
    results.stride = parameters.results.rowStride;
  }
  kernel.setMonitor(std::make_shared<RegionMonitor>(checked, std::move(binding)));
}

void Instance::launch(const device::DecoderLaunchParams &parameters, CUstream stream) {
  if (program().options.gpus > 1 && parameters.peers.own == 0)
    throw BadInput("the model is one of {} ranks; connect or join them first",
                   program().options.gpus);
  if (host.gpu().isChecked)
    watch(parameters);
  kernel.launch(parameters, stream);
  ++launchCount;
}

void Instance::launchNetwork(std::span<const uint64_t> addresses, CUstream stream) {
  device::NetworkLaunchParams parameters{common, {}};
  std::ranges::copy(addresses, parameters.ports);
  if (host.gpu().isChecked) {
    Binding binding{buffers.placements(), queues, counters.address(), control.address(), false, {}};
    for (size_t number = 0; number < portBuffers.size(); ++number)
      binding.placements[portBuffers[number]].address = addresses[number];
    kernel.setMonitor(std::make_shared<RegionMonitor>(checked, std::move(binding)));
  }
  kernel.launch(parameters, stream);
  ++launchCount;
}

void Instance::checkPeers() const {
  uint32_t failed = 0;
  if (common.peers.own != 0)
    host.read(common.peers.own + offsetof(device::PeerControl, failedGpu), &failed, sizeof failed);
  if (failed != 0)
    throw Failure("rank {} has stopped all ranks, since it waited too long or refused a step",
                  failed - 1);
}

void Instance::checkOwnFault() const {
  device::Fault fault{};
  control.read(offsetof(device::Control, fault), &fault, sizeof fault);
  if (fault.code != device::FaultCode::None)
    throw Failure("{}{}", program().options.gpus > 1 ? fmt::format("on rank {}, ", gpu()) : "",
                  describe(fault, program(), options.waitLimit));
}

device::Refusal Instance::takeRefusal() const {
  device::Refusal refusal{};
  const device::Refusal none{};
  control.read(offsetof(device::Control, refusal), &refusal, sizeof refusal);
  if (refusal.code != device::RefusalCode::None)
    control.write(offsetof(device::Control, refusal), &none, sizeof none);
  return refusal;
}

void Instance::reset(uint32_t finishedSteps) const {
  constexpr size_t kWordsApart = device::kCounterBytes / sizeof(uint32_t);
  std::vector<uint32_t> words(queues.signalsPerStep.size() * kWordsApart);
  for (size_t counter = 0; counter < queues.signalsPerStep.size(); ++counter)
    words[counter * kWordsApart] = queues.signalsPerStep[counter] * finishedSteps;
  counters.write(0, words.data(), words.size() * sizeof(uint32_t));
  if (common.peers.own != 0) {
    for (uint32_t &word : words)
      word *= program().options.gpus;
    words.resize(Numbering(program()).counterCount() * kWordsApart);
    words.insert(words.begin(), WorkspaceLayout::kFirstCounter / sizeof(uint32_t), 0);
    words[offsetof(device::PeerControl, identity) / sizeof(uint32_t)] =
        common.peers.fingerprint + gpu();
    host.write(common.peers.own, words.data(), words.size() * sizeof(uint32_t));
  }
  device::Control fresh{};
  std::ranges::fill(fresh.steps, finishedSteps);
  fresh.arrivals = finishedSteps * device::kRound;
  control.write(0, &fresh, sizeof fresh);
}

} // namespace mpk
