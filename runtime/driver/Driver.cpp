#include "runtime/driver/Driver.h"

#include "support/Error.h"

#include <dlfcn.h>

namespace mpk {
namespace {

constexpr const char *kLibrary = "libcuda.so.1";
/// That of the oldest NVRTC that compiles the device code.
constexpr int kOldestCudaMajor = 12;

/// From NVIDIA's table of minor version compatibility.
std::string driverFor(int cudaMajor) {
  return cudaMajor == 12   ? "driver 525 (CUDA 12)"
         : cudaMajor == 13 ? "driver 580 (CUDA 13)"
                           : fmt::format("a driver for CUDA {}", cudaMajor);
}

/// Never closed: the driver starts threads that outlive every caller.
void *openLibrary() { return dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL); }

template <typename Function>
void resolve(void *library, const char *symbol, Function &function) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  if (!function)
    throw Failure("{} has no {}; mpkc needs {} or later", kLibrary, symbol,
                  driverFor(kOldestCudaMajor));
}

Driver loadCudaDriver() {
  void *library = openLibrary();
  if (!library)
    throw Failure("cannot load the NVIDIA driver: {}", dlerror());

  // First, since an old driver also lacks symbols, whose names tell a user little.
  Driver driver;
  resolve(library, "cuDriverGetVersion", driver.driverGetVersion);
  driver.requireCuda(kOldestCudaMajor);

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

void Driver::requireCuda(int major) const {
  int version = 0;
  if (driverGetVersion(&version) != CUDA_SUCCESS || version / 1000 >= major)
    return;
  std::string remedy =
      "upgrade it, or on a data-centre GPU put NVIDIA's cuda-compat package on LD_LIBRARY_PATH";
  if (version / 1000 < kOldestCudaMajor)
    throw Failure(
        "the NVIDIA driver is too old: it is for CUDA {}.{}, and mpkc needs {} or later; {}",
        version / 1000, version % 1000 / 10, driverFor(kOldestCudaMajor), remedy);
  throw Failure(
      "the NVIDIA driver is too old for this kernel: it is for CUDA {0}.{1}, and what NVRTC "
      "{2} makes needs {3} or later; {4}, or compile the model's source with NVRTC {0}, "
      "which NVIDIA's Python packages and toolkits have",
      version / 1000, version % 1000 / 10, major, driverFor(major), remedy);
}

std::optional<int> installedCudaMajor() {
  void *library = openLibrary();
  auto getVersion = reinterpret_cast<decltype(&cuDriverGetVersion)>(
      library ? dlsym(library, "cuDriverGetVersion") : nullptr);
  int version = 0;
  if (!getVersion || getVersion(&version) != CUDA_SUCCESS)
    return std::nullopt;
  return version / 1000;
}

const Driver &cudaDriver() {
  static const Driver driver = loadCudaDriver();
  return driver;
}

} // namespace mpk
