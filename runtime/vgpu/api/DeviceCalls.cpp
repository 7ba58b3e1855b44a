// Errors, devices and contexts.

#include "runtime/vgpu/api/Calls.h"

#include <cstdio>

namespace mpk::vgpu {
namespace {

struct LastFault {
  CUresult code = CUDA_SUCCESS;
  std::array<char, 4096> description = {};
};

thread_local LastFault lastFault;

const char *nameOf(CUresult code) {
#define MPK_NAMED(name)                                                                            \
  {                                                                                                \
    name, #name                                                                                    \
  }
  [[clang::no_destroy]] static const std::map<CUresult, const char *> names = {
      MPK_NAMED(CUDA_SUCCESS),
      MPK_NAMED(CUDA_ERROR_INVALID_VALUE),
      MPK_NAMED(CUDA_ERROR_OUT_OF_MEMORY),
      MPK_NAMED(CUDA_ERROR_NO_DEVICE),
      MPK_NAMED(CUDA_ERROR_INVALID_DEVICE),
      MPK_NAMED(CUDA_ERROR_INVALID_CONTEXT),
      MPK_NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU),
      MPK_NAMED(CUDA_ERROR_INVALID_PTX),
      MPK_NAMED(CUDA_ERROR_UNSUPPORTED_PTX_VERSION),
      MPK_NAMED(CUDA_ERROR_INVALID_HANDLE),
      MPK_NAMED(CUDA_ERROR_NOT_FOUND),
      MPK_NAMED(CUDA_ERROR_NOT_READY),
      MPK_NAMED(CUDA_ERROR_ILLEGAL_ADDRESS),
      MPK_NAMED(CUDA_ERROR_LAUNCH_TIMEOUT),
      MPK_NAMED(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED),
      MPK_NAMED(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED),
      MPK_NAMED(CUDA_ERROR_TOO_MANY_PEERS),
      MPK_NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED),
      MPK_NAMED(CUDA_ERROR_ILLEGAL_INSTRUCTION),
      MPK_NAMED(CUDA_ERROR_MISALIGNED_ADDRESS),
      MPK_NAMED(CUDA_ERROR_INVALID_ADDRESS_SPACE),
      MPK_NAMED(CUDA_ERROR_INVALID_PC),
      MPK_NAMED(CUDA_ERROR_LAUNCH_FAILED),
      MPK_NAMED(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE),
      MPK_NAMED(CUDA_ERROR_NOT_SUPPORTED),
      MPK_NAMED(CUDA_ERROR_ILLEGAL_STATE),
      MPK_NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
      MPK_NAMED(CUDA_ERROR_UNKNOWN)};
#undef MPK_NAMED
  auto found = names.find(code);
  return found == names.end() ? nullptr : found->second;
}

CUresult getErrorName(CUresult code, const char **name) {
  *nonNull(name) = nameOf(code);
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/// The text lasts until the thread's next failing call.
CUresult getErrorString(CUresult code, const char **description) {
  if (code == CUDA_SUCCESS || code != lastFault.code)
    return getErrorName(code, description);
  *nonNull(description) = lastFault.description.data();
  return CUDA_SUCCESS;
}

void init(unsigned flags) {
  if (flags != 0)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "cuInit takes no flags");
}

void getVersion(int *version) { *nonNull(version) = kDriverVersion; }
void getCount(int *count) { *nonNull(count) = Platform::instance().deviceCount(); }

void getDevice(CUdevice *device, int ordinal) {
  Platform::instance().spec(ordinal);
  *nonNull(device) = ordinal;
}

void getName(char *name, int length, CUdevice device) {
  if (length <= 0)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "there is no room for the device's name");
  std::snprintf(nonNull(name), length, "%s", Platform::instance().spec(device).name.c_str());
}

void getAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  std::optional<int> known = deviceAttribute(Platform::instance().spec(device), attribute);
  if (!known)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "the virtual GPU lacks device attribute {}",
                int(attribute));
  *nonNull(value) = *known;
}

void getTotalMemory(size_t *bytes, CUdevice device) {
  *nonNull(bytes) = Platform::instance().spec(device).memoryBytes;
}

void retain(CUcontext *context, CUdevice device) {
  nonNull(context);
  *context = Platform::instance().retain(device);
}

void release(CUdevice device) { Platform::instance().release(device); }
void push(CUcontext context) { Platform::instance().push(context); }

void getCurrentDevice(CUdevice *device) { *nonNull(device) = Platform::instance().currentDevice(); }

void pop(CUcontext *context) {
  CUcontext popped = Platform::instance().pop();
  if (context)
    *context = popped;
}

} // namespace

CUresult report(const Fault &fault) {
  lastFault.code = fault.code;
  std::snprintf(lastFault.description.data(), lastFault.description.size(), "%s", fault.what());
  return fault.code;
}

void addDeviceCalls(Driver &driver) {
  driver.init = kEntry<init>;
  driver.driverGetVersion = kEntry<getVersion>;
  driver.getErrorName = kEntry<getErrorName>;
  driver.getErrorString = kEntry<getErrorString>;
  driver.deviceGetCount = kEntry<getCount>;
  driver.deviceGet = kEntry<getDevice>;
  driver.deviceGetName = kEntry<getName>;
  driver.deviceGetAttribute = kEntry<getAttribute>;
  driver.deviceTotalMem = kEntry<getTotalMemory>;
  driver.primaryCtxRetain = kEntry<retain>;
  driver.primaryCtxRelease = kEntry<release>;
  driver.ctxPushCurrent = kEntry<push>;
  driver.ctxGetDevice = kEntry<getCurrentDevice>;
  driver.ctxPopCurrent = kEntry<pop>;
}

} // namespace mpk::vgpu
