#include "tools/mpkc/Loading.h"

#include "runtime/support/Error.h"
#include "runtime/support/Sizes.h"

#include <algorithm>

namespace mpk::cli {

Progress showLoading(const Device &device, const Program &program) {
  // Each weight is allocated as its turn comes, so free memory tells how far loading is.
  return Progress("loading weights", [&device, before = device.freeBytes(),
                                      total = program.bytesOfKind(BufferKind::Weight)] {
    try {
      int64_t taken = std::clamp<int64_t>(before - device.freeBytes(), 0, total);
      return fmt::format("{} of {}", formatBytes(taken), formatBytes(total));
    } catch (const Failure &) {
      return formatBytes(total);
    }
  });
}

} // namespace mpk::cli
