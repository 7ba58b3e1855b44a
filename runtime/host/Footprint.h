// The device memory that an instance takes.

#ifndef MPK_RUNTIME_HOST_FOOTPRINT_H
#define MPK_RUNTIME_HOST_FOOTPRINT_H

#include "runtime/host/Device.h"
#include "runtime/program/Program.h"

namespace mpk {

/// All but weights, caches and rotary tables. The descriptors are estimated.
int64_t workspaceBytes(const Program &program);

/// The most pages, up to `wanted`, for which there is room beside `weightBytes` of weights.
int64_t affordablePages(const Device &device, const Program &program, int64_t weightBytes,
                        int64_t wanted);

/// If the program's weights leave its target no room for a step: that, and what would fit.
std::optional<std::string> describeOversize(const Program &program);

} // namespace mpk

#endif
