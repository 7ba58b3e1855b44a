#include "support/Error.h"
#include "test/runtime/vgpu/TestGpu.h"

#include <fstream>

namespace mpk::test {
namespace {

using testing::ElementsAre;

/// Doubles the word at `out` and adds `in`, so that the order of launches shows.
const std::string kAppendBit = kernelWith(R"(
  ld.global.u32 r0, [out];
  cvt.u32.u64 r1, in;
  mad.lo.u32 r0, r0, 2, r1;
  st.global.u32 [out], r0;)");

TEST(Event, TimesWhatLiesBetweenTwo) {
  TestGpu gpu;
  CUevent start = nullptr;
  CUevent end = nullptr;
  gpu.check(gpu.driver.eventCreate(&start, CU_EVENT_DEFAULT));
  gpu.check(gpu.driver.eventCreate(&end, CU_EVENT_DEFAULT));
  float milliseconds = 0;
  EXPECT_EQ(gpu.driver.eventElapsedTime(&milliseconds, start, end), CUDA_ERROR_INVALID_HANDLE);

  gpu.check(gpu.driver.eventRecord(start, gpu.stream));
  gpu.check(gpu.launch(gpu.load(kernelWith(R"(
    mov.u64 d0, %globaltimer;
    add.u64 d0, d0, 2000000;
  again:
    mov.u64 d1, %globaltimer;
    setp.lt.u64 p0, d1, d0;
    @p0 bra again;)")),
                       {}));
  gpu.check(gpu.driver.eventRecord(end, gpu.stream));
  gpu.check(gpu.driver.eventSynchronize(end));
  gpu.check(gpu.driver.eventElapsedTime(&milliseconds, start, end));
  EXPECT_GE(milliseconds, 2);

  gpu.check(gpu.driver.eventDestroy(end));
  EXPECT_EQ(gpu.driver.eventSynchronize(end), CUDA_ERROR_INVALID_HANDLE);
}

TEST(Graph, ReplaysItsLaunchesInOrder) {
  TestGpu gpu;
  CUfunction append = gpu.load(kAppendBit);
  CUdeviceptr word = gpu.upload(std::vector<U32>{0});
  gpu.check(gpu.driver.streamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  for (U64 bit : {1, 1, 0})
    gpu.check(gpu.launch(append, threads(1), word, bit));
  EXPECT_EQ(gpu.finish(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  CUgraph graph = nullptr;
  gpu.check(gpu.driver.streamEndCapture(gpu.stream, &graph));
  EXPECT_THAT(gpu.download(word, 1), ElementsAre(0));

  CUgraphExec instance = nullptr;
  gpu.check(gpu.driver.graphInstantiate(&instance, graph, 0));
  gpu.check(gpu.driver.graphDestroy(graph));
  gpu.check(gpu.driver.graphLaunch(instance, gpu.stream));
  gpu.check(gpu.driver.graphLaunch(instance, gpu.stream));
  gpu.check(gpu.driver.graphExecDestroy(instance));
  EXPECT_THAT(gpu.download(word, 1), ElementsAre(0b110110));
  EXPECT_EQ(gpu.driver.graphLaunch(instance, gpu.stream), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(gpu.driver.streamEndCapture(gpu.stream, &graph), CUDA_ERROR_ILLEGAL_STATE);
}

TEST(Copy, MovesBytesWithinTheDevice) {
  TestGpu gpu;
  CUdeviceptr from = gpu.upload(std::vector<U32>{1, 2, 3});
  CUdeviceptr to = gpu.upload(std::vector<U32>{7, 8, 9});
  gpu.check(gpu.driver.memcpyDtoDAsync(to, from + 4, 8, gpu.stream));
  EXPECT_THAT(gpu.download(to, 3), ElementsAre(2, 3, 9));
  EXPECT_EQ(gpu.driver.memcpyDtoDAsync(to, from + 8, 8, gpu.stream), CUDA_ERROR_INVALID_VALUE);
}

U64 residentPages() {
  U64 size = 0;
  U64 resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident;
}

TEST(Pattern, FillsGigabytesWithoutTakingThem) {
  constexpr U64 kBytes = U64(8) << 30;
  TestGpu gpu;
  CUdeviceptr memory = gpu.allocate(kBytes);
  std::vector<U32> pattern = {1, 2, 3, 4};
  U64 before = residentPages();
  vgpu::fillWithPattern(gpu.device, memory + 4, kBytes - 8, std::as_bytes(std::span(pattern)));
  EXPECT_LT(residentPages(), before + (1 << 14));
  EXPECT_THAT(gpu.download(memory, 3), ElementsAre(~0u, 2, 3));
  EXPECT_THAT(gpu.download(memory + kBytes / 2 - 8, 4), ElementsAre(3, 4, 1, 2));
  EXPECT_THAT(gpu.download(memory + kBytes - 12, 3), ElementsAre(2, 3, ~0u));
  EXPECT_THROW(
      vgpu::fillWithPattern(gpu.device, memory, 64, std::as_bytes(std::span(pattern).first(3))),
      BadInput);
}

} // namespace
} // namespace mpk::test
