// Small kernels, each in a right form that checked mode must pass and wrong ones that it must not.

#include "support/Error.h"
#include "test/runtime/vgpu/TestGpu.h"

#include <fmt/format.h>

namespace mpk::test {
namespace {

/// Three blocks of two warps, unless told. `in` is zeroed, `out` is not written, and `tile` is
/// shared. In p1, only thread 0 of each block holds.
std::string reportOf(const std::string &body, U64 seed, U32 threads = 64) {
  TestGpu gpu({.checking = vgpu::Checking{seed}});
  std::string ptx =
      kernelWith(".shared .align 16 .b8 tile[512];\nsetp.eq.u32 p1, tid, 0;\n" + body);
  gpu.check(gpu.launch(gpu.load(ptx),
                       {.grid = {3, 1, 1}, .block = {threads, 1, 1}, .isCooperative = true},
                       gpu.allocate(1024), gpu.upload(std::vector<U32>(256))));
  CUresult result = gpu.finish();
  return result == CUDA_SUCCESS ? "" : gpu.describe(result);
}

void expectRight(const std::string &body) {
  for (U64 seed = 0; seed < 4; ++seed)
    EXPECT_EQ(reportOf(body, seed), "") << body;
}

void expectWrong(const std::string &body, const std::string &kind = "race") {
  for (U64 seed = 0; seed < 4; ++seed)
    EXPECT_THAT(reportOf(body, seed), testing::HasSubstr(kind)) << body;
}

/// `text` for those threads alone whose `who` is `index`.
std::string only(const char *who, int index, const std::string &text) {
  return fmt::format("{{ .reg .pred skip; setp.ne.u32 skip, {}, {}; @skip bra DONE; {} DONE: }}\n",
                     who, index, text);
}

std::string leader(int block, const std::string &text) {
  return only("block", block, only("tid", 0, text));
}

std::string await(const std::string &load, int value = 1, const char *place = "[in]") {
  return fmt::format("{{ AGAIN: {}.u32 r1, {}; setp.lt.u32 p0, r1, {}; @p0 bra AGAIN; }}", load,
                     place, value);
}

const std::string kWrite = "st.u32 [in+64], 7;";
const std::string kRead = "ld.u32 r2, [in+64];";

/// Block 0 hands a word to block 1.
std::string message(const std::string &send, const std::string &receive) {
  return leader(0, kWrite + send) + leader(1, receive + kRead);
}

TEST(Litmus, ReleaseAndAcquire) {
  for (const char *send :
       {"st.release.gpu.u32 [in], 1;", "red.release.sys.add.u32 [in], 1;",
        "fence.acq_rel.gpu; st.relaxed.gpu.u32 [in], 1;", "membar.gl; st.volatile.u32 [in], 1;"}) {
    expectRight(message(send, await("ld.acquire.gpu")));
    expectRight(message(send, await("ld.relaxed.gpu") + "fence.sc.gpu;"));
    expectWrong(message(send, await("ld.relaxed.gpu")));
    expectWrong(message(send, await("ld.volatile")));
    expectWrong(message(send, await("ld.relaxed.gpu") + "fence.release.gpu;"));
  }
  for (const char *send :
       {"st.relaxed.gpu.u32 [in], 1;", "atom.add.u32 r1, [in], 1;",
        "st.relaxed.gpu.u32 [in], 1; fence.sc.gpu;",
        "fence.acquire.gpu; st.relaxed.gpu.u32 [in], 1;", "fence.sc.gpu; st.u32 [in], 1;"})
    expectWrong(message(send, await("ld.acquire.gpu")));
}

TEST(Litmus, AReleaseCoversOnlyWhatCameBefore) {
  expectWrong(message("st.release.gpu.u32 [in], 1;" + kWrite, await("ld.acquire.gpu")));
}

TEST(Litmus, EachScopeMustCoverTheOtherThread) {
  expectWrong(message("st.release.cta.u32 [in], 1;", await("ld.acquire.gpu")));
  expectWrong(message("st.release.gpu.u32 [in], 1;", await("ld.acquire.cta")));
  expectWrong(message("fence.sc.cta; st.relaxed.gpu.u32 [in], 1;", await("ld.acquire.gpu")));
  expectWrong(message("st.release.gpu.u32 [in], 1;", await("ld.relaxed.gpu") + "membar.cta;"));
  expectRight(only("block", 0,
                   only("tid", 0, kWrite + "st.release.cta.u32 [in], 1;") +
                       only("tid", 32, await("ld.acquire.cta") + kRead)));
  expectRight("red.gpu.add.u32 [in], 1;");
  expectWrong("red.cta.add.u32 [in], 1;");
}

TEST(Litmus, AReductionNeverAcquires) {
  auto receive = [](const char *operation) {
    // Another thread's relaxed wait makes the operation come second, and orders nothing.
    return message("st.release.gpu.u32 [in], 1; st.relaxed.gpu.u32 [in+4], 1;",
                   await("ld.relaxed.gpu", 1, "[in+8]") + operation + " fence.sc.gpu;") +
           leader(2, await("ld.relaxed.gpu", 1, "[in+4]") + "st.relaxed.gpu.u32 [in+8], 1;");
  };
  expectRight(receive("atom.add.u32 r1, [in], 1;"));
  expectWrong(receive("red.add.u32 [in], 1;"));
}

TEST(Litmus, AReleaseSequenceRunsThroughAtomicsButNotStores) {
  auto relay = [](const char *step) {
    return message("red.release.gpu.add.u32 [in], 1;",
                   await("ld.relaxed.gpu", 1, "[in+4]") + await("ld.acquire.gpu", 2)) +
           leader(2, await("ld.relaxed.gpu") + step + "st.relaxed.gpu.u32 [in+4], 1;");
  };
  expectRight(relay("red.relaxed.gpu.add.u32 [in], 1;"));
  expectWrong(relay("st.relaxed.gpu.u32 [in], 2;"));
}

TEST(Litmus, OrderingIsCumulativeThroughBarriers) {
  auto handOver = [](const std::string &before, const std::string &after) {
    return "mad.wide.u32 d0, tid, 4, in;" +
           only("block", 0, "st.u32 [d0+64], 7;" + before + "@p1 st.release.gpu.u32 [in], 1;") +
           only("block", 1,
                only("tid", 0, await("ld.acquire.gpu")) + after + "ld.u32 r2, [d0+64];");
  };
  expectRight(handOver("bar.sync 0;", "bar.sync 0;"));
  expectWrong(handOver("", "bar.sync 0;"));
  expectWrong(handOver("bar.warp.sync -1;", "bar.sync 0;"));
  expectWrong(handOver("bar.sync 0;", "bar.warp.sync -1;"));
}

TEST(Litmus, AnArrivalPublishesAndDoesNotAcquire) {
  auto meet = [](const std::string &first, const std::string &second) {
    return "shr.u32 r3, tid, 5;" + only("block", 0, only("r3", 0, first) + only("r3", 1, second));
  };
  expectRight(meet("@p1 " + kWrite + "bar.arrive 1, 64;", "bar.sync 1, 64;" + kRead));
  expectWrong(meet("@p1 " + kWrite + "bar.sync 1, 64;", "bar.arrive 1, 64;" + kRead));
  expectWrong(meet("bar.arrive 1, 64; @p1 " + kWrite, "bar.sync 1, 64;" + kRead));
}

TEST(Litmus, ABarrierOfMostWarpsOrdersOnlyThose) {
  const std::string most = "setp.lt.u32 p2, tid, 64; @p2 bar.sync 1, 64;";
  const std::string all = "bar.sync 0;";
  const std::string send = "@p1 st.release.gpu.u32 [in], 1;";
  const std::string receive = only("tid", 0, await("ld.acquire.gpu"));
  for (U64 seed = 0; seed < 4; ++seed)
    for (int writer : {32, 64})
      for (int reader : {33, 65}) {
        std::string write = only("tid", writer, kWrite);
        std::string read = only("tid", reader, kRead);
        auto races = [&](const std::string &first, const std::string &second) {
          std::string report =
              reportOf(most + only("block", 0, first) + only("block", 1, second), seed, 96);
          EXPECT_THAT(report, testing::AnyOf("", testing::HasSubstr("race")));
          return !report.empty();
        };
        EXPECT_EQ(races(write + most + read, ""), writer == 64 || reader == 65);
        EXPECT_EQ(races(write + most + send, receive + most + read), writer == 64 || reader == 65);
        EXPECT_EQ(races(write + all + most + send, receive + most + read), reader == 65);
        EXPECT_EQ(races(write + most + send, receive + most + all + read), writer == 64);
        EXPECT_FALSE(races(write + all + send, receive + all + most + read));
        EXPECT_TRUE(races(most + write + send, receive + all + read));
      }
}

TEST(Litmus, LanesNeedAWarpBarrier) {
  auto exchange = [](const std::string &between, int distance) {
    return fmt::format("mov.u32 r3, tile; mad.lo.u32 r4, tid, 4, r3; st.shared.u32 [r4], tid; {}"
                       "xor.b32 r5, tid, {}; mad.lo.u32 r4, r5, 4, r3; ld.shared.u32 r2, [r4];",
                       between, distance);
  };
  const char *byHalves = "setp.lt.u32 p2, lane, 16; selp.b32 r6, 0xffff, 0xffff0000, p2;"
                         "bar.warp.sync r6;";
  expectRight(exchange("", 0));
  expectRight(exchange("bar.warp.sync -1;", 1));
  expectRight(exchange(byHalves, 1));
  expectWrong(exchange("shfl.sync.bfly.b32 r7, tid, 1, 31, -1;", 1));
  expectWrong(exchange(byHalves, 16));
  // The other warp may not have written yet.
  EXPECT_THAT(reportOf(exchange("bar.warp.sync -1;", 32), 0),
              testing::ContainsRegex("race|unwritten"));
  expectWrong(only("tid", 0, "st.shared.u32 [tile], 1;") + "setp.lt.u32 p2, tid, 32;" +
              "@p2 ld.shared.u32 r2, [tile];");
}

TEST(Litmus, AWriteMustFollowEveryReader) {
  auto overwrite = [](int readers) {
    return leader(0, kRead + "red.release.gpu.add.u32 [in], 1;") +
           leader(1, kRead + (readers == 2 ? "red.release.gpu.add.u32 [in], 1;" : "")) +
           leader(2, await("ld.acquire.gpu", readers) + kWrite);
  };
  expectRight(overwrite(2));
  expectWrong(overwrite(1));
}

TEST(Litmus, RacesAreByteExactAndSizesMustMatch) {
  expectRight(leader(0, "st.u8 [in], 1;") + leader(1, "st.u8 [in+1], 1;"));
  expectWrong(leader(0, "st.u16 [in], 1;") + leader(1, "st.u8 [in+1], 1;"));
  expectWrong(leader(0, "red.add.u64 [in], 1;") + leader(1, "red.add.u32 [in], 1;"));
}

TEST(Litmus, AFlagThatWasSeenMayBeReset) {
  std::string set = leader(0, "st.relaxed.gpu.u32 [in], 1;");
  expectRight(set + leader(1, await("ld.relaxed.gpu") + "st.u32 [in], 0;"));
  expectWrong(set + leader(1, "st.u32 [in], 0;"));
  expectRight(set + leader(1, await("ld.relaxed.gpu") +
                                  "ld.u32 r2, [in]; ld.u32 r3, [in]; st.u32 [in], 0;"));
}

TEST(Litmus, SeeingOneWriteSaysNothingOfAnEarlierOne) {
  auto overwrite = [](const char *second) {
    return leader(0, "st.relaxed.gpu.u32 [in], 1; st.relaxed.gpu.u32 [in+4], 1;") +
           leader(1, await("ld.relaxed.gpu", 1, "[in+4]") + second) +
           leader(2, await("ld.relaxed.gpu", 2) + "st.u32 [in], 0;");
  };
  expectRight(overwrite("atom.add.u32 r2, [in], 1;"));
  expectWrong(overwrite("st.relaxed.gpu.u32 [in], 2;"));
}

TEST(Litmus, AThreadsLaterStrongWriteStillReleases) {
  expectRight(message("st.release.gpu.u32 [in], 1; st.relaxed.gpu.u32 [in], 2;",
                      await("ld.acquire.gpu", 2)));
}

TEST(Litmus, ABarrierDoesNotOrderThreadsThatHaveExited) {
  for (const char *barrier : {"bar.sync 0;", "bar.warp.sync -1;"}) {
    auto handOver = [&](const char *leave) {
      return only("block", 0, "@p1 " + kWrite + leave + barrier + only("tid", 1, kRead));
    };
    expectRight(handOver(""));
    expectWrong(handOver("@p1 exit;"));
  }
}

TEST(Litmus, NoFenceMakesANonCoherentLoadSafe) {
  constexpr const char *kKind = "ld.global.nc of data written";
  std::string load = "ld.global.nc.u32 r2, [in+64];";
  expectRight(load + leader(0, "st.u32 [in+68], 1;"));
  expectWrong(message("st.release.gpu.u32 [in], 1;", await("ld.acquire.gpu") + load), kKind);
  expectWrong(leader(0, load + kWrite), kKind);
}

TEST(Litmus, UnwrittenMemory) {
  expectRight("st.u32 [mine], -1; ld.u32 r2, [mine];");
  expectWrong("st.u16 [mine], 0; ld.u32 r2, [mine];", "read of unwritten memory");
  expectWrong("ld.shared.u32 r2, [tile];", "offset 0 of shared memory");
}

TEST(Litmus, AnAsynchronousCopyIsCoveredOnlyByItsOwnWait) {
  auto copy = [](const std::string &then) {
    return only("block", 0, "@p1 cp.async.cg.shared.global [tile], [in+64], 16;" + then);
  };
  std::string use = "ld.shared.u32 r2, [tile];";
  expectRight(copy("cp.async.wait_all; bar.sync 0;" + use + "@p1 " + kWrite));
  expectRight(copy("cp.async.commit_group; cp.async.wait_group 0; @p1 " + use));
  expectWrong(copy("bar.sync 0;" + use), "nothing has waited");
  expectWrong(copy("cp.async.commit_group; cp.async.wait_group 1; @p1 " + use),
              "nothing has waited");
  expectWrong(copy("bar.sync 0; cp.async.wait_all;" + use));
  expectWrong(copy("@p1 " + kWrite), "asynchronous read");
}

TEST(Litmus, ADeadlockSaysWhoWaitsForWhat) {
  auto waitThenSet = [](int block) {
    return leader(block,
                  await("ld.acquire.gpu", 1, block ? "[in]" : "[in+4]") +
                      (block ? "st.release.gpu.u32 [in+4], 1;" : "st.release.gpu.u32 [in], 1;"));
  };
  expectRight(waitThenSet(1) + leader(0, "st.release.gpu.u32 [in], 1;"));
  EXPECT_THAT(reportOf(waitThenSet(0) + waitThenSet(1), 0),
              mentions("deadlock", "block 0 waits on offset 4", "block 1 waits on offset 0"));
}

TEST(Litmus, PlainModesFaultsStillCount) {
  expectWrong("ld.u32 r2, [in+2];", "misaligned");
  expectWrong("ld.u32 r2, [in+1024];", "illegal address");
  expectWrong("@p1 bar.sync 0;", "divergent .aligned");
}

/// The order in which blocks get to a counter, after a spell of work that takes several turns.
std::vector<U32> arrivalOrder(U64 seed) {
  TestGpu gpu({.checking = vgpu::Checking{seed}});
  return gpu.run(kernelWith("mov.u32 r1, 0; mul.lo.u32 r3, block, 300000;"
                            "WORK: add.u32 r1, r1, 1; setp.lt.u32 p0, r1, r3; @p0 bra WORK;"
                            "atom.add.u32 r2, [in], 1; st.u32 [mine], r2;"),
                 {.grid = {4, 1, 1}, .block = {1, 1, 1}}, gpu.upload(std::vector<U32>(1)));
}

TEST(Interleaving, FollowsItsSeedAndStarvesAnSmIfThatIsOdd) {
  int quickestCameLast[2] = {};
  for (U64 seed = 0; seed < 24; ++seed) {
    std::vector<U32> order = arrivalOrder(seed);
    EXPECT_EQ(order, arrivalOrder(seed));
    quickestCameLast[seed % 2] += order[0] == 3;
  }
  EXPECT_EQ(quickestCameLast[0], 0);
  EXPECT_GT(quickestCameLast[1], 0);
}

} // namespace
} // namespace mpk::test
