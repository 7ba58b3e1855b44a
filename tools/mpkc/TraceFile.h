#ifndef MPK_TOOLS_MPKC_TRACEFILE_H
#define MPK_TOOLS_MPKC_TRACEFILE_H

#include "runtime/host/Trace.h"
#include "runtime/program/Program.h"

#include <nlohmann/json.hpp>

namespace mpk::cli {

/// Writes a traced step as a timeline that Perfetto opens, and returns a summary of its critical
/// path.
nlohmann::ordered_json writeTrace(const std::filesystem::path &file, const Program &program,
                                  std::span<const TracedTask> trace, std::string_view timing);

/// That summary as a table.
std::string describeCriticalPath(const nlohmann::ordered_json &summary);

} // namespace mpk::cli

#endif
