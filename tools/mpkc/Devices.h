// The GPUs of the commands that look inside the runtime. `run` has Ranks.h.

#ifndef MPK_TOOLS_MPKC_DEVICES_H
#define MPK_TOOLS_MPKC_DEVICES_H

#include "runtime/api/DeviceChoice.h"
#include "tools/mpkc/Commands.h"

namespace mpk::cli {

DeviceChoice deviceChoiceOf(const Arguments &arguments);

/// As DeviceChoice::pick, but virtual ones are timed. An artifact does not keep a target file's
/// timing, so `--target` is read again.
std::vector<Gpu> pickWithClock(const DeviceChoice &choice, const Program &program,
                               const ModelArguments &arguments);

/// Announces a fall-back.
Gpu makeVirtual(const DeviceChoice &choice, const Target &target);

} // namespace mpk::cli

#endif
