// Two virtual GPUs that reach each other's memory, in each mode.

#include "test/runtime/vgpu/TestGpu.h"

#include <fmt/format.h>

namespace mpk::test {
namespace {

vgpu::DeviceSpec named(vgpu::DeviceSpec spec, const char *name) {
  spec.name = name;
  return spec;
}

struct Pair {
  explicit Pair(const vgpu::DeviceSpec &spec)
      : first(named(spec, "first")), second(named(spec, "second")) {}

  /// The second's context is current otherwise.
  template <typename Action>
  auto on(const TestGpu &gpu, Action action) const {
    driver.ctxPushCurrent(contextOf(gpu));
    auto result = action();
    driver.ctxPopCurrent(nullptr);
    return result;
  }

  CUcontext contextOf(const TestGpu &gpu) const {
    CUcontext context = nullptr;
    driver.primaryCtxRetain(&context, gpu.device);
    driver.primaryCtxRelease(gpu.device);
    return context;
  }

  CUresult open(const TestGpu &from, const TestGpu &to) const {
    return on(from, [&] { return driver.ctxEnablePeerAccess(contextOf(to), 0); });
  }

  void openBoth() const {
    first.check(open(first, second));
    first.check(open(second, first));
  }

  /// Both kernels have the second GPU's `memory` as `in`. Returns the failure, or nothing.
  std::string run(const std::string &sender, const std::string &receiver, Geometry geometry = {}) {
    geometry.isCooperative = true;
    second.check(second.finish());
    CUfunction sending = on(first, [&] { return first.load(kernelWith(sender)); });
    CUfunction receiving = second.load(kernelWith(receiver));
    first.check(on(first, [&] { return first.launch(sending, geometry, 0, memory); }));
    second.launch(receiving, geometry, 0, memory);
    CUresult sent = on(first, [&] { return first.finish(); });
    if (sent != CUDA_SUCCESS)
      return first.describe(sent);
    CUresult received = second.finish();
    return received == CUDA_SUCCESS ? "" : second.describe(received);
  }

