// Divergence, barriers, waiting and time.

#include "runtime/vgpu/decode/Decoder.h"
#include "test/runtime/vgpu/TestGpu.h"

#include <fmt/core.h>

namespace mpk::test {
namespace {

using testing::Each;

std::vector<U32> run(const std::string &body, const Geometry &geometry = {}) {
  return TestGpu().run(kernelWith(body), geometry);
}

/// Runs with `in` pointing to 1 KiB of zeros.
std::vector<U32> runWithZeros(const std::string &body, const Geometry &geometry) {
  TestGpu gpu;
  return gpu.run(kernelWith(body), geometry, gpu.upload(std::vector<U32>(256)));
}

constexpr Geometry cooperative(U32 blocks, U32 threads) {
  return {.grid = {blocks, 1, 1}, .block = {threads, 1, 1}, .isCooperative = true};
}

TEST(Divergence, EachLaneLoopsAsOftenAsItMust) {
  auto steps = run(R"(
    add.u32 r1, tid, 1; mov.u32 r2, 0;
  loop:
    setp.eq.u32 p0, r1, 1; @p0 bra done;
    add.u32 r2, r2, 1; and.b32 r3, r1, 1; setp.eq.u32 p0, r3, 0; @p0 bra even;
    mad.lo.u32 r1, r1, 3, 1; bra loop;
  even:
    shr.u32 r1, r1, 1; bra loop;
  done:
    st.global.u32 [mine], r2;)",
                   threads(77));
  EXPECT_EQ(steps, tabulate(77, [](U32 tid) {
              U32 count = 0;
              for (U32 n = tid + 1; n != 1; n = n % 2 ? 3 * n + 1 : n / 2)
                ++count;
              return count;
            }));
}

TEST(Divergence, LanesReconvergeWhereverTheCodeLies) {
  EXPECT_THAT(run(R"(
    mov.u32 r1, 0; bra loop;
  join:
    activemask.b32 r2; st.global.u32 [mine], r2; ret;
  loop:
    setp.eq.u32 p0, r1, lane; @p0 bra cold;
    add.u32 r1, r1, 1; bra loop;
  cold:
    setp.lt.u32 p0, lane, 9; @p0 bra join;
    add.u32 r1, r1, 1; bra join;)"),
              Each(~0u));
}

TEST(Divergence, ALockHeldByALaneOfTheSameWarpIsReleased) {
  EXPECT_THAT(runWithZeros(R"(
  spin:
    atom.acquire.gpu.global.cas.b32 r1, [in], 0, 1; setp.ne.u32 p0, r1, 0; @p0 bra spin;
    ld.global.u32 r1, [in+4]; add.u32 r1, r1, 1; st.global.u32 [in+4], r1;
    st.release.gpu.global.u32 [in], 0;
  count:
    ld.relaxed.gpu.global.u32 r1, [in+4]; setp.ne.u32 p0, r1, 256; @p0 bra count;
    st.global.u32 [mine], r1;)",
                           cooperative(4, 64)),
              Each(256));
}

TEST(Divergence, LanesMeetAtDifferentSynchronisingInstructions) {
  EXPECT_EQ(run(R"(
    and.b32 r1, lane, 1; setp.eq.u32 p0, r1, 0; @p0 bra even;
    add.u32 r2, lane, 100; bar.warp.sync -1; shfl.sync.bfly.b32 r3, r2, 1, 31, -1;
    barrier.red.popc.u32 r4, 0, !p0; add.u32 r3, r3, r4; st.global.u32 [mine], r3; ret;
  even:
    add.u32 r5, lane, 200; bar.warp.sync -1; shfl.sync.bfly.b32 r6, r5, 1, 31, -1;
    barrier.red.popc.u32 r7, 0, p0; add.u32 r6, r6, r7; st.global.u32 [mine], r6;)",
                threads(64)),
            tabulate(64, [](U32 tid) { return (tid % 32 ^ 1) + (tid % 2 ? 200 : 100) + 64; }));
}

TEST(Divergence, AShuffleFromALaneThatTakesNoPartGivesPoison) {
  EXPECT_EQ(run(R"(
    mov.u32 r1, 7; setp.lt.u32 p0, lane, 16;
    @p0 shfl.sync.down.b32 r1, lane, 4, 31, 0xffff; st.global.u32 [mine], r1;)"),
            tabulate(32, [](U32 lane) { return lane < 12   ? lane + 4
                                               : lane < 16 ? ~0u
                                                           : 7; }));
}

