#include "support/Error.h"
#include "test/runtime/vgpu/TestGpu.h"

#include <atomic>
#include <fmt/core.h>
#include <fstream>
#include <thread>
#include <unistd.h>

namespace mpk::test {
namespace {

using testing::Each;

const Driver &driver = vgpu::virtualDriver();

/// A kernel that says through mapped memory that it runs, then waits to be told to end.
class Gate {
public:
  Gate(const TestGpu &gpu, CUstream stream) {
    gpu.check(driver.memHostAlloc(reinterpret_cast<void **>(&words), 8, CU_MEMHOSTALLOC_DEVICEMAP));
    words[0] = words[1] = 0;
    CUdeviceptr address = 0;
    gpu.check(driver.memHostGetDevicePointer(&address, words, 0));
    CUfunction function = gpu.load(kernelWith(R"(
      st.release.sys.global.u32 [in], 1;
    wait:
      ld.acquire.sys.global.u32 r1, [in+4]; setp.eq.u32 p0, r1, 0; @p0 bra wait;)"));
    std::array<void *, 2> arguments = {&address, &address};
    gpu.check(
        driver.launchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr));
    while (std::atomic_ref(words[0]) == 0)
      std::this_thread::yield();
  }

  void open() const { std::atomic_ref(words[1]).store(1); }

private:
  U32 *words = nullptr;
};

CUresult load(const std::string &image) {
  CUmodule module = nullptr;
  return driver.moduleLoadDataEx(&module, image.c_str(), 0, nullptr, nullptr);
}

TEST(VirtualDriver, FillsTheWholeTable) {
#define MPK_EXPECT_SET(member, symbol) EXPECT_NE(driver.member, nullptr) << #symbol;
  MPK_DRIVER_FUNCTIONS(MPK_EXPECT_SET)
#undef MPK_EXPECT_SET
}

TEST(Devices, ReportTheirSpecification) {
  vgpu::DeviceSpec spec{"Small", 89, 58, 101376, 1 << 30, true};
  int device = vgpu::deviceOrdinal(spec);
  EXPECT_EQ(vgpu::deviceOrdinal(spec), device);
  EXPECT_NE(vgpu::deviceOrdinal({}), device);
  for (auto [attribute, expected] :
       {std::pair(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 8),
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 9},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 58},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 101376},
        {CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, 1},
        {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 1},
        {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1}}) {
    int value = -1;
    EXPECT_EQ(driver.deviceGetAttribute(&value, attribute, device), CUDA_SUCCESS);
    EXPECT_EQ(value, expected) << attribute;
  }
  std::array<char, 4> name = {};
  EXPECT_EQ(driver.deviceGetName(name.data(), name.size(), device), CUDA_SUCCESS);
  EXPECT_STREQ(name.data(), "Sma");
  EXPECT_EQ(driver.deviceGet(&device, -1), CUDA_ERROR_INVALID_DEVICE);
  EXPECT_THROW(vgpu::deviceOrdinal({.smCount = 0}), BadInput);
}

