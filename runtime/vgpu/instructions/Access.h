#ifndef MPK_RUNTIME_VGPU_INSTRUCTIONS_ACCESS_H
#define MPK_RUNTIME_VGPU_INSTRUCTIONS_ACCESS_H

#include "runtime/vgpu/check/Checker.h"
#include "runtime/vgpu/decode/Emitter.h"
#include "runtime/vgpu/instructions/Rows.h"

// Every memory access of every instruction finds its bytes through locate() or locateAll().

namespace mpk::vgpu {

struct Access {
  Space space;
  /// The first of the two operands that hold the address.
  int slot;
  S64 displacement;
  U32 bytes;
  U32 alignment;
  bool writes;

  /// The access that an op's own fields describe.
  MPK_INLINE static Access of(const Op *op, int slot, U32 bytes, bool writes) {
    return {op->space, slot, op->immediate, bytes, bytes, writes};
  }
};

struct Place {
  Storage storage;
  U64 offset;
  Space space;

  MPK_INLINE std::byte *pointer() const { return storage.data + offset; }
};

[[noreturn]] void refuseAccess(const Warp &warp, const Op *op, int lane, Access access, U64 address,
                               Space space, U64 size);

/// Where one lane's access lands. Throws Fault if it is out of bounds or misaligned.
MPK_INLINE Place locate(const Warp &warp, const Op *op, int lane, const Access &access) {
  U64 address = wideSource(warp, op, access.slot, lane) + access.displacement;
  Space space = access.space == Space::Generic ? spaceOfGeneric(address) : access.space;
  if (access.space > Space::Global)
    address = U32(address);
  Place place{{}, windowOffset(address), space};
  if (space == Space::Shared) {
    place.storage = warp.shared;
    place.offset = U32(place.offset - kSharedBase);
  } else if (space == Space::Global) {
    if (const Storage *allocation = warp.launch.memory.find(address))
      place.storage = *allocation;
  } else if (space == Space::Local) {
    const Kernel &kernel = warp.launch.kernel;
    place.storage = {warp.local + lane * kernel.localStride(), kernel.localBytes, 0};
  } else if (!access.writes) {
    const std::vector<std::byte> &parameters = warp.launch.parameters;
    place.storage = {const_cast<std::byte *>(parameters.data()), parameters.size(), 0};
  }
  if (place.offset + access.bytes > place.storage.size || (address & (access.alignment - 1)))
    refuseAccess(warp, op, lane, access, address, space, place.storage.size);
  return place;
}

/// Shows a load or a store to the checker, if there is one.
MPK_INLINE void announce(Warp &warp, const Op *op, Mask lanes, const Access &access) {
  if (warp.checker) [[unlikely]]
    warp.checker->access(warp, op, lanes, Access(access));
}

/// The accesses of all lanes, where they are valid and lie in one piece of storage.
struct Span {
  enum Shape { Scattered, OneAddress, OneStorage };

  Shape shape;
  Place first;
  /// Plus a lane's entry in `offsets`, its host address. Inactive lanes repeat the first's.
  U64 base;
  const Row *offsets;

  MPK_INLINE std::byte *pointer(int lane) const {
    return reinterpret_cast<std::byte *>(base + (*offsets)[lane]);
  }
};

/// Checks all lanes at once. For a scattered span, the caller must locate() each.
MPK_INLINE Span locateAll(const Warp &warp, const Op *op, Mask lanes, const Access &access,
                          Row &offsets) {
  int firstLane = std::countr_zero(lanes);
  const Row &lows = warp.source(op->operands[access.slot]);
  Place first = locate(warp, op, firstLane, access);
  U32 firstLow = lows[firstLane];
  Span span{Span::Scattered, first, U64(first.pointer()) - firstLow, &offsets};
  if (first.space == Space::Local)
    return span;

  Lanes low = loadAs<Lanes>(&lows);
  if (lanes != kAllLanes)
    low = select(lanes, low, firstLow);
  storeAs(&offsets, low);
  if (access.space <= Space::Global) {
    const Row &highs = warp.source(op->operands[access.slot + 1]);
    Lanes differences = loadAs<Lanes>(&highs) ^ highs[firstLane];
    if (lanes != kAllLanes)
      differences = select(lanes, differences, 0);
    if (__builtin_reduce_or(differences))
      return span;
  }
  if (__builtin_reduce_or(low ^ firstLow) == 0) {
    span.shape = Span::OneAddress;
    return span;
  }

  U32 lowest = firstLow - U32(std::min<U64>(first.offset, firstLow));
  U32 highest =
      U32(std::min<U64>(firstLow + (first.storage.size - access.bytes - first.offset), ~U32(0)));
  Lanes outside = Lanes(low - lowest > highest - lowest);
  if (__builtin_reduce_or(outside | ((low ^ firstLow) & (access.alignment - 1))) == 0)
    span.shape = Span::OneStorage;
  return span;
}

/// Emits an op whose sources are the address in operand `addressIndex`, then `sources`.
Op &emitAccess(Emitter &emitter, const Handlers &handlers, const Values &results,
               size_t addressIndex, Values sources);

} // namespace mpk::vgpu

#endif
