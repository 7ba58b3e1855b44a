#include "compiler/codegen/NvvmLibraries.h"

#include "compiler/codegen/CudaLibrary.h"
#include "compiler/codegen/NvrtcLibrary.h"
#include "support/Error.h"
#include "support/Files.h"

namespace mpk {
namespace {

CudaLibrary require(const std::string &name, const char *variable, std::string_view package) {
  // The three libraries exchange a format that changes between releases.
  if (auto library = CudaLibrary::open(variable, {name}, NvrtcLibrary::get().folder))
    return *library;
  throw Failure("a custom task in NVVM IR needs {}, which was not found. Install the CUDA toolkit "
                "or `pip install {}`, set {} to the library's path, or run an .mpk artifact "
                "compiled elsewhere",
                name, package, variable);
}

NvvmLibraries load() {
  int major = 0;
  int minor = 0;
  NvrtcLibrary::get().version(&major, &minor);
  CudaLibrary nvvm = require("libnvvm.so.4", "MPKC_NVVM", "nvidia-nvvm");
  CudaLibrary linker =
      require(fmt::format("libnvJitLink.so.{}", major), "MPKC_NVJITLINK", "nvidia-nvjitlink");
  NvvmLibraries libraries;
#define MPK_RESOLVE(member, symbol) nvvm.resolve(#symbol, libraries.nvvm.member);
  MPK_NVVM_FUNCTIONS(MPK_RESOLVE)
#undef MPK_RESOLVE
#define MPK_RESOLVE(member, symbol) linker.resolve(#symbol, libraries.linker.member);
  MPK_NVJITLINK_FUNCTIONS(MPK_RESOLVE)
#undef MPK_RESOLVE
  unsigned linkerMajor = 0;
  unsigned linkerMinor = 0;
  libraries.nvvm.version(&major, &minor);
  libraries.linker.version(&linkerMajor, &linkerMinor);
  libraries.versions =
      fmt::format("libNVVM {}.{}, nvJitLink {}.{}", major, minor, linkerMajor, linkerMinor);
  libraries.nvvmFolder = nvvm.path().parent_path();
  return libraries;
}

} // namespace

std::string NvvmLibraries::readLibdevice() const {
  // As a toolkit lays it out, and as the Python package does.
  for (const char *folder : {"../libdevice", "../nvvm/libdevice"}) {
    std::filesystem::path file = nvvmFolder / folder / "libdevice.10.bc";
    if (std::error_code ignored; std::filesystem::exists(file, ignored))
      return readFile(file);
  }
  throw Failure(
      "a custom task calls a `__nv_` function, and the libNVVM in {} has no libdevice "
      "beside it. Set MPKC_NVVM to that of a CUDA toolkit or of `pip install nvidia-nvvm`",
      nvvmFolder.string());
}

const NvvmLibraries &NvvmLibraries::get() {
  static const NvvmLibraries libraries = load();
  return libraries;
}

} // namespace mpk
