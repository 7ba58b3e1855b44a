// Each kernel has a right form, which checked mode must accept under every seed, and wrong forms,
// which it must report under every seed.

#include "support/Error.h"
#include "test/runtime/vgpu/AsyncPtx.h"
#include "test/runtime/vgpu/TestGpu.h"

namespace mpk::test {
namespace {

using namespace async;
using testing::Each;

const std::string kBarrier = "bar.sync 0;";
const std::string kRead = "ld.shared.u32 r1, [data];";
const std::string kFence = "fence.proxy.async;";
const std::string kSharedFence = "fence.proxy.async.shared::cta;";
const std::string kGlobalFence = "fence.proxy.async.global;";
const std::string kLoad = expect(16) + load();

/// Steps for one thread of the grid, in which each block has 64.
std::string by(U32 thread, const std::string &steps) {
  return fmt::format("{{ setp.ne.u32 p3, r0, {}; @p3 bra skip; {} skip: }}", thread, steps);
}

/// Under each seed, the report, or else the reader's r1. The words at `in` are 100 to 115.
std::vector<std::string> outcomes(const std::string &body, U32 reader, U32 blocks = 1) {
  std::string ptx = kernelWith(by(0, kInit + "mbarrier.init.shared.b64 [empty], 1;") + kBarrier +
                                   body + "st.global.u32 [mine], r1;",
                               kShared);
  std::vector<std::string> all;
  for (U64 seed = 0; seed < 8; ++seed) {
    try {
      TestGpu gpu({.checking = vgpu::Checking{seed}});
      CUdeviceptr in = gpu.upload(tabulate(16, [](U32 index) { return 100 + index; }));
      all.push_back(
          std::to_string(gpu.run(ptx, {{blocks, 1, 1}, {64, 1, 1}, 0, true}, in)[reader]));
    } catch (const Failure &failure) {
      all.emplace_back(failure.what());
    }
  }
  return all;
}

auto races(const char *why) { return Each(mentions("race", why)); }
auto lacksWait() { return races("nothing has waited"); }
auto lacksOrder() { return races("nothing orders"); }
auto lacksFence() { return races("no fence.proxy.async"); }

TEST(AsyncLitmus, ADestinationIsReadOnlyAfterItsPhaseIsSeen) {
  EXPECT_THAT(outcomes(by(0, kLoad + await() + kRead), 0), Each("100"));
  EXPECT_THAT(outcomes(by(0, kLoad + kRead + await()), 0), lacksWait());
  // Parity 1 passes at once on a fresh mbarrier.
  EXPECT_THAT(outcomes(by(0, kLoad + await("full", 1) + kRead + await()), 0), lacksWait());
}

TEST(AsyncLitmus, AnArrivalAfterCopiesCoversOnlyThoseBeforeIt) {
  std::string copy = "cp.async.cg.shared.global [data], [in], 16;";
  std::string arrive = "cp.async.mbarrier.arrive.noinc.shared.b64 [full];";
  EXPECT_THAT(outcomes(by(0, copy + arrive) + await() + kRead, 40), Each("100"));
  EXPECT_THAT(outcomes(by(0, arrive + copy) + await() + kBarrier + kRead, 40), lacksWait());
  EXPECT_THAT(outcomes(by(0, copy + arrive) + kBarrier + kRead + await(), 40), lacksWait());
  // It does not release the thread's ordinary writes.
  EXPECT_THAT(outcomes(by(0, "st.shared.u32 [data], 1;" + arrive) + await() + kRead, 40),
              lacksOrder());
}

TEST(AsyncLitmus, SlotsFilledByCopiesMayBeAwaitedInAnyOrder) {
  std::string fill = "cp.async.cg.shared.global [data], [in], 16;"
                     "cp.async.mbarrier.arrive.noinc.shared.b64 [full];"
                     "cp.async.cg.shared.global [data+16], [in+16], 16;"
                     "cp.async.mbarrier.arrive.noinc.shared.b64 [empty];";
  EXPECT_THAT(outcomes(by(0, fill + await("empty") + "ld.shared.u32 r1, [data+16];") +
                           by(40, await() + kRead),
                       40),
              Each("100"));
}

TEST(AsyncLitmus, ABarrierDoesNotCompleteACopy) {
  EXPECT_THAT(outcomes(by(0, kLoad) + await() + kRead, 40), Each("100"));
  EXPECT_THAT(outcomes(by(0, kLoad) + kBarrier + kRead + await(), 40), lacksWait());
}

TEST(AsyncLitmus, AnotherThreadsWaitCountsOnlyThroughSynchronization) {
  auto kernel = [](const char *ordering) {
    return by(0,
              kLoad + await() + fmt::format("mbarrier.arrive{}.shared.b64 _, [empty];", ordering)) +
           by(40, await("empty") + kRead);
  };
  EXPECT_THAT(outcomes(kernel(""), 40), Each("100"));
  EXPECT_THAT(outcomes(kernel(".relaxed.cta"), 40), lacksOrder());
}

TEST(AsyncLitmus, WritesToSharedMemoryNeedAFenceBeforeABulkRead) {
  auto kernel = [](const std::string &fence) {
    return by(40, "st.shared.v4.u32 [data], {7, 7, 7, 7};" + fence) + kBarrier +
           by(0, store() + kCommit + "cp.async.bulk.wait_group 0; ld.global.u32 r1, [in];");
  };
  EXPECT_THAT(outcomes(kernel(kSharedFence), 0), Each("7"));
  EXPECT_THAT(outcomes(kernel(""), 0), lacksFence());
  EXPECT_THAT(outcomes(kernel("fence.sc.sys;"), 0), lacksFence());
  EXPECT_THAT(outcomes(kernel(kGlobalFence), 0), lacksFence());
}

TEST(AsyncLitmus, WritesToGlobalMemoryNeedAFenceBeforeABulkRead) {
  auto kernel = [](const std::string &early, const std::string &late) {
    return by(0, early) + by(40, "st.global.u32 [in], 7;") + kBarrier +
           by(0, late + kLoad + await() + kRead);
  };
  EXPECT_THAT(outcomes(kernel("", kFence), 0), Each("7"));
  EXPECT_THAT(outcomes(kernel("", ""), 0), lacksFence());
  EXPECT_THAT(outcomes(kernel(kFence, ""), 0), lacksFence());
}

TEST(AsyncLitmus, AnotherBlocksWritesNeedAFenceBeforeABulkRead) {
  auto kernel = [](const std::string &atWriter, const std::string &atReader) {
    return by(64, "st.global.u32 [in], 7;" + atWriter + "st.release.gpu.global.u32 [in+32], 1;") +
           by(0,
              "poll: ld.acquire.gpu.global.u32 r2, [in+32]; setp.ne.u32 p1, r2, 1; @p1 bra poll;" +
                  atReader + kLoad + await() + kRead);
  };
  EXPECT_THAT(outcomes(kernel("", kGlobalFence), 0, 2), Each("7"));
  EXPECT_THAT(outcomes(kernel(kFence, ""), 0, 2), Each("7"));
  EXPECT_THAT(outcomes(kernel("", ""), 0, 2), lacksFence());
  EXPECT_THAT(outcomes(kernel("", kSharedFence), 0, 2), lacksFence());
}

TEST(AsyncLitmus, ReadsOfARingSlotNeedTheReadersFenceBeforeItsRefill) {
  auto kernel = [](const std::string &atReader, const std::string &atLoader) {
    return by(40, await() + "ld.shared.u32 r2, [data];" + atReader +
                      "mbarrier.arrive.shared.b64 _, [empty];" + await("full", 1) + kRead +
                      "add.u32 r1, r1, r2;") +
           by(0, kLoad + await("empty") + atLoader + expect(16) + load("[data], [in+16], 16"));
  };
  EXPECT_THAT(outcomes(kernel(kSharedFence, ""), 40), Each("204"));
  EXPECT_THAT(outcomes(kernel("", kSharedFence), 40), lacksFence());
  EXPECT_THAT(outcomes(kernel("", kFence), 40), lacksFence());
  EXPECT_THAT(outcomes(kernel("", ""), 40), lacksFence());
  EXPECT_THAT(outcomes(kernel(kGlobalFence, ""), 40), lacksFence());
}

TEST(AsyncLitmus, AReadersFenceCountsBetweenItsReadAndItsArrival) {
  std::string read = "ld.shared.u32 r2, [data];";
  std::string arrive = "mbarrier.arrive.shared.b64 _, [empty];";
  auto kernel = [](const std::string &reading) {
    return by(0, kLoad + await("empty") + expect(16) + load("[data], [in+16], 16") +
                     await("full", 1) + kRead) +
           "{ setp.lt.u32 p3, r0, 32; @p3 bra done;" + await() + reading + "done: }";
  };
  std::string meet = "bar.warp.sync 0xffffffff;";
  EXPECT_THAT(outcomes(kernel(read + kSharedFence + meet + by(40, arrive)), 0), Each("104"));
  EXPECT_THAT(outcomes(kernel(kSharedFence + read + meet + by(40, arrive)), 0), lacksFence());
  EXPECT_THAT(outcomes(kernel(read + meet + by(40, arrive) + kSharedFence), 0), lacksFence());
  EXPECT_THAT(outcomes(kernel(read + meet + by(40, kSharedFence + arrive)), 0), lacksFence());
  EXPECT_THAT(outcomes(kernel(read + kSharedFence + by(40, arrive)), 0), lacksOrder());
}

TEST(AsyncLitmus, AnMbarrierHandsOverWhatPrecedesTheArrival) {
  std::string write = "st.shared.u32 [data], 7;";
  std::string arrive = "mbarrier.arrive.shared.b64 _, [full];";
  std::string relaxedArrive = "mbarrier.arrive.relaxed.cta.shared.b64 _, [full];";
  std::string relaxedWait = await("full", 0, ".relaxed.cta");
  std::string fence = "fence.acq_rel.cta;";
  auto kernel = [](const std::string &writer, const std::string &wait) {
    return by(0, "st.shared.u32 [data], 0;") + kBarrier + by(0, writer) + by(40, wait + kRead);
  };
  EXPECT_THAT(outcomes(kernel(write + arrive, await()), 40), Each("7"));
  EXPECT_THAT(outcomes(kernel(write + fence + relaxedArrive, relaxedWait + fence), 40), Each("7"));
  EXPECT_THAT(outcomes(kernel(arrive + write, await()), 40), lacksOrder());
  EXPECT_THAT(outcomes(kernel(write + relaxedArrive, await()), 40), lacksOrder());
  EXPECT_THAT(outcomes(kernel(write + arrive, relaxedWait), 40), lacksOrder());
}

TEST(AsyncLitmus, AWaitForReadsFreesTheSourceAlone) {
  auto kernel = [](const std::string &wait, const std::string &then) {
    return by(0, "st.shared.v4.u32 [data], {7, 7, 7, 7};" + kFence + store() + kCommit + wait +
                     then + "cp.async.bulk.wait_group 0; ld.global.u32 r1, [in];");
  };
  std::string waitForReads = "cp.async.bulk.wait_group.read 0;";
  EXPECT_THAT(outcomes(kernel(waitForReads, "st.shared.u32 [data], 8;"), 0), Each("7"));
  EXPECT_THAT(outcomes(kernel("", "st.shared.u32 [data], 8;"), 0), lacksWait());
  EXPECT_THAT(outcomes(kernel(waitForReads, "ld.global.u32 r2, [in];"), 0), lacksWait());
}

TEST(AsyncLitmus, AnMbarrierIsUsedOnlyAfterItsInitialisationIsSeen) {
  auto kernel = [](const char *writing, const char *reading) {
    return by(0, fmt::format("mbarrier.init.shared.b64 [data], 1; st.{}.cta.global.u32 [in], 1;",
                             writing)) +
           by(40, fmt::format(
                      "poll: ld.{}.cta.global.u32 r1, [in]; setp.ne.u32 p1, r1, 1; @p1 bra poll;"
                      "mbarrier.arrive.shared.b64 _, [data];",
                      reading));
  };
  EXPECT_THAT(outcomes(kernel("release", "acquire"), 40), Each("1"));
  EXPECT_THAT(outcomes(kernel("relaxed", "relaxed"), 40), lacksOrder());
}

TEST(AsyncLitmus, AVectorMayReachPastWhatWasWrittenIfThatIsIgnored) {
  auto kernel = [](const char *elements) {
    return by(
        0, fmt::format("st.shared.u32 [data+8], 7; ld.shared.v2.u32 {{{}}}, [data+8];", elements));
  };
  EXPECT_THAT(outcomes(kernel("r1, r2"), 0), Each("7"));
  EXPECT_THAT(outcomes(kernel("r2, r1"), 0), Each(mentions("unwritten")));
}

TEST(AsyncLitmus, BytesThatNeverComeAreADeadlock) {
  EXPECT_THAT(outcomes(by(0, expect(32) + load() + await()), 0),
              Each(mentions("deadlock", "mbarrier.try_wait")));
}

} // namespace
} // namespace mpk::test