TEST(Contexts, MustBeCurrentInTheCallingThread) {
  CUdeviceptr address = 0;
  EXPECT_EQ(driver.memAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_EQ(driver.ctxPopCurrent(nullptr), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_EQ(driver.primaryCtxRelease(vgpu::deviceOrdinal({})), CUDA_ERROR_INVALID_CONTEXT);
  TestGpu gpu;
  std::thread([&] { EXPECT_EQ(driver.memAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT); }).join();
  CUfunction function = gpu.load(kernelWith(""));
  TestGpu other({.name = "Other"});
  EXPECT_EQ(driver.streamQuery(gpu.stream), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(other.launch(function, {}), CUDA_ERROR_INVALID_HANDLE);
}

TEST(Contexts, KeepAFaultUntilTheirLastRelease) {
  {
    TestGpu gpu;
    {
      TestGpu sharer;
      sharer.check(sharer.launch(sharer.load(kernelWith("st.global.u32 [out], 0;")), {}));
      EXPECT_EQ(sharer.finish(), CUDA_ERROR_ILLEGAL_ADDRESS);
    }
    CUdeviceptr address = 0;
    EXPECT_THAT(gpu.describe(driver.memAlloc(&address, 4)),
                mentions("ILLEGAL_ADDRESS", "PTX line 10"));
    EXPECT_EQ(driver.streamQuery(gpu.stream), CUDA_ERROR_ILLEGAL_ADDRESS);
  }
  EXPECT_EQ(failureOf(kernelWith("")), "success");
}

TEST(Contexts, TheLastReleaseEndsARunningKernel) {
  {
    TestGpu gpu;
    Gate neverOpened(gpu, gpu.stream);
  }
  EXPECT_EQ(failureOf(kernelWith("")), "success");
}

TEST(Contexts, WorkWhileTheProcessExits) {
  auto exitThenRun = [] {
    // Registered first, so it runs after the destructors of whatever the driver has made.
    std::atexit([] { std::fputs(failureOf(kernelWith("trap;")).c_str(), stderr); });
    failureOf(kernelWith("unknown;"));
    std::exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exitThenRun(), testing::ExitedWithCode(0), "the kernel trapped");
}

TEST(Streams, RunInOrderAndApartFromTheHost) {
  TestGpu gpu;
  CUdeviceptr buffer = gpu.allocate(8);
  U32 *pinned = nullptr;
  gpu.check(driver.memHostAlloc(reinterpret_cast<void **>(&pinned), 4, 0));
  Gate gate(gpu, gpu.stream);
  U32 pageable = 5;
  std::array<U32, 2> copied = {};
  gpu.check(driver.memsetD8Async(buffer, 0x11, 8, gpu.stream));
  gpu.check(driver.memcpyHtoDAsync(buffer, &pageable, 2, gpu.stream));
  gpu.check(driver.memcpyHtoDAsync(buffer + 4, pinned, 4, gpu.stream));
  gpu.check(driver.memcpyDtoHAsync(copied.data(), buffer, 8, gpu.stream));
  // Pageable memory has been staged. Page-locked memory has not been read yet.
  pageable = 6;
  *pinned = 7;
  EXPECT_EQ(driver.streamQuery(gpu.stream), CUDA_ERROR_NOT_READY);
  EXPECT_THAT(copied, Each(0));
  gate.open();
  gpu.check(gpu.finish());
  EXPECT_EQ(driver.streamQuery(gpu.stream), CUDA_SUCCESS);
  EXPECT_THAT(copied, testing::ElementsAre(0x11110005, 7));
}

TEST(Streams, TheDefaultOneWaitsForBlockingOnesOnly) {
  TestGpu gpu;
  CUdeviceptr buffer = gpu.allocate(4);
  CUstream blocking = nullptr;
  gpu.check(driver.streamCreate(&blocking, CU_STREAM_DEFAULT));
  Gate ignored(gpu, gpu.stream);
  Gate awaited(gpu, blocking);
  gpu.check(driver.memsetD8Async(buffer, 1, 4, blocking));
  gpu.check(driver.streamDestroy(blocking));
  U32 copied = 0;
  gpu.check(driver.memcpyDtoHAsync(&copied, buffer, 4, nullptr));
  EXPECT_EQ(driver.streamQuery(nullptr), CUDA_ERROR_NOT_READY);
  awaited.open();
  gpu.check(driver.streamSynchronize(nullptr));
  EXPECT_EQ(copied, 0x01010101);
}

TEST(Memory, IsAccountedAndChecked) {
  TestGpu gpu({.memoryBytes = 1000});
  CUdeviceptr buffer = gpu.allocate(600);
  size_t available = 0;
  size_t total = 0;
  gpu.check(driver.memGetInfo(&available, &total));
  EXPECT_EQ(std::pair(available, total), std::pair(400ul, 1000ul));
  CUdeviceptr other = 0;
  EXPECT_EQ(driver.memAlloc(&other, 401), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(driver.memAlloc(&other, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(driver.memsetD8Async(buffer + 1, 0, 600, gpu.stream), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(driver.memcpyDtoHAsync(&total, buffer + 596, 8, gpu.stream), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(driver.memFree(buffer + 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(driver.memFree(buffer), CUDA_SUCCESS);
  EXPECT_EQ(driver.memFree(buffer), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(driver.memAlloc(&other, 1000), CUDA_SUCCESS);

  void *unmapped = nullptr;
  gpu.check(driver.memHostAlloc(&unmapped, 4, 0));
  EXPECT_EQ(driver.memHostGetDevicePointer(&other, unmapped, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(driver.memFreeHost(unmapped), CUDA_SUCCESS);
  EXPECT_EQ(driver.memFreeHost(unmapped), CUDA_ERROR_INVALID_VALUE);
}

TEST(Memory, CostsNothingUntilItIsWritten) {
  auto residentBytes = [] {
    S64 pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * getpagesize();
  };
  TestGpu gpu;
  S64 before = residentBytes();
  CUdeviceptr huge = gpu.allocate(U64(64) << 30);
  std::string body = "mad.wide.u32 d0, tid, 0x4000000, in; ld.global.u32 r1, [d0]; not.b32 r1, r1; "
                     "st.global.u32 [mine], r1;";
  EXPECT_THAT(gpu.run(kernelWith(body), threads(1024), huge), Each(0));
  EXPECT_LT(residentBytes() - before, 64 << 20);
}

TEST(Modules, MustBePtxThatTheDeviceCanRun) {
  TestGpu gpu({.arch = 103});
  auto header = [](const char *version, const char *target) {
    return fmt::format(".version {}\n.target {}\n.address_size 64\n", version, target);
  };
  EXPECT_EQ(load("\177ELF\2\1\1"), CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_EQ(load(header("9.5", "sm_80")), CUDA_SUCCESS);
  EXPECT_EQ(load(header("10.0", "sm_80")), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  for (const char *target : {"sm_80", "sm_100f", "sm_103a"})
    EXPECT_EQ(load(header("9.0", target)), CUDA_SUCCESS) << target;
  for (const char *target : {"sm_120", "sm_100a"})
    EXPECT_THAT(gpu.describe(load(header("9.0", target))),
                mentions(target, "sm_103", "INVALID_PTX"));
  EXPECT_THAT(gpu.describe(
                  load(header("9.0", "sm_80") + ".entry k() { .reg .b32 r; add.bf16x2 r, r, r; }")),
              mentions("needs sm_90"));
}

TEST(Modules, WriteTheirErrorsToTheLog) {
  TestGpu gpu;
  std::string log(21, '#');
  std::array options = {CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU_JIT_ERROR_LOG_BUFFER};
  std::array<void *, 2> values = {reinterpret_cast<void *>(20), log.data()};
  CUmodule module = nullptr;
  EXPECT_EQ(driver.moduleLoadDataEx(&module, kernelWith("unknown;").c_str(), 2, options.data(),
                                    values.data()),
            CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(log, std::string("PTX line 10: unknow\0#", 21));
  EXPECT_EQ(values[0], reinterpret_cast<void *>(19));
}

TEST(Modules, TakeTheirFunctionsWithThem) {
  TestGpu gpu;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  gpu.check(driver.moduleLoadDataEx(&module, kernelWith("").c_str(), 0, nullptr, nullptr));
  EXPECT_EQ(driver.moduleGetFunction(&function, module, "other"), CUDA_ERROR_NOT_FOUND);
  gpu.check(driver.moduleGetFunction(&function, module, "test"));
  gpu.check(driver.moduleUnload(module));
  EXPECT_EQ(gpu.launch(function, {}), CUDA_ERROR_INVALID_HANDLE);
}

TEST(Launches, NeedToOptInToMuchSharedMemory) {
  TestGpu gpu({.maxSharedBytesPerBlock = 100000});
  CUfunction function = gpu.load(kernelWith(".shared .b8 fixed[1000]; st.shared.u8 [fixed], 0;"));
  int staticBytes = 0;
  gpu.check(driver.funcGetAttribute(&staticBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function));
  EXPECT_EQ(staticBytes, 1000);
  EXPECT_EQ(gpu.launch(function, {.sharedBytes = 48152}), CUDA_SUCCESS);
  EXPECT_EQ(gpu.launch(function, {.sharedBytes = 48153}), CUDA_ERROR_INVALID_VALUE);
  auto attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  EXPECT_EQ(driver.funcSetAttribute(function, attribute, 99001), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(driver.funcSetAttribute(function, attribute, 99000), CUDA_SUCCESS);
  EXPECT_EQ(gpu.launch(function, {.sharedBytes = 99000}), CUDA_SUCCESS);
  EXPECT_EQ(gpu.finish(), CUDA_SUCCESS);
}

TEST(Launches, CooperativeOnesMustFitAtOnce) {
  TestGpu gpu({.smCount = 3});
  struct Limit {
    const char *bounds;
    U32 threads;
    U32 sharedBytes;
    int blocksPerSm;
  };
  for (Limit limit : {Limit{".maxntid 512 .minnctapersm 1", 512, 0, 1},
                      {".maxnreg 16", 1024, 0, 2},
                      {"", 32, 40000, 5},
                      {".maxnreg 16", 32, 0, 32}}) {
    CUfunction function = gpu.load(kernelWith("", "", limit.bounds));
    int blocks = 0;
    gpu.check(driver.occupancyMaxActiveBlocks(&blocks, function, limit.threads, limit.sharedBytes));
    EXPECT_EQ(blocks, limit.blocksPerSm);
    Geometry geometry{{3u * blocks, 1, 1}, {limit.threads, 1, 1}, limit.sharedBytes, true};
    EXPECT_EQ(gpu.launch(function, geometry), CUDA_SUCCESS);
    ++geometry.grid[0];
    EXPECT_EQ(gpu.launch(function, geometry), CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  }
}

TEST(Launches, KeepToTheLimitsOfBlocksAndGrids) {
  TestGpu gpu;
  CUfunction any = gpu.load(kernelWith(""));
  for (Geometry geometry : {threads(0), threads(1025), Geometry{.block = {1, 1, 65}},
                            Geometry{.grid = {0, 1, 1}}, Geometry{.grid = {1, 65536, 1}}})
    EXPECT_EQ(gpu.launch(any, geometry), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(gpu.launch(gpu.load(kernelWith("", "", ".maxntid 64")), threads(65)),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(gpu.launch(gpu.load(kernelWith("", "", ".reqntid 64")), threads(32)),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(driver.launchKernel(any, 1, 1, 1, 1, 1, 1, 0, gpu.stream, nullptr, nullptr),
            CUDA_ERROR_INVALID_VALUE);
}

} // namespace
} // namespace mpk::test
