#ifndef MPK_TOOLS_MEASURE_FAULTINJECTION_H
#define MPK_TOOLS_MEASURE_FAULTINJECTION_H

#include "runtime/host/Instance.h"

namespace mpk {

/// Until the instance's next reset, the event stays one signal short.
inline void loseSignal(const Instance &instance, uint32_t event) {
  uint64_t counter = instance.launchParams().counters + uint64_t(event) * device::kCounterBytes;
  uint32_t count = 0;
  instance.device().read(counter, &count, sizeof count);
  --count;
  instance.device().write(counter, &count, sizeof count);
}

} // namespace mpk

#endif
