// Puts a module on the GPUs that `run` is given.

#ifndef MPK_TOOLS_MPKC_RANKS_H
#define MPK_TOOLS_MPKC_RANKS_H

#include "mpk/mpk.hpp"
#include "tools/mpkc/Commands.h"

namespace mpk::cli {

/// Throws for a wrong `--device`, or flags that do not go with it.
void checkDeviceOptions(const Arguments &arguments);

/// One for each rank. With `--trace`, virtual ones are timed.
std::vector<mpkc::Device> openDevices(const Arguments &arguments, const mpkc::Module &module);

/// Says why the virtual GPU stands in, unless `reason` is empty.
void announceFallback(std::string_view reason, bool isTimed);

/// As `--device` would name them.
std::string labelOf(const std::vector<mpkc::Device> &devices);

/// Compiles the kernel, with tracing if `traces`, and binds it on each device. The ranks are
/// joined.
std::vector<mpkc::Model> loadRanks(const mpkc::Source &source,
                                   const std::vector<mpkc::Device> &devices, int64_t cachePositions,
                                   bool traces);

} // namespace mpk::cli

#endif
