#ifndef MPK_TEST_RUNTIME_VGPU_TESTGPU_H
#define MPK_TEST_RUNTIME_VGPU_TESTGPU_H

#include "runtime/vgpu/Integers.h"
#include "runtime/vgpu/VirtualDriver.h"

#include <gmock/gmock.h>
#include <vector>

namespace mpk::test {

using vgpu::Dim3, vgpu::U8, vgpu::U16, vgpu::U32, vgpu::U64, vgpu::S8, vgpu::S16, vgpu::S32,
    vgpu::S64;

/// A module whose kernel `test` takes two 64-bit parameters. Its body finds them in `out` and `in`,
/// and has `tid`, `lane`, `block`, `mine` (the address of its thread's word of `out`), and the
/// registers r0 to r15, d0 to d7 and p0 to p3.
std::string kernelWith(const std::string &body, const std::string &declarations = "",
                       const std::string &bounds = "");

struct Geometry {
  Dim3 grid = {1, 1, 1};
  Dim3 block = {32, 1, 1};
  U32 sharedBytes = 0;
  bool isCooperative = false;
};

constexpr Geometry threads(U32 count) { return {.block = {count, 1, 1}}; }

/// A current context and a stream. Its helpers throw Failure where they return no code.
class TestGpu {
public:
  explicit TestGpu(const vgpu::DeviceSpec &spec = {});
  TestGpu(const Driver &driver, CUdevice device);
  ~TestGpu();
  TestGpu(const TestGpu &) = delete;
  TestGpu &operator=(const TestGpu &) = delete;

  CUdeviceptr allocate(size_t bytes) const;

  template <typename T>
  CUdeviceptr upload(const std::vector<T> &values) const {
    CUdeviceptr address = allocate(values.size() * sizeof(T));
    check(driver.memcpyHtoDAsync(address, values.data(), values.size() * sizeof(T), stream));
    return address;
  }

  template <typename T = U32>
  std::vector<T> download(CUdeviceptr address, size_t count) const {
    std::vector<T> values(count);
    check(driver.memcpyDtoHAsync(values.data(), address, count * sizeof(T), stream));
    check(finish());
    return values;
  }

  CUfunction load(const std::string &ptx) const;
  CUresult launch(CUfunction function, const Geometry &geometry, CUdeviceptr out = 0,
                  U64 in = 0) const;
  CUresult finish() const { return driver.streamSynchronize(stream); }

  /// Runs a kernel and gives each thread's word of `out`.
  std::vector<U32> run(const std::string &ptx, const Geometry &geometry = {}, U64 in = 0) const;

  /// "description (NAME)".
  std::string describe(CUresult result) const;
  void check(CUresult result) const { driver.check(result, "a test's driver call"); }

  const Driver &driver;
  const CUdevice device;
  CUstream stream = nullptr;
};

/// What loading and running a kernel fails with, on a fresh context.
std::string failureOf(const std::string &ptx, const Geometry &geometry = {});

/// The first `count` values of a function.
template <typename Function>
std::vector<U32> tabulate(U32 count, Function function) {
  std::vector<U32> values(count);
  for (U32 index = 0; index < count; ++index)
    values[index] = function(index);
  return values;
}

/// Matches text that holds every one of the parts.
template <typename... Parts>
auto mentions(Parts... parts) {
  return testing::AllOf(testing::HasSubstr(parts)...);
}

/// Calls `action` with modules loaded for each of the host's instruction sets in turn.
void forEachIsa(const std::function<void()> &action);

} // namespace mpk::test

#endif
