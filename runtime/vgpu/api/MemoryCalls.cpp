// Allocations and copies.

#include "runtime/vgpu/api/Calls.h"
#include "runtime/vgpu/check/Shadow.h"

#include <bit>
#include <cstring>

namespace mpk::vgpu {
namespace {

using Kind = AddressSpace::Kind;

/// A larger copy from pageable memory blocks its caller, as the driver's may.
constexpr size_t kMaxStagedBytes = 64 << 10;

void getInfo(size_t *available, size_t *total) {
  std::shared_ptr<Context> context = currentContext();
  *nonNull(available) = context->memory.freeBytes();
  *nonNull(total) = context->spec.memoryBytes;
}

void allocate(CUdeviceptr *address, size_t bytes) {
  nonNull(address);
  *address = currentContext()->memory.allocate(bytes, Kind::Device).address;
}

void releaseWhenIdle(Context &context, U64 address) {
  context.synchronize();
  context.checkHealth();
  context.memory.release(address);
}

void release(CUdeviceptr address) {
  std::shared_ptr<Context> context = currentContext();
  if (address == 0)
    return;
  const AddressSpace::Allocation *allocation = context->memory.find(address);
  if (!allocation || allocation->address != address || allocation->kind != Kind::Device ||
      allocation->owner != &context->memory)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "{:#x} is not the start of a device allocation", address);
  releaseWhenIdle(*context, address);
}

void allocateHost(void **pointer, size_t bytes, unsigned flags) {
  nonNull(pointer);
  if (flags &
      ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED))
    throw Fault(CUDA_ERROR_INVALID_VALUE, "unknown flags {:#x} for host memory", flags);
  Kind kind = flags & CU_MEMHOSTALLOC_DEVICEMAP ? Kind::MappedHost : Kind::Host;
  *pointer = currentContext()->memory.allocate(bytes, kind).data;
}

void releaseHost(void *pointer) {
  std::shared_ptr<Context> context = currentContext();
  const AddressSpace::Allocation *allocation = context->memory.findHost(pointer);
  if (!allocation || allocation->data != pointer)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "{} is not the start of a host allocation", pointer);
  releaseWhenIdle(*context, allocation->address);
}

void getDevicePointer(CUdeviceptr *address, void *pointer, unsigned flags) {
  const AddressSpace::Allocation *allocation = currentContext()->memory.findHost(pointer);
  if (flags != 0 || !allocation || allocation->kind != Kind::MappedHost)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "{} was not allocated with CU_MEMHOSTALLOC_DEVICEMAP",
                pointer);
  *nonNull(address) = allocation->address + (static_cast<std::byte *>(pointer) - allocation->data);
}

Storage deviceRange(const Context &context, CUdeviceptr address, size_t bytes) {
  if (bytes == 0)
    return {};
  const AddressSpace::Allocation *allocation = context.memory.find(address);
  U64 offset = windowOffset(address);
  if (!allocation || offset > allocation->size || bytes > allocation->size - offset)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "{} bytes at device address {:#x} are out of bounds, {}",
                bytes, address, context.memory.describe(address));
  return {allocation->data + offset, bytes, allocation->flip};
}

/// The clock stands still during a transfer, which a kernel may be waiting for.
void enqueueTransfer(Context &context, CUstream stream, std::function<void()> transfer) {
  context.enqueue(stream, [transfer = std::move(transfer)] {
    Clock::Member member(Platform::instance().clock);
    transfer();
  });
}

void noteWritten(Context &context, CUstream stream, CUdeviceptr address, size_t bytes) {
  if (!context.spec.checking || bytes == 0)
    return;
  if (ByteMask *written = context.memory.find(address)->written)
    context.enqueue(stream, [=] {
      forEachGranule(windowOffset(address), bytes,
                     [&](U64 offset, ByteMask mask) { written[offset / kGranuleBytes] |= mask; });
    });
}

