#ifndef MPK_TOOLS_MPKC_STATISTICS_H
#define MPK_TOOLS_MPKC_STATISTICS_H

#include "runtime/artifact/Artifact.h"

#include <nlohmann/json.hpp>

namespace mpk::cli {

/// What `compile` and `inspect` report. `kernel` is null before code generation.
nlohmann::ordered_json statisticsOf(const Program &program, const Kernel *kernel);

void warnIfOversize(const Program &program);

} // namespace mpk::cli

#endif
