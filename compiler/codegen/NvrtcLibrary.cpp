#include "compiler/codegen/NvrtcLibrary.h"

#include "runtime/support/Error.h"

#include <dlfcn.h>
#include <filesystem>
#include <glob.h>
#include <vector>

namespace fs = std::filesystem;

namespace mpk {
namespace {

std::vector<fs::path> matches(const fs::path &pattern) {
  glob_t found{};
  std::vector<fs::path> paths;
  if (glob(pattern.c_str(), GLOB_BRACE, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

/// Toolkits, then the loader's own search, then the copies that PyTorch's packages bring.
std::vector<fs::path> candidates() {
  if (const char *chosen = std::getenv("MPKC_NVRTC"); chosen && *chosen)
    return {chosen};
  auto roots = [](const std::vector<const char *> &variables, std::vector<fs::path> fixed) {
    for (const char *variable : variables)
      if (const char *value = std::getenv(variable); value && *value)
        fixed.insert(fixed.begin(), value);
    return fixed;
  };
  std::vector<fs::path> paths;
  for (const char *name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
    auto addFrom = [&](const fs::path &folders) {
      for (fs::path &path : matches(folders / name))
        paths.push_back(std::move(path));
    };
    for (const fs::path &root : roots({"CUDA_HOME"}, {MPK_CUDA_ROOT_AT_BUILD, "/usr/local/cuda"}))
      addFrom(root / "{lib64,lib}");
    paths.emplace_back(name);
    for (const fs::path &root :
         roots({"CONDA_PREFIX", "VIRTUAL_ENV"}, {"/usr/local", "/opt/conda"})) {
      addFrom(root / "lib");
      addFrom(root / "lib/python3*/*-packages/nvidia/*/lib");
    }
  }
  return paths;
}

template <typename Function>
void resolve(void *library, const fs::path &path, const char *symbol, Function &function) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  if (!function)
    throw Failure("{} has no {}; NVRTC 12 or 13 is needed", path.string(), symbol);
}

NvrtcLibrary load() {
  for (const fs::path &path : candidates()) {
    void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!library)
      continue;
    NvrtcLibrary nvrtc;
#define MPK_RESOLVE(member, symbol) resolve(library, path, #symbol, nvrtc.member);
    MPK_NVRTC_FUNCTIONS(MPK_RESOLVE)
#undef MPK_RESOLVE
    int major = 0;
    int minor = 0;
    nvrtc.version(&major, &minor);
    // NVRTC opens this by name alone, which fails off the loader's path unless it is already in.
    dlopen((path.parent_path() / fmt::format("libnvrtc-builtins.so.{}.{}", major, minor)).c_str(),
           RTLD_NOW | RTLD_LOCAL);
    nvrtc.description = fmt::format("{}.{} ({})", major, minor, path.lexically_normal().string());
    nvrtc.caches = std::pair(major, minor) >= std::pair(12, 9);
    return nvrtc;
  }
  throw Failure("compiling needs NVRTC, and libnvrtc.so.13 was not found. Install the CUDA toolkit "
                "or `pip install nvidia-cuda-nvrtc`, set MPKC_NVRTC to the library's path, or run "
                "an .mpk artifact compiled elsewhere");
}

} // namespace

const NvrtcLibrary &NvrtcLibrary::get() {
  static const NvrtcLibrary library = load();
  return library;
}

} // namespace mpk
