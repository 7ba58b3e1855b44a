#include "runtime/vgpu/api/Function.h"

#include "runtime/vgpu/Fault.h"

#include <algorithm>
#include <climits>
#include <utility>

namespace mpk::vgpu {
namespace {

constexpr U64 kMaxRegisters = 255;
constexpr U64 kRegisterGranule = 8;

U64 declaredThreads(const ptx::LaunchBounds &bounds) {
  return bounds.maxThreads ? bounds.maxThreads : volume(bounds.requiredThreads);
}

} // namespace

int registersPerThread(const ptx::LaunchBounds &bounds) {
  if (bounds.maxRegisters)
    return std::min<U64>(bounds.maxRegisters, kMaxRegisters);
  U64 threads = declaredThreads(bounds);
  U64 resident = roundUp(threads ? threads : kMaxThreadsPerBlock, kWarpSize) *
                 std::max(bounds.minBlocksPerSm, 1u);
  return std::clamp(kRegistersPerSm / resident / kRegisterGranule * kRegisterGranule,
                    kRegisterGranule, kMaxRegisters);
}

Function::Function(Kernel decoded, const DeviceSpec &spec)
    : kernel(std::move(decoded)), spec(spec),
      maxDynamicSharedBytes(kSharedBytesWithoutOptIn - int(kernel.staticSharedBytes)) {}

int Function::maxThreads() const {
  U64 declared = declaredThreads(kernel.bounds);
  U64 byRegisters = kRegistersPerSm / roundUp(registersPerThread(kernel.bounds), kRegisterGranule) /
                    kWarpSize * kWarpSize;
  return std::min<U64>({kMaxThreadsPerBlock, byRegisters, declared ? declared : byRegisters});
}

int Function::attribute(CUfunction_attribute which) const {
  switch (which) {
  case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    return maxThreads();
  case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
    return kernel.staticSharedBytes;
  case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
    return kernel.localBytes;
  case CU_FUNC_ATTRIBUTE_NUM_REGS:
    return registersPerThread(kernel.bounds);
  case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    return kernel.arch;
  case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
    return spec.arch;
  case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
    return maxDynamicSharedBytes;
  default:
    throw Fault(CUDA_ERROR_INVALID_VALUE, "the virtual GPU lacks function attribute {}",
                int(which));
  }
}

void Function::setAttribute(CUfunction_attribute which, int value) {
  if (which == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 && value <= 100)
    return;
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "function attribute {} cannot be {}", int(which), value);
  if (value < 0 || kernel.staticSharedBytes + value > U64(spec.maxSharedBytesPerBlock))
    throw Fault(CUDA_ERROR_INVALID_VALUE,
                "{} static and {} dynamic bytes of shared memory do not fit a block's {}",
                kernel.staticSharedBytes, value, spec.maxSharedBytesPerBlock);
  maxDynamicSharedBytes = value;
}

int Function::blocksPerSm(U64 threads, U64 dynamicSharedBytes) const {
  if (threads == 0 || std::cmp_greater(threads, maxThreads()) ||
      std::cmp_greater(dynamicSharedBytes, maxDynamicSharedBytes.load()))
    return 0;
  SmLimits sm(spec);
  threads = roundUp(threads, kWarpSize);
  U64 sharedBytes = kernel.staticSharedBytes + dynamicSharedBytes + kReservedSharedBytesPerBlock;
  return std::min<U64>(
      {U64(sm.blocks), sm.threads / threads, sm.sharedBytes / sharedBytes,
       kRegistersPerSm / (threads * roundUp(registersPerThread(kernel.bounds), kRegisterGranule))});
}

void Function::checkLaunch(const Dim3 &grid, const Dim3 &block, U64 dynamicSharedBytes,
                           bool isCooperative) const {
  if (volume(grid) == 0 || grid[0] > INT_MAX || std::max(grid[1], grid[2]) > kMaxGridHeight)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "a grid cannot be {} x {} x {}", grid[0], grid[1],
                grid[2]);
  const Dim3 &required = kernel.bounds.requiredThreads;
  if (volume(block) == 0 || std::ranges::max(block) > kMaxThreadsPerBlock ||
      block[2] > kMaxBlockDepth || std::cmp_greater(volume(block), maxThreads()) ||
      (volume(required) != 0 && block != required))
    throw Fault(CUDA_ERROR_INVALID_VALUE,
                "a block of {} x {} x {} is outside the bounds of {}, which has up to {} threads",
                block[0], block[1], block[2], kernel.name, maxThreads());
  if (std::cmp_greater(dynamicSharedBytes, maxDynamicSharedBytes.load()))
    throw Fault(CUDA_ERROR_INVALID_VALUE,
                "{} bytes of dynamic shared memory exceed the {} allowed to {}; raise "
                "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
                dynamicSharedBytes, maxDynamicSharedBytes.load(), kernel.name);
  int perSm = blocksPerSm(volume(block), dynamicSharedBytes);
  if (isCooperative && volume(grid) > U64(perSm) * spec.smCount)
    throw Fault(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
                "a cooperative grid of {} blocks does not fit {} SMs that hold {} each",
                volume(grid), spec.smCount, perSm);
}

void setMonitor(CUfunction function, std::shared_ptr<const Monitor> monitor) {
  reinterpret_cast<Function *>(function)->monitor = std::move(monitor);
}

} // namespace mpk::vgpu
