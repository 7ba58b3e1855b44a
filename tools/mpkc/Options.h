#ifndef MPK_TOOLS_MPKC_OPTIONS_H
#define MPK_TOOLS_MPKC_OPTIONS_H

#include "tools/mpkc/Commands.h"

// NOLINTNEXTLINE(readability-identifier-naming): CLI11's.
namespace CLI {
class App;
} // namespace CLI

namespace mpk::cli {

// Each declares one command's options, which parsing stores in `arguments`.
void addCompileOptions(CLI::App &command, Arguments &arguments);
void addRunOptions(CLI::App &command, Arguments &arguments);
void addVerifyOptions(CLI::App &command, Arguments &arguments);
void addBenchOptions(CLI::App &command, Arguments &arguments);
void addTuneOptions(CLI::App &command, Arguments &arguments);
void addInspectOptions(CLI::App &command, Arguments &arguments);
void addDoctorOptions(CLI::App &command, Arguments &arguments);

} // namespace mpk::cli

#endif
