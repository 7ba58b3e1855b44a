#include "support/Error.h"
#include "test/runtime/vgpu/TestGpu.h"

#include <dlfcn.h>
#include <iostream>

namespace mpk::test {
namespace {

/// A process loads its driver once, so each test has its own. It prints what `action` returns or
/// throws. A library that is already loaded is found by its name, ahead of the system's.
[[noreturn]] void withDriver(const char *library, const char *gpus,
                             const std::function<std::string(const Driver &)> &action) {
  if (gpus)
    setenv("MPK_FAKE_GPUS", gpus, 1);
  else
    unsetenv("MPK_FAKE_GPUS");
  try {
    if (!dlopen(library, RTLD_NOW))
      throw Failure("{}", dlerror());
    std::cerr << action(cudaDriver());
  } catch (const Failure &failure) {
    std::cerr << failure.what();
  }
  std::_Exit(0);
}

void expectOutput(const char *library, const char *gpus,
                  const std::function<std::string(const Driver &)> &action,
                  const testing::Matcher<const std::string &> &output) {
  EXPECT_EXIT(withDriver(library, gpus, action), testing::ExitedWithCode(0), output);
}

std::string listDevices(const Driver &driver) {
  int count = 0;
  driver.check(driver.deviceGetCount(&count), "counting");
  std::string list;
  for (int device = 0; device < count; ++device) {
    for (CUdevice_attribute attribute :
         {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
          CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
          CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT}) {
      int value = 0;
      driver.check(driver.deviceGetAttribute(&value, attribute, device), "asking");
      list += fmt::format("{} ", value);
    }
    size_t bytes = 0;
    driver.check(driver.deviceTotalMem(&bytes, device), "asking");
    list += fmt::format("{};", bytes >> 30);
  }
  return list;
}

TEST(CudaDriver, FindsTheDevices) {
  expectOutput(MPK_FAKE_CUDA, nullptr, listDevices, testing::Eq("9 132 232448 0 80;"));
  expectOutput(MPK_FAKE_CUDA, "arch=120,sms=170,shared=101376,memory=32768,watchdog=1;sms=7;sms=7",
               listDevices, testing::Eq("12 170 101376 1 32;9 7 232448 0 80;9 7 232448 0 80;"));
}

TEST(CudaDriver, RunsAKernel) {
  auto run = [](const Driver &driver) {
    TestGpu gpu(driver, 1);
    return testing::PrintToString(
        gpu.run(kernelWith("mov.u32 r1, %nsmid; add.u32 r1, r1, tid; st.u32 [mine], r1;"),
                {.block = {3, 1, 1}, .isCooperative = true}));
  };
  expectOutput(MPK_FAKE_CUDA, "sms=2;sms=40", run, testing::Eq("{ 40, 41, 42 }"));
}

TEST(CudaDriver, SaysWhyItCannotStart) {
  expectOutput(MPK_FAKE_CUDA, "", listDevices,
               mentions("starting the NVIDIA driver", "CUDA_ERROR_NO_DEVICE"));
  expectOutput(MPK_FAKE_CUDA, "sms=many", listDevices, mentions("MPK_FAKE_GPUS has 'sms=many'"));
  expectOutput(MPK_OLD_CUDA, nullptr, listDevices,
               mentions("too old", "for CUDA 11.8", "driver 525"));
}

TEST(CudaDriver, NamesAnErrorThatTheDriverDoesNotKnow) {
  auto check = [](const Driver &driver) {
    driver.check(CUDA_ERROR_ECC_UNCORRECTABLE, "reading");
    return std::string("no error");
  };
  expectOutput(MPK_FAKE_CUDA, nullptr, check, testing::Eq("reading: CUDA error 214"));
}

} // namespace
} // namespace mpk::test
