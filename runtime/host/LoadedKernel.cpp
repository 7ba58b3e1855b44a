#include "runtime/host/LoadedKernel.h"

#include <charconv>
#include <climits>

namespace mpk {
namespace {

/// Of the NVRTC that wrote the PTX, and so the cubin. CUDA 12 writes PTX 8, and CUDA 13 PTX 9.
int cudaMajorOf(std::string_view ptx) {
  constexpr std::string_view kDirective = "\n.version ";
  constexpr int kAheadOfPtx = 4;
  int major = 0;
  if (size_t place = ptx.find(kDirective); place != std::string_view::npos)
    std::from_chars(ptx.data() + place + kDirective.size(), ptx.data() + ptx.size(), major);
  return std::min(major, INT_MAX - kAheadOfPtx) + kAheadOfPtx;
}

} // namespace

std::optional<std::string> misfit(const Gpu &gpu, const CompileOptions &options,
                                  int64_t dynamicSharedBytes) {
  const Target &card = gpu.target;
  if (!gpu.launchesCooperatively)
    return "it does not support cooperative launches";
  if (options.target.arch > card.arch)
    return fmt::format("it is sm_{}, and the kernel is for sm_{}", card.arch, options.target.arch);
  if (options.workers > card.smCount)
    return fmt::format("it has {} SMs, and the kernel has {} workers", card.smCount,
                       options.workers);
  if (dynamicSharedBytes > taskSharedLimit(card))
    return fmt::format("it has {} bytes of shared memory for a task, and the kernel needs {}",
                       taskSharedLimit(card), dynamicSharedBytes);
  return std::nullopt;
}

LoadedKernel::LoadedKernel(const Device &device, const Artifact &artifact,
                           const CheckedProgram &checked)
    : device(device), workers(artifact.program.options.workers), threads(checked.threads()),
      sharedBytes(checked.sharedBytes()) {
  const Gpu &gpu = device.gpu();
  if (auto reason = misfit(gpu, artifact.program.options, sharedBytes))
    throw BadInput("{} ({}) cannot run this kernel: {}; compile for this GPU", gpu.label,
                   gpu.target.name, *reason);
  if (checked.usesWarpgroups() && gpu.target.arch != artifact.program.options.target.arch)
    throw BadInput("{} ({}) cannot run this kernel: it is sm_{}, and the kernel has `wgmma`, which "
                   "only sm_90 has; compile for this GPU, or with the tuning choice wgmma at 0",
                   gpu.label, gpu.target.name, gpu.target.arch);
  load(artifact.kernel);
  // Under lazy loading, these calls also finish loading the code before anything is launched.
  device.call("finding the kernel", &Driver::moduleGetFunction, &function, module.get(),
              Kernel::kEntry);
  device.call("reserving shared memory", &Driver::funcSetAttribute, function,
              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, sharedBytes);
  int blocksPerSm = 0;
  device.call("querying occupancy", &Driver::occupancyMaxActiveBlocks, &blocksPerSm, function,
              threads, sharedBytes);
  if (blocksPerSm < 1)
    throw Failure("no block of the kernel fits an SM of {}", gpu.target.name);
}

/// The cubin needs no compiler in the driver, but runs on one family of GPUs alone.
void LoadedKernel::load(const Kernel &kernel) {
  device.gpu().driver->requireCuda(cudaMajorOf(kernel.ptx));
  char log[4096] = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  CUmodule loaded = nullptr;
  auto attempt = [&](const std::string &image) {
    void *values[] = {log, reinterpret_cast<void *>(sizeof log - 1)};
    return device.attempt(&Driver::moduleLoadDataEx, &loaded, image.c_str(), 2, options, values);
  };
  CUresult result = attempt(kernel.cubin);
  if (result == CUDA_ERROR_NO_BINARY_FOR_GPU)
    result = attempt(kernel.ptx);
  try {
    device.gpu().driver->check(result, "loading the kernel");
  } catch (const Failure &error) {
    bool isTooNew =
        result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION || result == CUDA_ERROR_INVALID_IMAGE;
    throw Failure("{}{}{}{}", error.what(),
                  isTooNew ? "; the driver may be older than the NVRTC that compiled it, so "
                             "compile for this very GPU"
                           : "",
                  log[0] != '\0' ? "\n" : "", log);
  }
  module = {loaded, Unload{&device}};
}

void LoadedKernel::launch(const device::LaunchParams &parameters, CUstream stream) const {
  void *arguments[] = {const_cast<device::LaunchParams *>(&parameters)};
  const Driver &driver = *device.gpu().driver;
  CUresult result = driver.launchCooperativeKernel(function, workers, 1, 1, threads, 1, 1,
                                                   sharedBytes, stream, arguments);
  if (result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_INVALID_HANDLE)
    result = device.attempt(&Driver::launchCooperativeKernel, function, workers, 1, 1, threads, 1,
                            1, sharedBytes, stream, arguments);
  driver.check(result, "launching the kernel");
}

void LoadedKernel::launchUncooperatively(device::DecoderLaunchParams parameters) const {
  void *arguments[] = {&parameters};
  device.call("launching the kernel", &Driver::launchKernel, function, workers, 1, 1, threads, 1, 1,
              sharedBytes, device.stream(), arguments, nullptr);
}

} // namespace mpk
