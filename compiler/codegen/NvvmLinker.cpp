#include "compiler/codegen/NvvmLinker.h"

#include "compiler/codegen/NvvmLibraries.h"
#include "runtime/artifact/Artifact.h"

namespace mpk {
namespace {

/// Empty if the library has nothing to give. Both libraries call success 0.
template <typename Handle, typename GetSize, typename Get>
std::string fetch(Handle handle, GetSize getSize, Get get) {
  size_t size = 0;
  if (getSize(handle, &size) != 0)
    return "";
  std::string bytes(size, '\0');
  return size != 0 && get(handle, bytes.data()) == 0 ? bytes : "";
}

class NvvmProgram {
public:
  NvvmProgram() { check(nvvm.createProgram(&program)); }
  ~NvvmProgram() { nvvm.destroyProgram(&program); }
  NvvmProgram(const NvvmProgram &) = delete;
  NvvmProgram &operator=(const NvvmProgram &) = delete;

  std::string compileForLinking(const NvvmModule &module, const std::string &arch) const {
    check(nvvm.addModule(program, module.text.data(), module.text.size(), module.name.c_str()));
    std::string libdevice;
    if (module.text.find("@__nv_") != std::string::npos) {
      libdevice = NvvmLibraries::get().readLibdevice();
      check(nvvm.addModuleLazily(program, libdevice.data(), libdevice.size(), "libdevice"));
    }
    std::string architecture = fmt::format("-arch=compute_{}", arch);
    const char *options[] = {architecture.c_str(), "-fma=0", "-gen-lto"};
    // Compiling takes the IR to be valid.
    check(nvvm.verifyProgram(program, 1, options));
    check(nvvm.compileProgram(program, std::size(options), options));
    return fetch(program, nvvm.getResultSize, nvvm.getResult);
  }

private:
  void check(nvvmResult result) const {
    if (result != NVVM_SUCCESS)
      throw SourceError("libNVVM failed: {}\n{}", nvvm.getErrorString(result),
                        withoutNuls(fetch(program, nvvm.getLogSize, nvvm.getLog)));
  }

  const decltype(NvvmLibraries::nvvm) &nvvm = NvvmLibraries::get().nvvm;
  nvvmProgram program = nullptr;
};

class Link {
public:
  Link(const std::string &arch, std::vector<const char *> options) {
    std::string architecture = fmt::format("-arch=sm_{}", arch);
    // A hit in the driver's cache would leave out ptxas's report.
    options.insert(options.end(), {architecture.c_str(), "-lineinfo", "-no-cache"});
    if (linker.create(&handle, options.size(), options.data()) == NVJITLINK_SUCCESS)
      return;
    std::string log;
    if (handle) {
      log = errors();
      linker.destroy(&handle);
    }
    throw Failure("{} cannot link for sm_{}: {}", NvvmLibraries::get().versions, arch, log);
  }
  ~Link() { linker.destroy(&handle); }
  Link(const Link &) = delete;
  Link &operator=(const Link &) = delete;

  void add(nvJitLinkInputType type, const std::string &bytes, const std::string &name) const {
    check(linker.addData(handle, type, bytes.data(), bytes.size(), name.c_str()));
  }
  void complete() const { check(linker.complete(handle)); }

  std::string ptx() const { return withoutNuls(fetch(handle, linker.getPtxSize, linker.getPtx)); }
  std::string cubin() const { return fetch(handle, linker.getCubinSize, linker.getCubin); }
  std::string log() const {
    return withoutNuls(fetch(handle, linker.getInfoLogSize, linker.getInfoLog));
  }

private:
  std::string errors() const {
    return withoutNuls(fetch(handle, linker.getErrorLogSize, linker.getErrorLog));
  }

  void check(nvJitLinkResult result) const {
    if (result != NVJITLINK_SUCCESS)
      throw SourceError("nvJitLink failed with error {}\n{}", static_cast<int>(result), errors());
  }

  const decltype(NvvmLibraries::linker) &linker = NvvmLibraries::get().linker;
  nvJitLinkHandle handle = nullptr;
};

} // namespace

DeviceCode linkWithNvvm(const std::string &kernel, const std::vector<NvvmModule> &modules,
                        const std::string &arch) {
  std::string entry = fmt::format("-kernels-used={}", Kernel::kEntry);
  // One link gives PTX or a cubin, not both. A link of that PTX would take it for part of a
  // program, and ignore its `setmaxnreg`.
  Link forPtx(arch, {"-lto", "-ptx", "-fma=0", entry.c_str()});
  Link forCubin(arch, {"-lto", "-fma=0", entry.c_str(), "-Xptxas=-v", "-Xptxas=--fmad=false"});
  for (const Link *link : {&forPtx, &forCubin})
    link->add(NVJITLINK_INPUT_LTOIR, kernel, "kernel");
  for (const NvvmModule &module : modules) {
    std::string code = NvvmProgram().compileForLinking(module, arch);
    for (const Link *link : {&forPtx, &forCubin})
      link->add(NVJITLINK_INPUT_LTOIR, code, module.name);
  }
  forPtx.complete();
  forCubin.complete();
  return {forPtx.ptx(), forCubin.cubin(), forCubin.log()};
}

} // namespace mpk
