#ifndef MPK_RUNTIME_FORMATS_NPY_H
#define MPK_RUNTIME_FORMATS_NPY_H

#include <cstdint>
#include <filesystem>
#include <vector>

namespace mpk {

/// A row-major float32 array.
struct FloatArray {
  std::vector<int64_t> shape;
  std::vector<float> values;
};

/// Reads little-endian float32 in C order, and throws BadInput for anything else.
FloatArray readNpy(const std::filesystem::path &path);
void writeNpy(const std::filesystem::path &path, const FloatArray &array);

} // namespace mpk

#endif
