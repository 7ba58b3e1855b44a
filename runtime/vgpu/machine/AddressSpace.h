#ifndef MPK_RUNTIME_VGPU_MACHINE_ADDRESSSPACE_H
#define MPK_RUNTIME_VGPU_MACHINE_ADDRESSSPACE_H

#include "runtime/vgpu/machine/Patterns.h"
#include "runtime/vgpu/ptx/Type.h"

#include <array>
#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace mpk::vgpu {

/// Fresh memory and registers read as this: NaN in every floating-point format.
constexpr U32 kPoison = ~U32(0);

/// An address is a window's number and an offset in it. Each allocation has a window to itself, so
/// finding it takes one load, and an overrun cannot land in a neighbour.
constexpr int kWindowBits = 38;
constexpr U64 kWindowCount = 1 << 16;
constexpr U64 windowOffset(U64 address) { return address & ((U64(1) << kWindowBits) - 1); }

/// What turns an address in `space` into a generic one.
constexpr U64 genericWindow(Space space) {
  return space <= Space::Global ? 0 : U64(space) << kWindowBits;
}

constexpr Space spaceOfGeneric(U64 address) {
  U64 window = address >> kWindowBits;
  return window >= U64(Space::Shared) && window <= U64(Space::Param) ? Space(window)
                                                                     : Space::Global;
}

/// Bytes that hold their values XORed with `flip`. Device memory is flipped by kPoison, so the zero
/// pages of a fresh mapping are poisoned without being touched.
struct Storage {
  std::byte *data = nullptr;
  U64 size = 0;
  U32 flip = 0;
};

/// Copies between flipped and plain memory, either way.
void copyFlipped(std::byte *to, const std::byte *from, size_t bytes, U32 flip);

/// The memory of one context. Addresses are distinct among all contexts.
class AddressSpace {
public:
  enum class Kind { Device, Variable, Host, MappedHost, Borrowed };

  struct Allocation : Storage {
    Kind kind = Kind::Device;
    U64 address = 0;
    /// A bit for each byte that has been written, kept in checked mode alone. Null unless the
    /// allocation starts undefined and only the driver and kernels write it.
    U16 *written = nullptr;
    const AddressSpace *owner = nullptr;
  };

  static constexpr size_t kMostPeers = 15;

  AddressSpace(U64 capacity, int device);
  ~AddressSpace();

  /// Lets kernels reach all its device memory, for as long as both exist.
  void addPeer(const AddressSpace &peer);
  bool reaches(const AddressSpace &peer) const;
  size_t peerCount() const;

  const Allocation &allocate(U64 bytes, Kind kind);
  /// Lets kernels reach memory that stays its owner's.
  const Allocation &borrow(std::byte *data, U64 bytes);
  /// Nothing may be using the allocation.
  void release(U64 address);
  U64 freeBytes() const;

  /// The allocation that kernels see in the address's window, if any. Takes no lock.
  const Allocation *find(U64 address) const {
    U64 window = address >> kWindowBits;
    const Allocation *found =
        window < kWindowCount ? visible[window].load(std::memory_order_acquire) : nullptr;
    if (found && found->owner != this) [[unlikely]]
      return found->kind == Kind::Device && reaches(*found->owner) ? found : nullptr;
    return found;
  }

  /// The page-locked allocation that holds a host address, if any.
  const Allocation *findHost(const void *pointer) const;

  /// Where an address lies among the allocations, for a message.
  std::string describe(U64 address) const;

  const int device;
  mutable Patterns patterns;

private:
  /// Under the lock.
  void checkRoom(U64 bytes, U64 limit) const;
  const Allocation &add(Allocation allocation);

  void forget(const Allocation &allocation);

  static std::array<std::atomic<const Allocation *>, kWindowCount> visible;
  mutable std::mutex mutex;
  U64 available;
  std::map<U64, Allocation> allocations;
  /// Null where there is none.
  std::array<std::atomic<const AddressSpace *>, kMostPeers> peers = {};
};

} // namespace mpk::vgpu

#endif