void copyToDevice(CUdeviceptr address, const void *pointer, size_t bytes, CUstream stream) {
  std::shared_ptr<Context> context = currentContext();
  Storage to = deviceRange(*context, address, bytes);
  noteWritten(*context, stream, address, bytes);
  const auto *from = static_cast<const std::byte *>(bytes ? nonNull(pointer) : pointer);
  bool isPageable = !context->memory.findHost(pointer);
  if (isPageable && bytes <= kMaxStagedBytes) {
    enqueueTransfer(*context, stream, [to, staged = std::vector(from, from + bytes)] {
      copyFlipped(to.data, staged.data(), to.size, to.flip);
    });
    return;
  }
  enqueueTransfer(*context, stream, [=] { copyFlipped(to.data, from, to.size, to.flip); });
  if (isPageable)
    context->synchronize(stream);
}

void copyToHost(void *pointer, CUdeviceptr address, size_t bytes, CUstream stream) {
  std::shared_ptr<Context> context = currentContext();
  Storage from = deviceRange(*context, address, bytes);
  auto *to = static_cast<std::byte *>(bytes ? nonNull(pointer) : pointer);
  enqueueTransfer(*context, stream, [=] { copyFlipped(to, from.data, from.size, from.flip); });
}

void copyOnDevice(CUdeviceptr destination, CUdeviceptr source, size_t bytes, CUstream stream) {
  std::shared_ptr<Context> context = currentContext();
  Storage to = deviceRange(*context, destination, bytes);
  Storage from = deviceRange(*context, source, bytes);
  noteWritten(*context, stream, destination, bytes);
  enqueueTransfer(*context, stream,
                  [=] { copyFlipped(to.data, from.data, to.size, to.flip ^ from.flip); });
}

void fill(CUdeviceptr address, unsigned char value, size_t bytes, CUstream stream) {
  std::shared_ptr<Context> context = currentContext();
  Storage to = deviceRange(*context, address, bytes);
  noteWritten(*context, stream, address, bytes);
  enqueueTransfer(*context, stream,
                  [=] { std::fill_n(to.data, to.size, std::byte(value ^ to.flip)); });
}

} // namespace

std::shared_ptr<void> borrow(CUdevice device, void *data, uint64_t bytes) {
  std::shared_ptr<Context> context = Platform::instance().retainedContext(device);
  // No access is wider than this, and none can then straddle a page of the host.
  U64 skew = reinterpret_cast<U64>(data) % 16;
  U64 address = context->memory.borrow(static_cast<std::byte *>(data) - skew, skew + bytes).address;
  return {reinterpret_cast<void *>(address + skew),
          [context, address](void *) { context->memory.release(address); }};
}

void fillWithPattern(CUdevice device, CUdeviceptr address, uint64_t bytes,
                     std::span<const std::byte> pattern) {
  std::shared_ptr<Context> context = Platform::instance().idleContext(device);
  if (!std::has_single_bit(pattern.size()) || pattern.size() > Patterns::kLongest)
    throw BadInput("a pattern has {} bytes; expected a power of two up to {}", pattern.size(),
                   Patterns::kLongest);
  context->memory.patterns.fill(deviceRange(*context, address, bytes), windowOffset(address),
                                pattern);
  noteWritten(*context, nullptr, address, bytes);
  context->synchronize();
}

void addMemoryCalls(Driver &driver) {
  driver.memGetInfo = kEntry<getInfo>;
  driver.memAlloc = kEntry<allocate>;
  driver.memFree = kEntry<release>;
  driver.memHostAlloc = kEntry<allocateHost>;
  driver.memFreeHost = kEntry<releaseHost>;
  driver.memHostGetDevicePointer = kEntry<getDevicePointer>;
  driver.memcpyHtoDAsync = kEntry<copyToDevice>;
  driver.memcpyDtoHAsync = kEntry<copyToHost>;
  driver.memcpyDtoDAsync = kEntry<copyOnDevice>;
  driver.memsetD8Async = kEntry<fill>;
}

} // namespace mpk::vgpu
