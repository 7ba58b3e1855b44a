#ifndef MPK_RUNTIME_VERIFY_SCHEDULEJSON_H
#define MPK_RUNTIME_VERIFY_SCHEDULEJSON_H

#include "runtime/verify/Schedule.h"
#include "support/Json.h"

namespace mpk {

/// Reads the format of docs/schedule-format.md, ignoring keys that it does not define. Throws
/// BadInput if the schedule is malformed. Only the limit on pieces is left to verifySchedule.
Schedule readSchedule(const JsonValue &document);

/// As the format spells it.
std::string_view toString(Schedule::BufferKind kind);

} // namespace mpk

#endif
