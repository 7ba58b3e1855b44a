#ifndef MPK_TOOLS_MPKC_LOADING_H
#define MPK_TOOLS_MPKC_LOADING_H

#include "runtime/host/Device.h"
#include "runtime/program/Program.h"
#include "tools/mpkc/Progress.h"

namespace mpk::cli {

/// For the time that the program's weights take to reach the device, which must outlive it.
Progress showLoading(const Device &device, const Program &program);

} // namespace mpk::cli

#endif
