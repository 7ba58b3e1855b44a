#include "compiler/codegen/KernelCompiler.h"

#include "compiler/codegen/CustomChecks.h"
#include "compiler/codegen/Nvrtc.h"
#include "compiler/codegen/NvrtcLibrary.h"
#include "compiler/codegen/NvvmLinker.h"

#include <algorithm>

namespace mpk {
namespace {

/// The number just before `unit` in ptxas's report. That follows warnings, which quote source.
int64_t figureBefore(const std::string &log, std::string_view unit) {
  size_t end = log.rfind(unit);
  size_t begin = end == std::string::npos ? end : log.find_last_not_of("0123456789", end - 1) + 1;
  if (begin == end)
    throw Failure("ptxas did not report{}:\n{}", unit, log);
  return std::stoll(log.substr(begin, end - begin));
}

DeviceCode compile(const CudaSource &source, const std::string &arch) {
  std::vector<NvvmModule> modules;
  for (const CustomKind &custom : source.customKinds)
    if (custom.function.language == CustomFunction::Language::Nvvm)
      modules.push_back({custom.function.name, nvvmOf(custom)});
  if (modules.empty())
    return compileCuda(source.text, arch);
  return linkWithNvvm(compileCudaForLinking(source.text, arch), modules, arch);
}

/// Alone, a function is sure to be the cause of each error and of each instruction.
void checkAlone(const CustomKind &custom, const std::string &arch) {
  try {
    checkCustomPtx(compile({probeOf(custom), {}, {custom}}, arch).ptx);
  } catch (const SourceError &error) {
    throw BadCustomTask(custom, error.what());
  }
}

DeviceCode compileWithCustomTasks(const CudaSource &source, const std::string &arch) {
  std::vector<CustomFunction> checked;
  for (const CustomKind &custom : source.customKinds) {
    if (std::ranges::find(checked, custom.function) != checked.end())
      continue;
    checkAlone(custom, arch);
    checked.push_back(custom.function);
  }
  try {
    DeviceCode code = compile(source, arch);
    checkInlined(code.ptx);
    return code;
  } catch (const SourceError &error) {
    throw BadInput("each custom function compiles alone, but not the kernel with them all: {}",
                   error.what());
  }
}

} // namespace

Kernel compileKernel(const CudaSource &source, int64_t targetArch) {
  std::string arch = fmt::format("{}{}", targetArch, source.usesWarpgroups ? "a" : "");
  DeviceCode code =
      source.customKinds.empty() ? compile(source, arch) : compileWithCustomTasks(source, arch);
  int64_t registers = figureBefore(code.log, " registers");
  // With any other number, a warp could wait for ever for those that it takes over.
  if (registers != 0 && registers != device::kRegistersBesideLoaders &&
      code.ptx.find("setmaxnreg") != std::string::npos)
    throw Failure("ptxas gave the kernel {} registers, and its warps share out {}; give --tuning a "
                  "file with `wgmma` at 0",
                  registers, device::kRegistersBesideLoaders);
  return {source.kinds,
          std::move(code.ptx),
          std::move(code.cubin),
          {.registers = registers,
           .spillBytes = figureBefore(code.log, " bytes spill stores"),
           .stackBytes = figureBefore(code.log, " bytes stack frame")}};
}

std::vector<std::string> warningsOf(const Kernel &kernel) {
  std::vector<std::string> warnings;
  if (const NvrtcLibrary &nvrtc = NvrtcLibrary::get(); !nvrtc.isTested)
    warnings.push_back(fmt::format("the kernel is from NVRTC {}, and mpkc is tested with 13.0; run "
                                   "`mpkc doctor` on the GPU before you rely on it",
                                   nvrtc.description));
  if (kernel.resources.spillBytes != 0)
    warnings.push_back(fmt::format("the kernel spills {} bytes of registers to memory, which slows "
                                   "it; its results are the same",
                                   kernel.resources.spillBytes));
  return warnings;
}

Artifact withTracing(Artifact artifact) {
  CudaSource source = generateCuda(CheckedProgram(artifact.program));
  source.text.insert(0, "#define MPK_TRACES\n");
  artifact.kernel = compileKernel(source, artifact.program.options.target.arch);
  artifact.kernel.traces = true;
  return artifact;
}

} // namespace mpk
