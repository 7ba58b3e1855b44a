#include "tools/mpkc/Devices.h"

#include "runtime/host/LoadedKernel.h"
#include "runtime/support/Spelling.h"
#include "runtime/tasks/Operations.h"
#include "tools/mpkc/Console.h"

namespace mpk::cli {

DeviceChoice DeviceChoice::parse(const std::string &value) {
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

DeviceChoice DeviceChoice::of(const Arguments &arguments) {
  if (arguments.interleaving && !arguments.sanitizes)
    throw BadInput("--interleaving is for --sanitize; give both or neither");
  if (!arguments.sanitizes)
    return parse(arguments.device);
  if (arguments.device != "auto" && arguments.device != "virtual")
    throw BadInput("--sanitize runs on the virtual GPU, and --device is '{}'", arguments.device);
  return {{}, "", vgpu::Checking{static_cast<uint64_t>(arguments.interleaving.value_or(1))}};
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
    return makeVirtual(program.options.target).withSiblings(program.options.gpus);
  int64_t wanted = program.options.gpus;
  if (isListed && std::ssize(gpus) != wanted)
    throw BadInput("--device is {}, and --tensor-parallel is {}; name one GPU for each rank",
                   labelOf(gpus), wanted);
  if (std::ssize(gpus) < wanted)
    throw Failure("--tensor-parallel is {}, and there is only {}; --device virtual has enough",
                  wanted, labelOf(gpus));
  int64_t sharedBytes = Operations(program).sharedBytes();
  std::vector<Gpu> chosen = gpus;
  std::erase_if(chosen, [&](const Gpu &gpu) { return misfit(gpu, program.options, sharedBytes); });
  chosen = linkedAmong(chosen);
  if (std::ssize(chosen) < wanted)
    chosen = gpus;
  chosen.resize(wanted);
  requirePeers(chosen);
  return chosen;
}

std::vector<Gpu> DeviceChoice::pickWithClock(const Program &program,
                                             const ModelArguments &arguments) const {
  if (!gpus.empty())
    return pick(program);
  if (!fallbackReason.empty())
    say(fmt::format("no GPU, so times are modelled by the virtual GPU on the CPU, slowly ({})",
                    fallbackReason));
  return Gpu::makeTimed(arguments.target() ? findTarget(*arguments.target())
                                           : program.options.target)
      .withSiblings(program.options.gpus);
}

Gpu DeviceChoice::makeVirtual(const Target &target) const {
  if (!fallbackReason.empty())
    say(fmt::format("no GPU, so the virtual GPU runs the kernel on the CPU, slowly ({})",
                    fallbackReason));
  return Gpu::makeVirtual(target, checking);
}

Target DeviceChoice::defaultTarget() const {
  return gpus.empty() ? presentTarget() : gpus.front().target;
}

const char *kindOfTiming(const Gpu &gpu) { return gpu.isTimed ? "modelled" : "measured"; }

} // namespace mpk::cli
