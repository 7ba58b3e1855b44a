#ifndef MPK_RUNTIME_VERIFY_HAZARDREPORT_H
#define MPK_RUNTIME_VERIFY_HAZARDREPORT_H

#include "runtime/verify/Hazards.h"

namespace mpk::verify {

Finding explainHazard(const Schedule &schedule, const Hazard &hazard, Replay &replay);

/// For a task that does not precede the one that closes the step.
Finding explainOverrun(const Schedule &schedule, uint32_t task, uint32_t closing, Replay &replay);

} // namespace mpk::verify

#endif
