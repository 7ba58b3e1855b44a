#include "compiler/codegen/CudaLibrary.h"

#include "runtime/support/Error.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>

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
std::vector<fs::path> candidates(const char *choice, const std::vector<std::string> &names,
                                 const fs::path &firstFolder) {
  if (const char *chosen = std::getenv(choice); chosen && *chosen)
    return {chosen};
  auto roots = [](const std::vector<const char *> &variables, std::vector<fs::path> fixed) {
    for (const char *variable : variables)
      if (const char *value = std::getenv(variable); value && *value)
        fixed.insert(fixed.begin(), value);
    return fixed;
  };
  std::vector<fs::path> paths;
  for (const std::string &name : names) {
    if (!firstFolder.empty())
      paths.push_back(firstFolder / name);
    auto addFrom = [&](const fs::path &folders) {
      for (fs::path &path : matches(folders / name))
        paths.push_back(std::move(path));
    };
    for (const fs::path &root : roots({"CUDA_HOME"}, {MPK_CUDA_ROOT_AT_BUILD, "/usr/local/cuda"}))
      addFrom(root / "{lib64,lib,nvvm/lib64}");
    paths.emplace_back(name);
    for (const fs::path &root :
         roots({"CONDA_PREFIX", "VIRTUAL_ENV"}, {"/usr/local", "/opt/conda"})) {
      addFrom(root / "lib");
      addFrom(root / "lib/python3*/*-packages/nvidia/*/lib");
    }
  }
  return paths;
}

} // namespace

std::optional<CudaLibrary> CudaLibrary::open(const char *variable,
                                             const std::vector<std::string> &names,
                                             const fs::path &firstFolder) {
  for (const fs::path &path : candidates(variable, names, firstFolder)) {
    void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle)
      continue;
    // The loader's own search gives no folder, and a library's companions are found beside it.
    link_map *loaded = nullptr;
    bool isPlaced = !path.has_parent_path() &&
                    dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&loaded)) == 0;
    return CudaLibrary(handle, isPlaced ? loaded->l_name : path);
  }
  return std::nullopt;
}

void *CudaLibrary::find(const char *symbol) const {
  if (void *address = dlsym(handle, symbol))
    return address;
  throw Failure("{} has no {}; take the library from CUDA 13", file.string(), symbol);
}

} // namespace mpk
