#ifndef MPK_COMPILER_CODEGEN_DEVICEHEADERS_H
#define MPK_COMPILER_CODEGEN_DEVICEHEADERS_H

#include <span>

namespace mpk {

struct DeviceHeader {
  const char *path;
  const char *text;
};

/// The files of runtime/device, built into the compiler.
std::span<const DeviceHeader> deviceHeaders();

} // namespace mpk

#endif
