#include "runtime/vgpu/instructions/Access.h"

namespace mpk::vgpu {

void refuseAccess(const Warp &warp, const Op *op, int lane, Access access, U64 address, Space space,
                  U64 size) {
  constexpr std::array kNames = {"generic", "global", "shared", "local", "parameter"};
  std::string what =
      fmt::format("{} of {} bytes at {} address {:#x}", access.writes ? "write" : "read",
                  access.bytes, kNames[size_t(space)], address);
  if (address & (access.alignment - 1))
    warp.fault(op, kLaneBit[lane], CUDA_ERROR_MISALIGNED_ADDRESS,
               fmt::format("misaligned address: {}, which is not a multiple of {}", what,
                           access.alignment));
  S64 offset = S64(windowOffset(address)) - (space == Space::Shared ? kSharedBase : 0);
  std::string where = space == Space::Global
                          ? warp.launch.memory.describe(address)
                          : fmt::format("at offset {} of {} bytes", offset, size);
  warp.fault(op, kLaneBit[lane], CUDA_ERROR_ILLEGAL_ADDRESS,
             fmt::format("illegal address: {}, {}", what, where));
}

Op &emitAccess(Emitter &emitter, const Handlers &handlers, const Values &results,
               size_t addressIndex, Values sources) {
  Emitter::Address address = emitter.address(addressIndex, emitter.space());
  sources.insert(sources.begin(), address.base);
  Op &op = emitter.emit(handlers, results, sources).op;
  op.immediate = address.displacement;
  op.space = emitter.space();
  return op;
}

} // namespace mpk::vgpu
