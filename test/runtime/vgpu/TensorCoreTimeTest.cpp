// Timed mode against what dangxingyu/megakernel-zoo measured on an H100: see docs/virtual-gpu.md.

#include "test/runtime/vgpu/WarpgroupPtx.h"

namespace mpk::test {
namespace {

using namespace warpgroup;

const vgpu::Timing kTiming;
constexpr U32 kSms = 132;
constexpr U32 kTileBytes = 96 << 10;

auto isNear(double measured) { return testing::DoubleNear(measured, 0.15 * measured); }

struct Loop {
  /// It finds the round's number in r12.
  std::string body = {};
  U32 threads = 128;
  U32 blocks = 1;
  std::string before = {};
  std::string after = {};
};

/// What one more round takes in the slowest thread, once caches are warm.
double nanosecondsPerRound(const TestGpu &gpu, const Loop &loop, U64 in = 0) {
  auto cyclesFor = [&](int rounds) {
    CUfunction function = gpu.load(
        kernel(fmt::format("{} mov.u32 r14, %clock; mov.u32 r12, 0; round: {} add.u32 r12, r12, 1;"
                           "setp.lt.u32 p3, r12, {}; @p3 bra round; {} mov.u32 r15, %clock;"
                           "sub.u32 r15, r15, r14; st.global.u32 [mine], r15;",
                           loop.before, loop.body, rounds, loop.after)));
    gpu.check(gpu.driver.funcSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                          kTileBytes));
    U32 count = loop.blocks * loop.threads;
    CUdeviceptr out = gpu.allocate(count * sizeof(U32));
    gpu.check(
        gpu.launch(function, {{loop.blocks, 1, 1}, {loop.threads, 1, 1}, kTileBytes}, out, in));
    return double(std::ranges::max(gpu.download(out, count)));
  };
  cyclesFor(4);
  return (cyclesFor(20) - cyclesFor(4)) / 16 * 1e3 / kTiming.clockMegahertz;
}

double nanosecondsPerRound(const Loop &loop) {
  return nanosecondsPerRound(TestGpu({.timing = kTiming, .omitsProducts = true}), loop);
}

double nanosecondsPerProduct(int columns, U32 warpgroups) {
  std::string four = product(columns) + product(columns) + product(columns) + product(columns);
  return nanosecondsPerRound({.body = kFence + four + four + kCommit + wait(1),
                              .threads = 128 * warpgroups,
                              .after = wait()}) /
         8;
}

double teraflopsOf(double flopsOfSm, double nanoseconds) {
  return kSms * flopsOfSm / nanoseconds / 1e3;
}

TEST(TensorCoreTime, MmaReachesTwoThirdsOfThePeak) {
  std::string body;
  for (int first = 0; first < 64; first += 4)
    body +=
        fmt::format("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {0}, {{r0, r1, r2, r3}},"
                    "{{r4, r5}}, {0};",
                    fmt::format("{{s{}, s{}, s{}, s{}}}", first, first + 1, first + 2, first + 3));
  EXPECT_THAT(teraflopsOf(16 * 16 * 4096, nanosecondsPerRound({body, 512})), isNear(650));
}

TEST(TensorCoreTime, WgmmaIsBoundByTheTensorCoresOrBySharedMemory) {
  const std::map<int, std::array<double, 4>> kMeasured = {{8, {13.2, 19.7, 29.6, 39.4}},
                                                          {32, {16.8, 26.3, 39.4, 52.5}},
                                                          {64, {21.7, 35.0, 52.5, 74.2}},
                                                          {128, {42.6, 71.8, 107.6, 143.5}}};
  for (const auto &[columns, times] : kMeasured)
    for (U32 warpgroups = 1; warpgroups <= times.size(); ++warpgroups)
      EXPECT_THAT(nanosecondsPerProduct(columns, warpgroups), isNear(times[warpgroups - 1]))
          << columns << " columns from " << warpgroups << " warpgroups";
}

TEST(TensorCoreTime, TwoWarpgroupsReachThePeakAndNoMore) {
  for (int columns : {64, 128, 256}) {
    double teraflops = teraflopsOf(2 * 2 * 64 * 16 * columns, nanosecondsPerProduct(columns, 2));
    EXPECT_THAT(teraflops, isNear(976)) << columns;
    EXPECT_LE(teraflops, kTiming.tensorTeraflops) << columns;
  }
}

TEST(TensorCoreTime, AWgmmaThatWaitsForTheLastPaysItsLatency) {
  for (int columns : {8, 32, 64, 128}) {
    std::string one = kFence + product(columns) + kCommit + wait();
    EXPECT_THAT(nanosecondsPerRound({one + one + one + one}) / 4, isNear(45 + 0.58 * columns))
        << columns;
  }
}

TEST(TensorCoreTime, AWgmmaWaitsForTheLoadOfAnAccumulator) {
  std::string load = "ld.global.cg.b32 s3, [mine];";
  std::string multiply = kFence + product() + kCommit + wait();
  EXPECT_GT(nanosecondsPerRound({load + multiply}),
            1e3 * kTiming.l2Cycles / kTiming.clockMegahertz);
}

TEST(TensorCoreTime, AllSmsFillSharedMemoryFromL2) {
  constexpr U32 kRows = 256, kBoxBytes = 128 * kRows, kStages = kTileBytes / kBoxBytes;
  TestGpu gpu({.timing = kTiming});
  Tensor tensor{gpu.allocate(kSms * kBoxBytes), {64, kSms * kRows}, {128}, {64, kRows}};
  // Each stage is waited for, but not before its first use, and is then filled again at once.
  Loop loop{.threads = 1,
            .blocks = kSms,
            .before =
                fmt::format(".shared .b64 landed[{}]; mul.lo.u32 r1, block, {};", kStages, kRows)};
  for (U32 stage = 0; stage < kStages; ++stage) {
    std::string mbarrier = fmt::format("[landed+{}]", 8 * stage);
    std::string await = fmt::format(
        "{{ not.b32 r2, r12; and.b32 r2, r2, 1; again: mbarrier.try_wait.parity.shared.b64 "
        "p0, {}, r2; @!p0 bra again; }}",
        mbarrier);
    loop.before += fmt::format("mbarrier.init.shared.b64 {}, 1;", mbarrier);
    loop.body += await + fmt::format("mbarrier.arrive.expect_tx.shared.b64 _, {0}, {1};"
                                     "{2} [tile+{3}], [in, {{0, r1}}], {0};",
                                     mbarrier, kBoxBytes, copyOpcode(2), stage * kBoxBytes);
    loop.after += await;
  }
  EXPECT_THAT(kTileBytes / nanosecondsPerRound(gpu, loop, tensor.uploadMap(gpu)), isNear(56));
}

} // namespace
} // namespace mpk::test