  const Driver &driver = vgpu::virtualDriver();
  TestGpu first;
  TestGpu second;
  CUdeviceptr memory = second.upload(std::vector<U32>(1 << 20));
};

std::string await(const std::string &load) {
  return fmt::format("AGAIN: {}.u32 r1, [in]; setp.eq.u32 p0, r1, 0; @p0 bra AGAIN;", load);
}

const std::string kWrite = "st.u32 [in+64], 7;";
const std::string kCopy = "ld.u32 r2, [in+64]; st.u32 [in+128], r2;";
const std::string kRelease = "fence.acq_rel.sys; red.relaxed.sys.add.u32 [in], 1;";

TEST(Peers, MemoryIsReachedOnlyAfterItIsOpenedThatWay) {
  {
    Pair pair({});
    EXPECT_EQ(pair.open(pair.second, pair.first), CUDA_SUCCESS);
    EXPECT_THAT(pair.run(kWrite, "ret;"), mentions("ILLEGAL_ADDRESS"));
  }
  Pair pair({});
  pair.openBoth();
  EXPECT_EQ(pair.open(pair.first, pair.second), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  EXPECT_EQ(pair.open(pair.first, pair.first), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_EQ(pair.on(pair.first, [&] { return pair.driver.memFree(pair.memory); }),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(pair.run(kWrite + kRelease, await("ld.acquire.sys") + kCopy, threads(1)), "");
  EXPECT_EQ(pair.second.download(pair.memory + 128, 1)[0], 7);
}

TEST(Peers, SupportIsReported) {
  using enum vgpu::PeerSupport;
  for (vgpu::PeerSupport support : {None, Access, Atomics}) {
    Pair pair({.peers = support});
    int reaches = -1;
    int hasAtomics = -1;
    pair.driver.deviceCanAccessPeer(&reaches, pair.first.device, pair.second.device);
    pair.driver.deviceGetP2PAttribute(&hasAtomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
                                      pair.first.device, pair.second.device);
    EXPECT_EQ(reaches, support != None);
    EXPECT_EQ(hasAtomics, support == Atomics);
    EXPECT_EQ(pair.open(pair.first, pair.second),
              support == None ? CUDA_ERROR_PEER_ACCESS_UNSUPPORTED : CUDA_SUCCESS);
  }
}

TEST(Peers, EverySideOfAHandOverNeedsSystemScope) {
  const std::vector<std::array<std::string, 3>> cases = {
      {kRelease, await("ld.acquire.sys"), ""},
      {"st.release.sys.u32 [in], 1;", await("ld.relaxed.sys") + "fence.acq_rel.sys;", ""},
      {"fence.acq_rel.gpu; red.relaxed.sys.add.u32 [in], 1;", await("ld.acquire.sys"), "race"},
      {"red.relaxed.sys.add.u32 [in], 1;", await("ld.acquire.sys"), "race"},
      {"red.release.gpu.add.u32 [in], 1;", await("ld.acquire.sys"), "scope too narrow"},
      {kRelease, await("ld.acquire.gpu"), "race"},
      {kRelease, await("ld.relaxed.sys") + "fence.acq_rel.gpu;", "race"},
      {"", await("ld.acquire.sys"), "block 0 of GPU 1 waits"}};
  for (const auto &[send, receive, finding] : cases)
    for (U64 seed = 0; seed < (send.empty() ? 1 : 4); ++seed) {
      Pair pair({.checking = vgpu::Checking{seed}});
      pair.openBoth();
      std::string report = pair.run(kWrite + send, receive + kCopy, threads(1));
      EXPECT_EQ(report.empty(), finding.empty()) << send << receive << report;
      EXPECT_THAT(report, testing::HasSubstr(finding)) << send << receive;
    }
}

TEST(Peers, AnOddSeedStarvesOneGpu) {
  // Each takes tickets until 2,000 are gone, and keeps its count.
  auto racer = [](int place) {
    return fmt::format("mov.u32 r2, 0; AGAIN: add.u32 r2, r2, 1; atom.sys.add.u32 r1, [in], 1;"
                       "setp.lt.u32 p0, r1, 2000; @p0 bra AGAIN; st.u32 [in+{}], r2;",
                       4 * place);
  };
  std::vector<std::vector<U32>> counts;
  for (U64 seed : {1, 3}) {
    Pair pair({.checking = vgpu::Checking{seed}});
    pair.openBoth();
    EXPECT_EQ(pair.run(racer(1), racer(2), threads(1)), "");
    counts.push_back(pair.second.download(pair.memory + 4, 2));
  }
  EXPECT_LT(counts[0][0], counts[0][1]);
  EXPECT_GT(counts[1][0], counts[1][1]);
}

TEST(Peers, ALoopThatFallsThroughToItsHeadLetsAStarvedGpuRun) {
  for (U64 seed : {1, 3}) {
    Pair pair({.checking = vgpu::Checking{seed}});
    pair.openBoth();
    EXPECT_EQ(pair.run(kRelease,
                       "mov.u32 r1, 0; mov.u32 r2, 0; bra HEAD;"
                       "TAIL: add.u32 r2, r2, 1;"
                       "HEAD: ld.acquire.sys.u32 r1, [in]; setp.lt.u32 p1, r2, 1000000;"
                       "setp.eq.and.u32 p0, r1, 0, p1; @p0 bra TAIL; st.u32 [in+8], r1;",
                       threads(1)),
              "");
    EXPECT_NE(pair.second.download(pair.memory + 8, 1)[0], 0) << seed;
  }
}

/// From the kernels' start until the second has the signal.
double nanosecondsOf(const vgpu::Timing &timing, const std::string &work, Geometry geometry) {
  Pair pair({.timing = timing});
  pair.openBoth();
  EXPECT_EQ(pair.run(work + kRelease,
                     "mov.u64 d0, %globaltimer;" + await("ld.acquire.sys") +
                         "mov.u64 d1, %globaltimer; sub.u64 d0, d1, d0; st.u64 [in+8], d0;",
                     geometry),
            "");
  return double(pair.second.download<U64>(pair.memory + 8, 1)[0]);
}

TEST(Peers, AHandOverTakesAFenceAndTheLinksLatency) {
  for (vgpu::Timing timing : {vgpu::Timing(), vgpu::Timing{.linkNanoseconds = 5000},
                              vgpu::Timing{.systemFenceNanoseconds = 9000}}) {
    // The signal comes in the middle of one poll, and the next sees it.
    double polls = 1.5e3 * timing.atomicCycles / timing.clockMegahertz;
    EXPECT_NEAR(nanosecondsOf(timing, kWrite, threads(1)),
                timing.systemFenceNanoseconds + timing.linkNanoseconds + polls, 300);
  }
}

TEST(Peers, StoresShareTheLinksBandwidth) {
  // 64 blocks of 256 threads store 2 MiB.
  std::string stores = "mad.wide.u32 d0, r0, 16, in;";
  for (int round = 1; round <= 8; ++round)
    stores += fmt::format("st.v4.u32 [d0+{}], {{r0, r0, r0, r0}};", round << 18);
  vgpu::Timing slow{.linkGigabytesPerSecond = 47};
  Geometry geometry{.grid = {64, 1, 1}, .block = {256, 1, 1}};
  // The first warp to finish signals, so each block first waits for all its own.
  double time = nanosecondsOf(slow, stores + "bar.sync 0;", geometry);
  EXPECT_GT(time, 0.7 * (2 << 20) / slow.linkGigabytesPerSecond);
  EXPECT_LT(nanosecondsOf({}, stores + "bar.sync 0;", geometry), time / 4);
}

} // namespace
} // namespace mpk::test
