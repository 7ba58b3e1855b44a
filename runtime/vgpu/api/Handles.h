#ifndef MPK_RUNTIME_VGPU_API_HANDLES_H
#define MPK_RUNTIME_VGPU_API_HANDLES_H

#include "runtime/vgpu/Fault.h"

#include <map>
#include <memory>
#include <mutex>

namespace mpk::vgpu {

/// A context's live objects of one kind. Queued work may keep one beyond its handle's end.
template <typename Handle, typename Object>
class Handles {
public:
  explicit Handles(const char *kind) : kind(kind) {}

  Handle add(Object object) {
    auto owned = std::make_shared<Object>(std::move(object));
    std::lock_guard lock(mutex);
    return objects.emplace(reinterpret_cast<Handle>(owned.get()), owned).first->first;
  }

  /// Throws Fault unless the handle is live, as does remove().
  std::shared_ptr<Object> at(Handle handle) {
    std::lock_guard lock(mutex);
    return find(handle)->second;
  }

  void remove(Handle handle) {
    std::lock_guard lock(mutex);
    objects.erase(find(handle));
  }

private:
  auto find(Handle handle) {
    auto found = objects.find(handle);
    if (found == objects.end())
      throw Fault(CUDA_ERROR_INVALID_HANDLE, "the current context has no such {}", kind);
    return found;
  }

  const char *kind;
  std::mutex mutex;
  std::map<Handle, std::shared_ptr<Object>> objects;
};

} // namespace mpk::vgpu

#endif
