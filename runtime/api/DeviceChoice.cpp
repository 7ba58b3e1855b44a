#include "runtime/api/DeviceChoice.h"

#include "runtime/host/LoadedKernel.h"
#include "runtime/tasks/CheckedProgram.h"
#include "support/Error.h"
#include "support/Spelling.h"

namespace mpk {
namespace {

DeviceChoice parse(std::string_view value) {
  if (value == "virtual")
    return {};
  if (value == "auto") {
    try {
      return {Gpu::usableCuda(), ""};
    } catch (const Failure &error) {
      return {{}, error.what()};
    }
  }
  if (std::optional<std::vector<Gpu>> gpus = Gpu::named(value))
    return {*gpus, "", std::nullopt, value != "cuda"};
  throw BadInput("--device is '{}'{}; expected auto, cuda, cuda:N[,N...] or virtual", value,
                 suggestion(value, {"auto", "cuda", "virtual"}));
}

} // namespace

DeviceChoice DeviceChoice::of(std::string_view name, bool sanitizes,
                              std::optional<uint64_t> interleaving) {
  if (interleaving && !sanitizes)
    throw BadInput("--interleaving is for --sanitize; give both or neither");
  if (!sanitizes)
    return parse(name);
  if (name != "auto" && name != "virtual")
    throw BadInput("--sanitize runs on the virtual GPU, and --device is '{}'", name);
  return {{}, "", vgpu::Checking{interleaving.value_or(1)}};
}

std::vector<Gpu> linkedAmong(std::span<const Gpu> gpus) {
  std::vector<Gpu> most;
  for (; gpus.size() > most.size(); gpus = gpus.subspan(1)) {
    std::vector<Gpu> linked;
    for (const Gpu &gpu : gpus) {
      linked.push_back(gpu);
      try {
        requirePeers(linked);
      } catch (const Error &) {
        linked.pop_back();
      }
    }
    if (linked.size() > most.size())
      most = linked;
  }
  return most;
}

std::string labelOf(std::span<const Gpu> gpus) {
  std::string label = gpus.front().label;
  for (const Gpu &gpu : gpus.subspan(1))
    if (!gpu.isVirtual())
      label += "," + gpu.label.substr(gpu.label.find(':') + 1);
  return label;
}

std::vector<Gpu> DeviceChoice::pick(const Program &program) const {
  if (gpus.empty())
    return Gpu::makeVirtual(program.options.target, checking).withSiblings(program.options.gpus);
  int64_t wanted = program.options.gpus;
  if (isListed && std::ssize(gpus) != wanted)
    throw BadInput("--device is {}, and --tensor-parallel is {}; name one GPU for each rank",
                   labelOf(gpus), wanted);
  if (std::ssize(gpus) < wanted)
    throw Failure("--tensor-parallel is {}, and there is only {}; --device virtual has enough",
                  wanted, labelOf(gpus));
  int64_t sharedBytes = CheckedProgram(program).sharedBytes();
  std::vector<Gpu> chosen = gpus;
  std::erase_if(chosen, [&](const Gpu &gpu) { return misfit(gpu, program.options, sharedBytes); });
  chosen = linkedAmong(chosen);
  if (std::ssize(chosen) < wanted)
    chosen = gpus;
  chosen.resize(wanted);
  requirePeers(chosen);
  return chosen;
}

} // namespace mpk
