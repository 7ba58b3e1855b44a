#ifndef MPK_TOOLS_MEASURE_TRACEFILE_H
#define MPK_TOOLS_MEASURE_TRACEFILE_H

#include "runtime/host/Device.h"
#include "runtime/host/Trace.h"
#include "runtime/program/Program.h"

#include <nlohmann/json.hpp>

namespace mpk {

/// `measured` or `modelled`, which every time that mpkc gives must say of itself.
inline const char *kindOfTiming(const Gpu &gpu) { return gpu.isTimed ? "modelled" : "measured"; }

/// Writes each GPU's traced step as a timeline that Perfetto opens, and returns a summary of the
/// first one's critical path.
nlohmann::ordered_json writeTrace(const std::filesystem::path &file, const Program &program,
                                  const std::vector<Trace> &traces, std::string_view timing);

/// That summary as a table.
std::string describeCriticalPath(const nlohmann::ordered_json &summary);

} // namespace mpk

#endif
