#ifndef MPK_RUNTIME_API_STATISTICS_H
#define MPK_RUNTIME_API_STATISTICS_H

#include "runtime/artifact/Artifact.h"

#include <nlohmann/json.hpp>

namespace mpk {

/// What `compile` and `inspect` report. `kernel` is null before code generation.
nlohmann::ordered_json statisticsOf(const Program &program, const Kernel *kernel);

/// For a program that is too large for its target.
std::optional<std::string> warningOfOversize(const Program &program);

} // namespace mpk

#endif
