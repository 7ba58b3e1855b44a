#ifndef MPK_RUNTIME_DRIVER_DRIVER_H
#define MPK_RUNTIME_DRIVER_DRIVER_H

#include <cuda.h>
#include <optional>
#include <string>

// cuda.h names the second version, which drivers have only from CUDA 12.8.
#undef cuEventElapsedTime
// NOLINTNEXTLINE(readability-identifier-naming): the driver's own name.
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

namespace mpk {

/// Every driver call that mpkc makes, as X(member, exported symbol). The symbols are spelled with
/// their versions because dlsym does not see the renaming macros of cuda.h. A driver for CUDA 12.0
/// must have them all.
#define MPK_DRIVER_FUNCTIONS(X)                                                                    \
  X(init, cuInit)                                                                                  \
  X(driverGetVersion, cuDriverGetVersion)                                                          \
  X(getErrorName, cuGetErrorName)                                                                  \
  X(getErrorString, cuGetErrorString)                                                              \
  X(deviceGetCount, cuDeviceGetCount)                                                              \
  X(deviceGet, cuDeviceGet)                                                                        \
  X(deviceGetName, cuDeviceGetName)                                                                \
  X(deviceGetAttribute, cuDeviceGetAttribute)                                                      \
  X(deviceTotalMem, cuDeviceTotalMem_v2)                                                           \
  X(deviceCanAccessPeer, cuDeviceCanAccessPeer)                                                    \
  X(deviceGetP2PAttribute, cuDeviceGetP2PAttribute)                                                \
  X(ctxEnablePeerAccess, cuCtxEnablePeerAccess)                                                    \
  X(pointerGetAttribute, cuPointerGetAttribute)                                                    \
  X(primaryCtxRetain, cuDevicePrimaryCtxRetain)                                                    \
  X(primaryCtxRelease, cuDevicePrimaryCtxRelease_v2)                                               \
  X(ctxPushCurrent, cuCtxPushCurrent_v2)                                                           \
  X(ctxPopCurrent, cuCtxPopCurrent_v2)                                                             \
  X(ctxGetDevice, cuCtxGetDevice)                                                                  \
  X(moduleLoadDataEx, cuModuleLoadDataEx)                                                          \
  X(moduleUnload, cuModuleUnload)                                                                  \
  X(moduleGetFunction, cuModuleGetFunction)                                                        \
  X(funcGetAttribute, cuFuncGetAttribute)                                                          \
  X(funcSetAttribute, cuFuncSetAttribute)                                                          \
  X(occupancyMaxActiveBlocks, cuOccupancyMaxActiveBlocksPerMultiprocessor)                         \
  X(memGetInfo, cuMemGetInfo_v2)                                                                   \
  X(memAlloc, cuMemAlloc_v2)                                                                       \
  X(memFree, cuMemFree_v2)                                                                         \
  X(memHostAlloc, cuMemHostAlloc)                                                                  \
  X(memFreeHost, cuMemFreeHost)                                                                    \
  X(memHostGetDevicePointer, cuMemHostGetDevicePointer_v2)                                         \
  X(memcpyHtoDAsync, cuMemcpyHtoDAsync_v2)                                                         \
  X(memcpyDtoHAsync, cuMemcpyDtoHAsync_v2)                                                         \
  X(memcpyDtoDAsync, cuMemcpyDtoDAsync_v2)                                                         \
  X(memsetD8Async, cuMemsetD8Async)                                                                \
  X(tensorMapEncodeTiled, cuTensorMapEncodeTiled)                                                  \
  X(streamCreate, cuStreamCreate)                                                                  \
  X(streamDestroy, cuStreamDestroy_v2)                                                             \
  X(streamQuery, cuStreamQuery)                                                                    \
  X(streamSynchronize, cuStreamSynchronize)                                                        \
  X(streamBeginCapture, cuStreamBeginCapture_v2)                                                   \
  X(streamEndCapture, cuStreamEndCapture)                                                          \
  X(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode)                                        \
  X(eventCreate, cuEventCreate)                                                                    \
  X(eventDestroy, cuEventDestroy_v2)                                                               \
  X(eventRecord, cuEventRecord)                                                                    \
  X(eventSynchronize, cuEventSynchronize)                                                          \
  X(eventElapsedTime, cuEventElapsedTime)                                                          \
  X(graphInstantiate, cuGraphInstantiateWithFlags)                                                 \
  X(graphLaunch, cuGraphLaunch)                                                                    \
  X(graphDestroy, cuGraphDestroy)                                                                  \
  X(graphExecDestroy, cuGraphExecDestroy)                                                          \
  X(launchKernel, cuLaunchKernel)                                                                  \
  X(launchCooperativeKernel, cuLaunchCooperativeKernel)

/// The one table through which the runtime reaches a GPU, real or virtual.
struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `member` is a declarator.
#define MPK_DECLARE(member, symbol) decltype(&::symbol) member = nullptr;
  MPK_DRIVER_FUNCTIONS(MPK_DECLARE)
#undef MPK_DECLARE

  /// Throws Failure, naming `action` and the driver's error, unless `result` is success.
  void check(CUresult result, const char *action) const;

  /// Throws Failure, with the remedy, if the driver is too old for what that release of CUDA makes.
  /// Within a major release, any driver runs any cubin.
  void requireCuda(int major) const;
};

/// The major release of CUDA that the system's driver is for, if there is one. It starts nothing.
std::optional<int> installedCudaMajor();

/// The system's libcuda.so.1, loaded and initialised on first use. Throws Failure with the reason
/// if there is none, it lacks a symbol, or it finds no GPU.
const Driver &cudaDriver();

} // namespace mpk

#endif
