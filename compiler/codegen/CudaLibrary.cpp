#include "compiler/codegen/CudaLibrary.h"

#include "support/Error.h"

#include <algorithm>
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

/// The toolkit that the user names; the loader's search, which has the copy that came with mpkc;
/// the usual toolkit; and the copies that PyTorch's packages bring.
std::vector<fs::path> candidates(const char *choice, const std::vector<std::string> &names,
                                 const fs::path &firstFolder) {
  if (const char *chosen = std::getenv(choice); chosen && *chosen)
    return {chosen};
  auto variable = [](const char *name) -> fs::path {
    const char *value = std::getenv(name);
    return value ? value : "";
  };
  constexpr const char *kInToolkit = "{lib64,lib,nvvm/lib64}";
  std::vector<fs::path> paths;
  for (const std::string &name : names) {
    auto addFrom = [&](const fs::path &root, const char *folders) {
      if (!root.empty())
        std::ranges::move(matches(root / folders / name), std::back_inserter(paths));
    };
    if (!firstFolder.empty())
      paths.insert(paths.end(), {firstFolder / name, firstFolder / "../nvvm/lib64" / name});
    addFrom(variable("CUDA_HOME"), kInToolkit);
    paths.emplace_back(name);
    addFrom("/usr/local/cuda", kInToolkit);
    for (const fs::path &root : {variable("VIRTUAL_ENV"), variable("CONDA_PREFIX"),
                                 fs::path("/usr/local"), fs::path("/opt/conda")})
      addFrom(root, "{lib,lib/python3*/*-packages/nvidia/*/lib}");
    addFrom(variable("HOME"), ".local/lib/python3*/site-packages/nvidia/*/lib");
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
