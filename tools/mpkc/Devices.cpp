#include "tools/mpkc/Devices.h"

#include "runtime/host/LoadedKernel.h"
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
    return {*gpus, ""};
  throw BadInput("--device is '{}'; expected auto, cuda, cuda:N (one GPU) or virtual", value);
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

Gpu DeviceChoice::pick(const Program &program) const {
  for (const Gpu &gpu : gpus)
    if (!misfit(gpu, program.options, Operations(program).sharedBytes()))
      return gpu;
  return gpus.empty() ? makeVirtual(program.options.target) : gpus.front();
}

Gpu DeviceChoice::pickWithClock(const Program &program, const ModelArguments &arguments) const {
  if (!gpus.empty())
    return pick(program);
  if (!fallbackReason.empty())
    say(fmt::format("no GPU, so times are modelled by the virtual GPU on the CPU, slowly ({})",
                    fallbackReason));
  return Gpu::makeTimed(arguments.target ? findTarget(*arguments.target) : program.options.target);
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
