#include "runtime/host/Footprint.h"

#include "runtime/device/Abi.h"

#include <algorithm>

namespace mpk {

int64_t workspaceBytes(const Program &program) {
  return program.arenaBytes() + program.bytesOfKind(BufferKind::Output) +
         std::ssize(program.tasks) * int64_t(sizeof(device::TaskDescriptor)) +
         std::ssize(program.events) * device::kCounterBytes;
}

int64_t affordablePages(const Device &device, const Program &program, int64_t weightBytes,
                        int64_t wanted) {
  // The driver rounds each allocation up, to as much as 2 MiB, and needs room for the code.
  int64_t free = device.freeBytes();
  int64_t reserve = std::min((std::ssize(program.buffers) + 64) << 21, free / 16);
  int64_t room = free - reserve - weightBytes - workspaceBytes(program) -
                 program.bytesOfKind(BufferKind::Rotary);
  int64_t pageBytes = program.options.pageSize * program.bytesOfKind(BufferKind::Cache);
  return pageBytes == 0 ? wanted : std::clamp<int64_t>(room / pageBytes, 0, wanted);
}

} // namespace mpk
