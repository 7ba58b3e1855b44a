#include "runtime/host/Group.h"

#include <algorithm>

namespace mpk {

Devices::Devices(std::span<const Gpu> gpus) : opened(std::make_shared<std::deque<Device>>()) {
  for (const Gpu &gpu : gpus)
    all.push_back(&opened->emplace_back(gpu));
}

Group::Group(Instance &alone) : Group(std::vector{&alone}) {}

Group::Group(std::vector<Instance *> ranks) : all(std::move(ranks)) { checkRanks(); }

Group::Group(const Devices &devices, const Artifact &artifact, const WeightStore *weights,
             InstanceOptions options)
    : loaded(std::make_shared<Loaded>(Loaded{devices, {}})) {
  for (const Device *device : devices.ranks()) {
    options.gpu = std::ssize(all);
    all.push_back(&loaded->instances.emplace_back(*device, artifact, weights, options));
    options.isProved = true;
  }
  checkRanks();
  connect();
}

void Group::checkRanks() const {
  int64_t wanted = leader().program().options.gpus;
  if (std::ssize(all) != wanted)
    throw BadInput("the model is compiled for {} GPUs, and has {} here", wanted, all.size());
  for (int64_t rank = 0; rank < wanted; ++rank) {
    if (all[rank]->gpu() != rank)
      throw BadInput("model {} has the rank {}; give them in order", rank, all[rank]->gpu());
    if (&all[rank]->program() != &leader().program())
      throw BadInput("rank {} has another module than rank 0", rank);
  }
}

void Group::synchronise() const {
  for (const Instance *instance : all)
    instance->device().synchronise();
}

void Group::connect() const {
  if (all.size() == 1)
    return;
  std::vector<Gpu> gpus;
  gpus.reserve(all.size());
  for (const Instance *instance : all)
    gpus.push_back(instance->device().gpu());
  requirePeers(gpus);

  synchronise();
  std::vector<uint64_t> workspaces;
  for (Instance *instance : all) {
    workspaces.push_back(instance->ownWorkspace());
    for (const Instance *other : all)
      if (other != instance)
        instance->device().reach(other->device());
  }
  for (Instance *instance : all)
    instance->connect(workspaces);
}

int64_t Group::positions() const {
  return std::ranges::min(all, {}, &Instance::positions)->positions();
}

std::vector<float> Group::score(std::span<const int32_t> tokens, int64_t firstPosition,
                                size_t chunk, StepKind kind) const {
  size_t vocabulary = leader().program().logitsWidth();
  std::vector<float> logits(tokens.size() * vocabulary);
  for (size_t first = 0; first < tokens.size(); first += chunk) {
    size_t rows = std::min(chunk, tokens.size() - first);
    for (Instance *instance : all)
      instance->writeStep(tokens.subspan(first, rows), firstPosition + first, rows, kind);
    launch();
    finish();
    std::ranges::copy(leader().readLogits(rows), &logits[first * vocabulary]);
  }
  return logits;
}

void Group::launch() const {
  for (Instance *instance : all)
    instance->launch();
}

void Group::finish() const {
  synchronise();
  for (const Instance *instance : all)
    instance->checkOwnFault();
  for (const Instance *instance : all)
    instance->checkPeers();
}

std::vector<Trace> Group::readTraces() const {
  std::vector<Trace> traces;
  traces.reserve(all.size());
  for (const Instance *instance : all)
    traces.push_back(instance->readTrace());
  return traces;
}

void Group::reset() const {
  synchronise();
  for (const Instance *instance : all)
    instance->reset();
}

} // namespace mpk
