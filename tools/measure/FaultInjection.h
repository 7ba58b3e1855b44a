#ifndef MPK_TOOLS_MEASURE_FAULTINJECTION_H
#define MPK_TOOLS_MEASURE_FAULTINJECTION_H

#include "runtime/host/Instance.h"
#include "runtime/host/Numbering.h"

namespace mpk {

/// Until the instance's next reset, an event of the plan for so many rows stays one signal short.
inline void loseSignal(const Instance &instance, uint32_t event, int64_t rows = 1) {
  const Program &program = instance.program();
  uint64_t number = Numbering(program).counter(program.planIndexFor(rows), event);
  uint64_t counter = instance.launchParams().counters + number * device::kCounterBytes;
  uint32_t count = 0;
  instance.device().read(counter, &count, sizeof count);
  --count;
  instance.device().write(counter, &count, sizeof count);
}

} // namespace mpk

#endif
