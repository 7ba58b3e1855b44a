#include "compiler/codegen/NvrtcLibrary.h"

#include "compiler/codegen/CudaLibrary.h"
#include "runtime/driver/Driver.h"
#include "support/Error.h"

#include <algorithm>
#include <dlfcn.h>

namespace mpk {
namespace {

NvrtcLibrary load() {
  std::vector<std::string> names = {"libnvrtc.so.13", "libnvrtc.so.12"};
  // A driver for CUDA 12 cannot load what NVRTC 13 makes.
  if (installedCudaMajor() == 12)
    std::ranges::reverse(names);
  auto library = CudaLibrary::open("MPKC_NVRTC", names);
  if (!library)
    throw Failure(
        "compiling needs NVRTC, and libnvrtc.so.13 was not found. Install the CUDA toolkit "
        "or `pip install nvidia-cuda-nvrtc`, set MPKC_NVRTC to the library's path, or run "
        "an .mpk artifact compiled elsewhere");
  NvrtcLibrary nvrtc;
#define MPK_RESOLVE(member, symbol) library->resolve(#symbol, nvrtc.member);
  MPK_NVRTC_FUNCTIONS(MPK_RESOLVE)
#undef MPK_RESOLVE
  int major = 0;
  int minor = 0;
  nvrtc.version(&major, &minor);
  nvrtc.folder = library->path().parent_path();
  // NVRTC opens this by name alone, which fails off the loader's path unless it is already in.
  dlopen((nvrtc.folder / fmt::format("libnvrtc-builtins.so.{}.{}", major, minor)).c_str(),
         RTLD_NOW | RTLD_LOCAL);
  nvrtc.description =
      fmt::format("{}.{} ({})", major, minor, library->path().lexically_normal().string());
  // Earlier ones lack parts of C++20, and may crash on them.
  if (std::pair(major, minor) < std::pair(12, 2))
    throw Failure("NVRTC {} is too old; mpkc needs 12.2 or later, whose path MPKC_NVRTC can give",
                  nvrtc.description);
  nvrtc.caches = std::pair(major, minor) >= std::pair(12, 9);
  nvrtc.isTested = std::pair(major, minor) == std::pair(13, 0);
  return nvrtc;
}

} // namespace

const NvrtcLibrary &NvrtcLibrary::get() {
  static const NvrtcLibrary library = load();
  return library;
}

} // namespace mpk
