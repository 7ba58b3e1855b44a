#ifndef MPK_TOOLS_PROBE_SURVEY_H
#define MPK_TOOLS_PROBE_SURVEY_H

#include "runtime/host/Device.h"

#include <functional>

namespace mpk::probe {

/// Told of each probe as it ends: its name, and an object of figures whose keys end in their units.
using Progress = std::function<void(const std::string &, const nlohmann::ordered_json &)>;

/// Runs every probe. Returns a target file with the timing parameters that follow from them, and
/// with their own figures under "probes".
nlohmann::ordered_json survey(const Device &device, const Progress &progress);

} // namespace mpk::probe

#endif
