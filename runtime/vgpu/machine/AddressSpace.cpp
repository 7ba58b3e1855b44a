#include "runtime/vgpu/machine/AddressSpace.h"

#include "runtime/vgpu/Fault.h"

#include <cstring>
#include <sys/mman.h>

namespace mpk::vgpu {
namespace {

constexpr U64 kFirstWindow = 16;
/// Half a window, so that an address just before an allocation is far from the one before.
constexpr U64 kMaxBytes = U64(1) << (kWindowBits - 1);

/// Windows are dealt out in turn to all contexts, so that a pointer which was freed, or belongs to
/// another device, stays invalid for as long as possible.
U64 nextWindow() {
  static std::atomic<U64> dealt;
  return kFirstWindow + dealt++ % (kWindowCount - kFirstWindow);
}

/// The bits that say which bytes have been written follow them, and cost nothing untouched.
U64 bitsOffset(U64 bytes) { return roundUp(bytes, U64(16)); }
U64 mappedBytes(U64 bytes) { return bitsOffset(bytes) + bitsOffset(bytes) / 8; }

bool isOnHost(AddressSpace::Kind kind) {
  return kind == AddressSpace::Kind::Host || kind == AddressSpace::Kind::MappedHost;
}

} // namespace

void copyFlipped(std::byte *to, const std::byte *from, size_t bytes, U32 flip) {
  for (size_t i = 0; i < bytes; ++i)
    to[i] = from[i] ^ std::byte(flip);
}

AddressSpace::AddressSpace(U64 capacity)
    : available(capacity),
      visible(std::make_unique<std::atomic<const Allocation *>[]>(kWindowCount)) {}

AddressSpace::~AddressSpace() {
  for (const auto &[address, allocation] : allocations)
    if (allocation.kind != Kind::Borrowed)
      munmap(allocation.data, mappedBytes(allocation.size));
}

void AddressSpace::checkRoom(U64 bytes, U64 limit) const {
  if (bytes == 0)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "an allocation needs at least one byte");
  if (bytes > limit)
    throw Fault(CUDA_ERROR_OUT_OF_MEMORY, "out of memory: {} bytes wanted, {} available", bytes,
                limit);
  if (allocations.size() == kWindowCount - kFirstWindow)
    throw Fault(CUDA_ERROR_OUT_OF_MEMORY, "out of memory: {} allocations", allocations.size());
}

const AddressSpace::Allocation &AddressSpace::add(Allocation allocation) {
  U64 window = nextWindow();
  while (allocations.contains(window << kWindowBits))
    window = nextWindow();
  allocation.address = window << kWindowBits;
  const Allocation &added = allocations[allocation.address] = allocation;
  if (added.kind != Kind::Host)
    visible[window].store(&added, std::memory_order_release);
  return added;
}

const AddressSpace::Allocation &AddressSpace::allocate(U64 bytes, Kind kind) {
  std::lock_guard lock(mutex);
  checkRoom(bytes, isOnHost(kind) ? kMaxBytes : std::min(available, kMaxBytes));
  void *data = mmap(nullptr, mappedBytes(bytes), PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED)
    throw Fault(CUDA_ERROR_OUT_OF_MEMORY, "out of memory: the host cannot map {} bytes", bytes);
  if (isOnHost(kind))
    std::memset(data, U8(kPoison), bytes);
  else
    available -= bytes;

  Allocation allocation{{static_cast<std::byte *>(data), bytes, isOnHost(kind) ? 0 : kPoison},
                        kind};
  if (kind == Kind::Device)
    allocation.written = reinterpret_cast<U16 *>(allocation.data + bitsOffset(bytes));
  return add(allocation);
}

const AddressSpace::Allocation &AddressSpace::borrow(std::byte *data, U64 bytes) {
  std::lock_guard lock(mutex);
  checkRoom(bytes, kMaxBytes);
  return add({{data, bytes, 0}, Kind::Borrowed});
}

void AddressSpace::release(U64 address) {
  std::lock_guard lock(mutex);
  const Allocation &allocation = allocations.at(address);
  visible[address >> kWindowBits] = nullptr;
  if (allocation.kind != Kind::Borrowed) {
    patterns.forget(allocation);
    munmap(allocation.data, mappedBytes(allocation.size));
    if (!isOnHost(allocation.kind))
      available += allocation.size;
  }
  allocations.erase(address);
}

U64 AddressSpace::freeBytes() const {
  std::lock_guard lock(mutex);
  return available;
}

const AddressSpace::Allocation *AddressSpace::findHost(const void *pointer) const {
  std::lock_guard lock(mutex);
  for (const auto &[address, allocation] : allocations)
    if (isOnHost(allocation.kind) && U64(pointer) - U64(allocation.data) < allocation.size)
      return &allocation;
  return nullptr;
}

std::string AddressSpace::describe(U64 address) const {
  const Allocation *nearest = find(address + kMaxBytes);
  if (!nearest)
    return "in no live allocation";
  return fmt::format("at offset {} of an allocation of {} bytes", S64(address - nearest->address),
                     nearest->size);
}

} // namespace mpk::vgpu
