#ifndef MPK_RUNTIME_TASKS_PRODUCT_H
#define MPK_RUNTIME_TASKS_PRODUCT_H

#include "runtime/device/Abi.h"

#include <cstdint>

namespace mpk {

/// A block of the product task, in the words of Product.cuh. Generated code asserts that the two
/// agree.
struct ProductLayout {
  int64_t rowWarps;
  int64_t columnWarps;
  int64_t rowFragments;
  int64_t columnFragments;
  int64_t chunk;

  int64_t blockRows() const { return rowWarps * rowFragments * 16; }
  int64_t blockColumns() const { return columnWarps * columnFragments * 8; }
  int64_t slices() const { return device::kWarps / (rowWarps * columnWarps); }
};

} // namespace mpk

#endif
