#include "runtime/host/Device.h"

#include "runtime/support/Error.h"

#include <algorithm>

namespace mpk {
namespace {

/// The driver does not report a read rate, so it is borrowed from a built-in target of that name.
int64_t knownBandwidth(const Target &card) {
  std::string name;
  for (unsigned char letter : card.name)
    if (std::isalnum(letter))
      name += static_cast<char>(std::tolower(letter));
  for (const Target &known : builtInTargets())
    if (known.arch == card.arch && known.smCount == card.smCount &&
        name.find(known.name) != std::string::npos)
      return known.gigabytesPerSecond;
  return 0;
}

Gpu describe(const Driver &driver, int ordinal, std::string label) {
  Gpu gpu;
  gpu.driver = &driver;
  gpu.label = std::move(label);
  driver.check(driver.deviceGet(&gpu.handle, ordinal), "finding the GPU");
  auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver.check(driver.deviceGetAttribute(&value, which, gpu.handle), "querying the GPU");
    return value;
  };
  char name[256] = {};
  driver.check(driver.deviceGetName(name, sizeof name - 1, gpu.handle), "querying the GPU's name");
  size_t memory = 0;
  driver.check(driver.deviceTotalMem(&memory, gpu.handle), "querying the GPU's memory");
  gpu.target = {.name = name,
                .arch = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                        attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                .smCount = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                .sharedBytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                .memoryBytes = static_cast<int64_t>(memory)};
  gpu.target.gigabytesPerSecond = knownBandwidth(gpu.target);
  gpu.hasWatchdog = attribute(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT) != 0;
  gpu.launchesCooperatively = attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) != 0;
  return gpu;
}

} // namespace

std::vector<Gpu> Gpu::allCuda() {
  const Driver &driver = cudaDriver();
  int count = 0;
  driver.check(driver.deviceGetCount(&count), "counting the GPUs");
  std::vector<Gpu> gpus;
  gpus.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal)
    gpus.push_back(describe(driver, ordinal, fmt::format("cuda:{}", ordinal)));
  return gpus;
}

Gpu Gpu::makeVirtual(const Target &target, std::optional<vgpu::Checking> checking,
                     bool hasWatchdog) {
  const Driver &driver = vgpu::virtualDriver();
  driver.check(driver.init(0), "starting the virtual GPU");
  int ordinal = vgpu::deviceOrdinal({.name = "virtual " + target.name,
                                     .arch = static_cast<int>(target.arch),
                                     .smCount = static_cast<int>(target.smCount),
                                     .maxSharedBytesPerBlock = static_cast<int>(target.sharedBytes),
                                     .memoryBytes = static_cast<uint64_t>(target.memoryBytes),
                                     .hasWatchdog = hasWatchdog,
                                     .checking = checking});
  Gpu gpu = describe(driver, ordinal, "virtual");
  gpu.isChecked = checking.has_value();
  return gpu;
}

Device::Device(Gpu gpu) : described(std::move(gpu)) {
  const Driver &driver = *described.driver;
  driver.check(driver.primaryCtxRetain(&context, described.handle), "opening the GPU");
  // A blocking stream would wait for whatever else the process puts on the default one.
  CUresult result = attempt(&Driver::streamCreate, &queue, CU_STREAM_NON_BLOCKING);
  if (result != CUDA_SUCCESS)
    driver.primaryCtxRelease(described.handle);
  driver.check(result, "creating a stream");
}

// A destructor can do nothing about an error, and after a sticky one every call fails.
Device::~Device() {
  attempt(&Driver::streamDestroy, queue);
  described.driver->primaryCtxRelease(described.handle);
}

int64_t Device::freeBytes() const {
  size_t free = 0;
  size_t total = 0;
  call("querying free memory", &Driver::memGetInfo, &free, &total);
  return static_cast<int64_t>(free);
}

bool Device::isBusy() const {
  CUresult result = attempt(&Driver::streamQuery, queue);
  if (result == CUDA_ERROR_NOT_READY)
    return true;
  described.driver->check(result, "running the kernel");
  return false;
}

void Device::synchronise() const { call("waiting for the GPU", &Driver::streamSynchronize, queue); }

} // namespace mpk
