#include "compiler/codegen/Nvrtc.h"

#include "compiler/codegen/DeviceHeaders.h"
#include "compiler/codegen/NvrtcLibrary.h"

#include <deque>
#include <vector>

namespace mpk {
namespace {

class NvrtcProgram {
public:
  explicit NvrtcProgram(const std::string &source) {
    std::vector<const char *> paths;
    std::vector<const char *> texts;
    std::deque<std::string> storage;
    for (const DeviceHeader &header : deviceHeaders()) {
      paths.push_back(header.path);
      storage.push_back(
          fmt::format("#line 1 \"{}/{}\"\n{}", kSourceRoot, header.path, header.text));
      texts.push_back(storage.back().c_str());
    }
    std::string name = fmt::format("{}/kernel.cu", kSourceRoot);
    check(nvrtc.createProgram(&program, source.c_str(), name.c_str(),
                              static_cast<int>(paths.size()), texts.data(), paths.data()));
  }
  ~NvrtcProgram() { nvrtc.destroyProgram(&program); }
  NvrtcProgram(const NvrtcProgram &) = delete;
  NvrtcProgram &operator=(const NvrtcProgram &) = delete;

  void compile(const std::string &arch, bool isToBeLinked) const {
    std::string architecture = fmt::format("-arch=sm_{}", arch);
    // Without contraction, the two bodies of a task round alike. A Config's members go unused in
    // some of them, which is warning 177.
    std::vector<const char *> options = {architecture.c_str(),  "-std=c++20",
                                         "-lineinfo",           "--fmad=false",
                                         "--diag-suppress=177", "--ptxas-options=-v"};
    if (isToBeLinked)
      options.push_back("-dlto");
    // A hit in the cache, which is on where there is a driver, leaves out ptxas's report.
    if (nvrtc.caches)
      options.push_back("--no-cache");
    nvrtcResult result =
        nvrtc.compileProgram(program, static_cast<int>(options.size()), options.data());
    if (result == NVRTC_ERROR_INVALID_OPTION)
      throw BadInput("NVRTC {} cannot compile for sm_{}: {}", nvrtc.description, arch, log());
    if (result != NVRTC_SUCCESS)
      throw SourceError("NVRTC {} failed: {}\n{}", nvrtc.description, nvrtc.getErrorString(result),
                        log());
  }

  std::string log() const { return withoutNuls(fetch(nvrtc.getLogSize, nvrtc.getLog)); }
  std::string ptx() const { return withoutNuls(fetch(nvrtc.getPtxSize, nvrtc.getPtx)); }
  std::string ltoIr() const { return fetch(nvrtc.getLtoIrSize, nvrtc.getLtoIr); }
  std::string cubin() const { return fetch(nvrtc.getCubinSize, nvrtc.getCubin); }

private:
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

} // namespace

DeviceCode compileCuda(const std::string &source, const std::string &arch) {
  NvrtcProgram program(source);
  program.compile(arch, /*isToBeLinked=*/false);
  return {program.ptx(), program.cubin(), program.log()};
}

std::string compileCudaForLinking(const std::string &source, const std::string &arch) {
  NvrtcProgram program(source);
  program.compile(arch, /*isToBeLinked=*/true);
  return program.ltoIr();
}

} // namespace mpk
