#ifndef MPK_RUNTIME_API_BORROWING_H
#define MPK_RUNTIME_API_BORROWING_H

#include "runtime/api/Tensor.h"
#include "runtime/host/Instance.h"

namespace mpk::api {

/// Checks a caller's weights and caches against a program, and places them.
class Borrowing {
public:
  /// `windows` gets what must last as long as the placements are used.
  Borrowing(const Device &device, const Program &program, std::vector<BorrowedMemory> &windows)
      : device(device), program(program), windows(windows) {}

  /// Those that are not given are left out.
  void addWeights(std::span<const mpk_tensor> weights);
  /// Returns the number of pages.
  int64_t addCaches(std::span<const mpk_tensor> caches);

  /// By buffer.
  std::map<uint32_t, Placement> placements;

private:
  void add(uint32_t buffer, const Tensor &tensor, std::array<int64_t, 2> innerStride);

  const Device &device;
  const Program &program;
  std::vector<BorrowedMemory> &windows;
};

} // namespace mpk::api

#endif
