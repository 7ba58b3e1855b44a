#include "runtime/vgpu/machine/AddressSpace.h"

#include "runtime/vgpu/Fault.h"

#include <algorithm>
#include <bitset>
#include <cstring>
#include <set>
#include <sys/mman.h>

namespace mpk::vgpu {
namespace {

constexpr U64 kFirstWindow = 16;
/// Half a window, so that an address just before an allocation is far from the one before.
constexpr U64 kMaxBytes = U64(1) << (kWindowBits - 1);

/// What all contexts share.
struct Directory {
  static Directory &instance() {
    [[clang::no_destroy]] static Directory directory;
    return directory;
  }

  /// Windows are dealt out in turn, so that a pointer which was freed stays invalid for as long as
  /// possible.
  U64 takeWindow() {
    std::lock_guard lock(mutex);
    for (U64 tries = kFirstWindow; tries < kWindowCount; ++tries)
      if (U64 window = kFirstWindow + dealt++ % (kWindowCount - kFirstWindow); !isTaken[window]) {
        isTaken[window] = true;
        return window;
      }
    throw Fault(CUDA_ERROR_OUT_OF_MEMORY, "out of memory: {} allocations", isTaken.count());
  }

  std::mutex mutex;
  U64 dealt = 0;
  std::bitset<kWindowCount> isTaken;
  std::set<AddressSpace *> spaces;
};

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

std::array<std::atomic<const AddressSpace::Allocation *>, kWindowCount> AddressSpace::visible;

AddressSpace::AddressSpace(U64 capacity, int device) : device(device), available(capacity) {
  std::lock_guard lock(Directory::instance().mutex);
  Directory::instance().spaces.insert(this);
}

AddressSpace::~AddressSpace() {
  for (const auto &[address, allocation] : allocations)
    forget(allocation);
  std::lock_guard lock(Directory::instance().mutex);
  Directory::instance().spaces.erase(this);
  for (AddressSpace *other : Directory::instance().spaces)
    for (auto &peer : other->peers)
      if (peer == this)
        peer = nullptr;
}

void AddressSpace::addPeer(const AddressSpace &peer) {
  std::lock_guard lock(Directory::instance().mutex);
  if (reaches(peer))
    throw Fault(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled");
  auto *free = std::ranges::find_if(peers, [](const auto &entry) { return entry == nullptr; });
  if (free == peers.end())
    throw Fault(CUDA_ERROR_TOO_MANY_PEERS, "a context has at most {} peers", kMostPeers);
  *free = &peer;
}

bool AddressSpace::reaches(const AddressSpace &peer) const {
  return std::ranges::any_of(peers, [&](const auto &entry) { return entry == &peer; });
}

size_t AddressSpace::peerCount() const {
  return std::ranges::count_if(peers, [](const auto &entry) { return entry != nullptr; });
}

void AddressSpace::checkRoom(U64 bytes, U64 limit) const {
  if (bytes == 0)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "an allocation needs at least one byte");
  if (bytes > limit)
    throw Fault(CUDA_ERROR_OUT_OF_MEMORY, "out of memory: {} bytes wanted, {} available", bytes,
                limit);
}

const AddressSpace::Allocation &AddressSpace::add(Allocation allocation) {
  U64 window = Directory::instance().takeWindow();
  allocation.owner = this;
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

void AddressSpace::forget(const Allocation &allocation) {
  U64 window = allocation.address >> kWindowBits;
  visible[window] = nullptr;
  if (allocation.kind != Kind::Borrowed) {
    patterns.forget(allocation);
    munmap(allocation.data, mappedBytes(allocation.size));
    if (!isOnHost(allocation.kind))
      available += allocation.size;
  }
  std::lock_guard lock(Directory::instance().mutex);
  Directory::instance().isTaken[window] = false;
}

void AddressSpace::release(U64 address) {
  std::lock_guard lock(mutex);
  forget(allocations.at(address));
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
