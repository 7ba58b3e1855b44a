// What the wrappers of the C API's handles share, and the device's.

#ifndef MPK_TOOLS_PYTHON_NATIVE_HANDLES_H
#define MPK_TOOLS_PYTHON_NATIVE_HANDLES_H

#include "tools/python/native/Status.h"
#include "tools/python/native/Tensor.h"
#include "tools/python/native/WithoutGil.h"

#include <filesystem>
#include <map>
#include <optional>
#include <vector>

namespace mpk::python {

using Path = std::optional<std::filesystem::path>;
using Counts = std::map<std::string, int64_t>;

template <typename Type, void (*Destroy)(Type *)>
struct Handle {
  Handle() = default;
  Handle(const Handle &) = delete;
  Handle &operator=(const Handle &) = delete;
  ~Handle() {
    // Freeing may wait for kernels.
    std::optional<WithoutGil> unlocked;
    if (PyGILState_Check())
      unlocked.emplace();
    Destroy(handle);
  }
  Type *handle = nullptr;
};

inline const char *orNull(const Path &path) { return path ? path->c_str() : nullptr; }

inline std::vector<mpk_tensor> viewsOf(const std::vector<Tensor> &tensors) {
  std::vector<mpk_tensor> views;
  views.reserve(tensors.size());
  for (const Tensor &tensor : tensors)
    views.push_back(tensor.view());
  return views;
}

struct Device : Handle<mpk_device, mpk_device_destroy> {
  Device(const std::string &name, const Path &target, bool sanitize) {
    auto options = sized<mpk_device_options>();
    options.name = name.c_str();
    options.target = orNull(target);
    options.sanitize = sanitize;
    check(mpk_device_open(&options, &handle));
  }
};

} // namespace mpk::python

#endif
