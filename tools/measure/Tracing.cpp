#include "tools/measure/Tracing.h"

#include "compiler/codegen/KernelCompiler.h"
#include "runtime/api/Handles.h"
#include "tools/measure/TraceFile.h"

namespace mpk {

mpkc::Module withTracing(const mpkc::Module &module) {
  return mpkc::Module(
      new mpk_module{std::make_shared<api::Module>(withTracing(module.get()->state->artifact))});
}

std::vector<mpkc::Device> openTimedDevices(const mpkc::Module &module,
                                           const std::optional<std::string> &target) {
  const CompileOptions &options = module.get()->state->artifact.program.options;
  std::vector<mpkc::Device> devices;
  for (const Gpu &gpu :
       Gpu::makeTimed(target ? findTarget(*target) : options.target).withSiblings(options.gpus))
    devices.emplace_back(new mpk_device{std::make_shared<api::OpenDevice>(gpu)});
  return devices;
}

std::string writeTrace(const std::filesystem::path &file, const mpkc::Model &model) {
  api::BoundModel &bound = *model.get()->state;
  return describeCriticalPath(writeTrace(file, bound.program(), bound.group().readTraces(),
                                         kindOfTiming(bound.device.gpu())));
}

int64_t launchesOf(const mpkc::Model &model) { return model.get()->state->instance.launches(); }

} // namespace mpk
