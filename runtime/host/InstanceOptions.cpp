#include "runtime/host/InstanceOptions.h"

#include "support/Arithmetic.h"
#include "support/Error.h"

#include <algorithm>
#include <numeric>

namespace mpk {

InstanceOptions InstanceOptions::resolved(const CompileOptions &compiled, const Gpu &card) const {
  InstanceOptions options = *this;
  // A watchdog would end the kernel first, and name nothing.
  if (card.hasWatchdog)
    options.waitLimit =
        std::min<std::chrono::nanoseconds>(options.waitLimit, std::chrono::seconds(1));
  if (gpu < 0 || gpu >= compiled.gpus)
    throw BadInput("the rank is {}; expected 0 to {}, below tensor_parallel", gpu,
                   compiled.gpus - 1);
  if (positions < 1 || positions > compiled.maxContext)
    throw BadInput("{} positions were asked for; the model's context is {}", positions,
                   compiled.maxContext);
  std::vector<uint32_t> ascending(
      cachePages != 0 ? cachePages : sequences * divideUp(positions, compiled.pageSize));
  std::iota(ascending.begin(), ascending.end(), 0);
  if (options.pages.empty())
    options.pages = ascending;
  // The proof takes different positions to have different slots.
  std::vector<uint32_t> sorted = options.pages;
  std::ranges::sort(sorted);
  if (sorted != ascending)
    throw BadInput("the block table must name each of {} pages once", ascending.size());
  return options;
}

} // namespace mpk
