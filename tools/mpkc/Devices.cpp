#include "tools/mpkc/Devices.h"

#include "tools/mpkc/Ranks.h"

namespace mpk::cli {

DeviceChoice deviceChoiceOf(const Arguments &arguments) {
  return DeviceChoice::of(arguments.device, arguments.sanitizes, arguments.interleaving);
}

std::vector<Gpu> pickWithClock(const DeviceChoice &choice, const Program &program,
                               const ModelArguments &arguments) {
  if (!choice.gpus.empty())
    return choice.pick(program);
  announceFallback(choice.fallbackReason, /*isTimed=*/true);
  return Gpu::makeTimed(arguments.target() ? findTarget(*arguments.target())
                                           : program.options.target)
      .withSiblings(program.options.gpus);
}

Gpu makeVirtual(const DeviceChoice &choice, const Target &target) {
  announceFallback(choice.fallbackReason, /*isTimed=*/false);
  return Gpu::makeVirtual(target, choice.checking);
}

} // namespace mpk::cli
