#ifndef MPK_RUNTIME_HOST_MEMORY_H
#define MPK_RUNTIME_HOST_MEMORY_H

#include "runtime/host/Device.h"

namespace mpk {

/// An allocation on a device, which must outlive it. Copies have landed when they return.
class DeviceMemory {
public:
  DeviceMemory() = default;
  DeviceMemory(const Device &device, int64_t bytes);

  template <typename T>
  static DeviceMemory holding(const Device &device, const std::vector<T> &values) {
    DeviceMemory memory(device, values.size() * sizeof(T));
    memory.write(0, values.data(), values.size() * sizeof(T));
    return memory;
  }

  uint64_t address() const { return reinterpret_cast<uint64_t>(allocation.get()); }

  void write(int64_t offset, const void *source, int64_t size) const;
  void read(int64_t offset, void *destination, int64_t size) const;

private:
  struct Release {
    const Device *device;
    void operator()(void *address) const;
  };

  const Device &device() const { return *allocation.get_deleter().device; }

  std::unique_ptr<void, Release> allocation;
};

/// The caller's memory, at the address by which a kernel reaches it. To the virtual GPU, the caller
/// gives host memory.
class BorrowedMemory {
public:
  BorrowedMemory() = default;
  BorrowedMemory(const Device &device, void *data, int64_t bytes);

  uint64_t address() const { return reinterpret_cast<uint64_t>(window.get()); }

private:
  std::shared_ptr<void> window;
};

/// Words of host memory, zero at first, that a running kernel can reach. Each must have one writer.
class MappedWords {
public:
  MappedWords(const Device &device, size_t count);

  uint64_t deviceAddress(size_t index) const { return mappedAt + index * sizeof(uint32_t); }
  std::span<uint32_t> at(size_t first, size_t count) const { return {words.get() + first, count}; }

private:
  struct Release {
    const Device *device;
    void operator()(uint32_t *words) const;
  };

  std::unique_ptr<uint32_t, Release> words;
  CUdeviceptr mappedAt = 0;
};

} // namespace mpk

#endif
