#include "runtime/host/Memory.h"

#include <algorithm>

namespace mpk {

DeviceMemory::DeviceMemory(const Device &device, int64_t bytes) {
  CUdeviceptr address = 0;
  // The driver refuses an empty allocation.
  device.call("allocating GPU memory", &Driver::memAlloc, &address, std::max<int64_t>(bytes, 1));
  allocation = {reinterpret_cast<void *>(address), Release{&device}};
}

void DeviceMemory::Release::operator()(void *address) const {
  device->attempt(&Driver::memFree, reinterpret_cast<CUdeviceptr>(address));
}

void DeviceMemory::write(int64_t offset, const void *source, int64_t size) const {
  if (size != 0)
    device().write(address() + offset, source, size);
}

void DeviceMemory::read(int64_t offset, void *destination, int64_t size) const {
  if (size != 0)
    device().read(address() + offset, destination, size);
}

BorrowedMemory::BorrowedMemory(const Device &device, void *data, int64_t bytes)
    : window(device.gpu().isVirtual() ? vgpu::borrow(device.gpu().handle, data, bytes)
                                      : std::shared_ptr<void>(std::shared_ptr<void>(), data)) {}

MappedWords::MappedWords(const Device &device, size_t count) {
  void *host = nullptr;
  device.call("allocating mapped memory", &Driver::memHostAlloc, &host, count * sizeof(uint32_t),
              CU_MEMHOSTALLOC_DEVICEMAP);
  words = {static_cast<uint32_t *>(host), Release{&device}};
  std::fill_n(words.get(), count, 0);
  device.call("mapping host memory", &Driver::memHostGetDevicePointer, &mappedAt, host, 0);
}

void MappedWords::Release::operator()(uint32_t *words) const {
  device->attempt(&Driver::memFreeHost, words);
}

} // namespace mpk
