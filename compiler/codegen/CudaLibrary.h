#ifndef MPK_COMPILER_CODEGEN_CUDALIBRARY_H
#define MPK_COMPILER_CODEGEN_CUDALIBRARY_H

#include <filesystem>
#include <optional>
#include <vector>

namespace mpk {

/// One of NVIDIA's compiler libraries. It stays loaded.
class CudaLibrary {
public:
  /// The file that the environment's `variable` names, if it is set. Otherwise the first of
  /// `names` that is found, with a look in `firstFolder` before the usual places.
  static std::optional<CudaLibrary> open(const char *variable,
                                         const std::vector<std::string> &names,
                                         const std::filesystem::path &firstFolder = {});

  const std::filesystem::path &path() const { return file; }

  /// Throws Failure if the library is too old to have it.
  template <typename Function>
  void resolve(const char *symbol, Function &function) const {
    function = reinterpret_cast<Function>(find(symbol));
  }

private:
  CudaLibrary(void *handle, std::filesystem::path file) : handle(handle), file(std::move(file)) {}
  void *find(const char *symbol) const;

  void *handle;
  std::filesystem::path file;
};

} // namespace mpk

#endif