TEST(Barriers, DoNotWaitForThreadsThatHaveExited) {
  EXPECT_EQ(run(R"(
    setp.ge.u32 p0, tid, 40; @!p0 bra stay; st.global.u32 [mine], 0; exit;
  stay:
    bar.red.popc.u32 r1, 0, !p0; st.global.u32 [mine], r1;)",
                threads(100)),
            tabulate(100, [](U32 tid) { return tid < 40 ? 40 : 0; }));
}

TEST(Barriers, NamedOnesPassDataFromProducerToConsumer) {
  EXPECT_EQ(run(R"(
    .shared .u32 box; mov.u32 r1, 0; mov.u32 r2, 0;
    setp.ge.u32 p0, tid, 64; @p0 bra bystander; setp.ge.u32 p0, tid, 32; @p0 bra produce;
  consume:
    bar.sync 1, 64; ld.shared.u32 r3, [box]; add.u32 r2, r2, r3; bar.arrive 2, 64;
    setp.lt.u32 p0, r3, 100; @p0 bra consume; bra bystander;
  produce:
    add.u32 r1, r1, 1; st.shared.u32 [box], r1; bar.arrive 1, 64; bar.sync 2, 64;
    setp.lt.u32 p0, r1, 100; @p0 bra produce;
  bystander:
    bar.sync 0; st.global.u32 [mine], r2;)",
                threads(96)),
            tabulate(96, [](U32 tid) { return tid < 32 ? 5050 : 0; }));
}

TEST(Grids, ThreadsKnowTheirCoordinates) {
  std::string body = "mov.u32 r1, 0;";
  for (std::string index : {"ctaid.z", "ctaid.y", "ctaid.x", "tid.z", "tid.y", "tid.x"})
    body += fmt::format("mov.u32 r2, %n{0}; mov.u32 r3, %{0}; mad.lo.u32 r1, r1, r2, r3;", index);
  body += "mad.wide.u32 d0, r1, 4, out; mov.u32 r2, %dynamic_smem_size; add.u32 r1, r1, r2; "
          "st.global.u32 [d0], r1;";
  EXPECT_EQ(run(body, {{2, 3, 4}, {5, 7, 3}, 16}),
            tabulate(24 * 105, [](U32 index) { return index + 16; }));
}

TEST(Grids, MoreBlocksThanFitRunInTurn) {
  EXPECT_EQ(TestGpu({.smCount = 1})
                .run(kernelWith("st.global.u32 [mine], block;"), {{300, 1, 1}, {1, 1, 1}}),
            tabulate(300, std::identity()));
}

TEST(Grids, CooperativeBlocksSynchroniseWithEachOther) {
  // In each of 20 rounds, a block takes its neighbour's number and adds one.
  EXPECT_EQ(runWithZeros(R"(
    mov.u32 r1, 0; mov.u32 r2, block; setp.eq.u32 p1, tid, 0;
    add.u32 r3, block, 1; rem.u32 r3, r3, 100; mad.wide.u32 d1, r3, 4, in; mad.wide.u32 d0, block, 4, in;
  round:
    and.b32 r3, r1, 1; mad.wide.u32 d2, r3, 400, d0; mad.wide.u32 d3, r3, 400, d1;
    add.u32 r1, r1, 1; @!p1 bra met;
    st.global.u32 [d2], r2; red.release.gpu.global.add.u32 [in+800], 1; mul.lo.u32 r4, r1, 100;
  wait:
    ld.acquire.gpu.global.u32 r5, [in+800]; setp.lt.u32 p0, r5, r4; @p0 bra wait;
  met:
    bar.sync 0; ld.global.u32 r2, [d3]; add.u32 r2, r2, 1; bar.sync 0;
    setp.lt.u32 p0, r1, 20; @p0 bra round;
    st.global.u32 [mine], r2;)",
                         cooperative(100, 96)),
            tabulate(9600, [](U32 index) { return (index / 96 + 20) % 100 + 20; }));
}

/// Each block waits for a flag for `limit` nanoseconds, and gives 1 if it came.
std::string boundedWait(U64 limit, const char *everyRound = "") {
  return fmt::format(R"(
    mov.u64 d0, %globaltimer;
  wait:
    ld.acquire.gpu.global.u32 r1, [in]; mov.u64 d1, %globaltimer; sub.u64 d1, d1, d0;
    setp.gt.u64 p0, d1, {}; setp.ne.or.u32 p0, r1, 0, p0; {} @!p0 bra wait;
    st.global.u32 [mine], r1;)",
                     limit, everyRound);
}

constexpr U64 kTenSeconds = 10'000'000'000;

TEST(Time, AHangReachesItsLimit) {
  EXPECT_THAT(runWithZeros(boundedWait(kTenSeconds), cooperative(132, 32)), Each(0));
}

