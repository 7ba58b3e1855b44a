// Measuring, for a client of the C API.

#ifndef MPK_TOOLS_MEASURE_TRACING_H
#define MPK_TOOLS_MEASURE_TRACING_H

#include "mpk/mpk.hpp"

#include <filesystem>
#include <optional>
#include <string>

namespace mpk {

/// The same with a kernel that records when each task runs, which needs NVRTC.
mpkc::Module withTracing(const mpkc::Module &module);

/// A virtual GPU with a modelled clock for each of the module's ranks. A module does not keep a
/// target file's timing, so `target` names that file again.
std::vector<mpkc::Device> openTimedDevices(const mpkc::Module &module,
                                           const std::optional<std::string> &target);

/// Writes the latest step of a model that traces, and returns its critical path as a table.
std::string writeTrace(const std::filesystem::path &file, const mpkc::Model &model);

int64_t launchesOf(const mpkc::Model &model);

} // namespace mpk

#endif
