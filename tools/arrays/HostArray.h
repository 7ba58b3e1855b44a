// NumPy's files, in the types of the C API.

#ifndef MPK_TOOLS_ARRAYS_HOSTARRAY_H
#define MPK_TOOLS_ARRAYS_HOSTARRAY_H

#include "mpk/runtime.h"

#include <filesystem>
#include <string>
#include <vector>

namespace mpk {

/// A dense, row-major array. Its functions throw BadInput.
struct HostArray {
  /// An mpk_dtype.
  int32_t dtype = MPK_F32;
  std::vector<int64_t> shape;
  std::string bytes;

  static HostArray zeros(int32_t dtype, std::vector<int64_t> shape);
  static HostArray load(const std::filesystem::path &npy);
  /// NumPy lacks bf16, so that is written as float32.
  void save(const std::filesystem::path &npy) const;

  /// For bf16, float32 is rounded and uint16 is taken as its bits. No other type is converted.
  HostArray asInput(std::string_view name, int32_t wanted) &&;
  /// Its type and shape, for a tensor at `data`. The result points to `name`.
  mpk_tensor describe(const std::string &name, void *data) const;
  std::string_view typeName() const;
};

} // namespace mpk

#endif