TEST(Time, AHangOfWholeBlocksAroundABarrierReachesItsLimit) {
  EXPECT_THAT(runWithZeros(boundedWait(kTenSeconds / 10, "bar.red.or.pred p0, 0, p0;"),
                           cooperative(2, 512)),
              Each(0));
}

TEST(Time, CreepsWhileAnyBlockWorks) {
  // The work takes far longer on any host than the limit of 10 ms.
  EXPECT_THAT(runWithZeros(R"(
    setp.ne.u32 p0, block, 3; @p0 bra idle; mov.u32 r1, 0;
  work:
    add.u32 r1, r1, 1; setp.lt.u32 p0, r1, 20000000; @p0 bra work;
    st.release.gpu.global.u32 [in], 1;
  idle:)" + boundedWait(10'000'000),
                           cooperative(4, 32)),
              Each(1));
}

TEST(Time, OnlyADeviceWithAWatchdogEndsALongKernel) {
  TestGpu gpu({.hasWatchdog = true});
  CUdeviceptr flag = gpu.upload(std::vector<U32>(1));
  gpu.check(
      gpu.launch(gpu.load(kernelWith(boundedWait(kTenSeconds))), {}, gpu.allocate(128), flag));
  EXPECT_THAT(gpu.describe(gpu.finish()), mentions("watchdog", "CUDA_ERROR_LAUNCH_TIMEOUT"));
}

TEST(Registers, ThoseNeverLiveTogetherShareARow) {
  std::string body = ".reg .b32 %v<5001>; mov.u32 %v0, tid;";
  for (int index = 0; index < 5000; ++index)
    body +=
        fmt::format("add.u32 %v{}, %v{}, 1; bra next{}; next{}:\n", index + 1, index, index, index);
  body += "st.global.u32 [mine], %v5000;";
  std::string text = kernelWith(body);
  vgpu::ptx::Module module = vgpu::ptx::parse(text);
  EXPECT_LT(vgpu::decodeKernel(module, module.entries[0], nullptr, std::nullopt).rowCount, 24);
  EXPECT_EQ(run(body), tabulate(32, [](U32 tid) { return tid + 5000; }));
}

TEST(Registers, AValueSurvivesLoopsAndGuardedWrites) {
  // r2 is last read early in the loop, and r3 is written under a guard only once.
  EXPECT_THAT(run(R"(
    mov.u32 r1, 0; mov.u32 r2, 5; mov.u32 r4, 0;
  loop:
    setp.eq.u32 p0, r1, 0; @p0 mov.u32 r3, 30;
    add.u32 r4, r4, r2; add.u32 r4, r4, r3;
    add.u32 r5, r1, 1; add.u32 r6, r1, 2; add.u32 r7, r1, 3; add.u32 r8, r5, r6; sub.u32 r8, r8, r7;
    add.u32 r1, r8, 1; setp.lt.u32 p0, r1, 10; @p0 bra loop;
    st.global.u32 [mine], r4;)"),
              Each(350));
}

TEST(Syntax, BracesScopeRegistersAndLabels) {
  EXPECT_THAT(run(R"(
    mov.u32 r1, 1; /* Shadowed
    twice. */ { .reg .b32 r1; mov.u32 r1, 20; bra over; trap; over: mov.u32 r2, r1; }
    {.reg.b32 r1; mov.u32 r1, 300; bra over; trap; over: add.u32 r2, r2, r1; } // Comment.
    .pragma "nounroll";
    add.u32 r1, r1, r2; st.global.u32 [mine], r1;)"),
              Each(321));
}

TEST(Syntax, VariablesHaveTheirInitialValues) {
  std::string declarations = R"(
    .const .align 4 .b8 table[8] = {1, 0, 0, 0, 20};
    .global .align 8 .u64 pointers[] = {generic(table)+4, scale};
    .visible .global .f32 scale = 0f43960000;
    .global .u32 launches;
    .func (.param .b32 result) unused(.param .b32 argument) { ret; })";
  std::string body = R"(
    ld.const.u32 r1, [table]; ld.global.u64 d0, [pointers]; ld.u32 r2, [d0]; add.u32 r1, r1, r2;
    ld.global.u64 d0, [pointers+8]; ld.global.f32 r2, [d0]; cvt.rzi.u32.f32 r2, r2; add.u32 r1, r1, r2;
    atom.global.add.u32 r2, [launches], 4000; add.u32 r1, r1, r2; st.global.u32 [mine], r1;)";
  TestGpu gpu;
  CUfunction function = gpu.load(kernelWith(body, declarations));
  CUdeviceptr out = gpu.allocate(4);
  for (U32 expected : {321, 4321}) {
    gpu.check(gpu.launch(function, threads(1), out));
    EXPECT_THAT(gpu.download(out, 1), Each(expected));
  }
}

} // namespace
} // namespace mpk::test
