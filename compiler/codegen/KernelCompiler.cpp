#include "compiler/codegen/KernelCompiler.h"

#include "compiler/codegen/DeviceHeaders.h"
#include "compiler/codegen/NvrtcLibrary.h"

#include <deque>

namespace mpk {
namespace {

/// Line information would put the working folder before a relative name.
constexpr std::string_view kRoot = "/mpkc";

class NvrtcProgram {
public:
  explicit NvrtcProgram(const std::string &source) {
    std::vector<const char *> paths;
    std::vector<const char *> texts;
    std::deque<std::string> storage;
    for (const DeviceHeader &header : deviceHeaders()) {
      paths.push_back(header.path);
      storage.push_back(fmt::format("#line 1 \"{}/{}\"\n{}", kRoot, header.path, header.text));
      texts.push_back(storage.back().c_str());
    }
    std::string name = fmt::format("{}/kernel.cu", kRoot);
    check(nvrtc.createProgram(&program, source.c_str(), name.c_str(),
                              static_cast<int>(paths.size()), texts.data(), paths.data()));
  }
  ~NvrtcProgram() { nvrtc.destroyProgram(&program); }
  NvrtcProgram(const NvrtcProgram &) = delete;
  NvrtcProgram &operator=(const NvrtcProgram &) = delete;

  void compile(int64_t arch) const {
    std::string architecture = fmt::format("-arch=sm_{}", arch);
    // Without contraction, the two bodies of a task round alike. A Config's members go unused in
    // some of them, which is warning 177.
    std::vector<const char *> options = {architecture.c_str(),  "-std=c++20",
                                         "-lineinfo",           "--fmad=false",
                                         "--diag-suppress=177", "--ptxas-options=-v"};
    // A hit in the cache, which is on where there is a driver, leaves out ptxas's report.
    if (nvrtc.caches)
      options.push_back("--no-cache");
    nvrtcResult result =
        nvrtc.compileProgram(program, static_cast<int>(options.size()), options.data());
    if (result == NVRTC_ERROR_INVALID_OPTION)
      throw BadInput("NVRTC {} cannot compile for sm_{}: {}", nvrtc.description, arch, log());
    if (result != NVRTC_SUCCESS)
      throw Failure("NVRTC {} failed: {}\n{}", nvrtc.description, nvrtc.getErrorString(result),
                    log());
  }

  /// It can hold NULs anywhere.
  std::string log() const { return withoutNuls(fetch(nvrtc.getLogSize, nvrtc.getLog)); }
  std::string ptx() const { return withoutNuls(fetch(nvrtc.getPtxSize, nvrtc.getPtx)); }
  std::string cubin() const { return fetch(nvrtc.getCubinSize, nvrtc.getCubin); }

private:
  static std::string withoutNuls(std::string text) {
    std::erase(text, '\0');
    return text;
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS)
      throw Failure("NVRTC {} failed: {}", nvrtc.description, nvrtc.getErrorString(result));
  }

  std::string fetch(nvrtcResult (*getSize)(nvrtcProgram, size_t *),
                    nvrtcResult (*get)(nvrtcProgram, char *)) const {
    size_t size = 0;
    check(getSize(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  }

  const NvrtcLibrary &nvrtc = NvrtcLibrary::get();
  nvrtcProgram program = nullptr;
};

/// The number just before `unit` in ptxas's report.
int64_t figureBefore(const std::string &log, std::string_view unit) {
  size_t end = log.find(unit);
  size_t begin = end == std::string::npos ? end : log.find_last_not_of("0123456789", end - 1) + 1;
  if (begin == end)
    throw Failure("ptxas did not report{}:\n{}", unit, log);
  return std::stoll(log.substr(begin, end - begin));
}

} // namespace

Kernel compileKernel(const CudaSource &source, int64_t arch) {
  NvrtcProgram program(source.text);
  program.compile(arch);
  std::string log = program.log();
  return {source.kinds,
          program.ptx(),
          program.cubin(),
          {.registers = figureBefore(log, " registers"),
           .spillBytes = figureBefore(log, " bytes spill stores"),
           .stackBytes = figureBefore(log, " bytes stack frame")}};
}

Artifact withTracing(Artifact artifact) {
  CudaSource source = generateCuda(artifact.program, Operations(artifact.program));
  source.text.insert(0, "#define MPK_TRACES\n");
  artifact.kernel = compileKernel(source, artifact.program.options.target.arch);
  artifact.kernel.traces = true;
  return artifact;
}

} // namespace mpk
