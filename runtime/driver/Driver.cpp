#include "runtime/driver/Driver.h"

#include "runtime/support/Error.h"

#include <dlfcn.h>

namespace mpk {
namespace {

constexpr const char *kLibrary = "libcuda.so.1";
/// What NVRTC 13 makes needs this.
constexpr int kOldestCudaVersion = 13000;
constexpr int kOldestRelease = 580;

template <typename Function>
void resolve(void *library, const char *symbol, Function &function) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  if (!function)
    throw Failure("{} has no {}; mpkc needs NVIDIA driver {} or later", kLibrary, symbol,
                  kOldestRelease);
}

Driver loadCudaDriver() {
  // Never closed: the driver starts threads that outlive every caller.
  void *library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Failure("cannot load the NVIDIA driver: {}", dlerror());

  // First, since an old driver also lacks symbols, whose names tell a user little.
  Driver driver;
  int version = 0;
  resolve(library, "cuDriverGetVersion", driver.driverGetVersion);
  if (driver.driverGetVersion(&version) == CUDA_SUCCESS && version < kOldestCudaVersion)
    throw Failure(
        "the NVIDIA driver is too old: it is for CUDA {}.{}, and mpkc needs driver {} "
        "(CUDA {}) or later; upgrade it, or on a data-centre GPU put NVIDIA's cuda-compat "
        "package on LD_LIBRARY_PATH",
        version / 1000, version % 1000 / 10, kOldestRelease, kOldestCudaVersion / 1000);

#define MPK_RESOLVE(member, symbol) resolve(library, #symbol, driver.member);
  MPK_DRIVER_FUNCTIONS(MPK_RESOLVE)
#undef MPK_RESOLVE

  driver.check(driver.init(0), "starting the NVIDIA driver");
  int count = 0;
  driver.check(driver.deviceGetCount(&count), "counting GPUs");
  if (count == 0)
    throw Failure("the NVIDIA driver finds no GPU");
  return driver;
}

} // namespace

void Driver::check(CUresult result, const char *action) const {
  if (result == CUDA_SUCCESS)
    return;
  const char *name = nullptr;
  const char *description = nullptr;
  if (getErrorName(result, &name) != CUDA_SUCCESS ||
      getErrorString(result, &description) != CUDA_SUCCESS)
    throw Failure("{}: CUDA error {}", action, static_cast<int>(result));
  throw Failure("{}: {} ({})", action, description, name);
}

const Driver &cudaDriver() {
  static const Driver driver = loadCudaDriver();
  return driver;
}

} // namespace mpk
