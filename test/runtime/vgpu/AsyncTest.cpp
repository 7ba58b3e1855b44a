// When bulk copies land, and the misuses of them and of mbarriers that plain mode refuses.

#include "support/Error.h"
#include "test/runtime/vgpu/AsyncPtx.h"
#include "test/runtime/vgpu/TestGpu.h"

namespace mpk::test {
namespace {

using namespace async;
using testing::ElementsAre;

constexpr U32 kSpoilt = ~U32(0);

const std::string kArrive = "mbarrier.arrive.shared.b64 d1, [full];";
const std::string kTest = "mbarrier.test_wait.parity.shared.b64 p0, [full], 0;";

/// Runs one thread, with the words 0 to 15 at `in`. Gives r1 to r3, then the words at `in` + 0, 16.
std::vector<U32> outcome(const std::string &body) {
  TestGpu gpu;
  CUdeviceptr in = gpu.upload(tabulate(16, std::identity()));
  CUdeviceptr out = gpu.allocate(16);
  gpu.check(
      gpu.launch(gpu.load(kernelWith(body + "st.global.v4.u32 [out], {r1, r2, r3, 0};", kShared)),
                 threads(1), out, in));
  std::vector<U32> words = gpu.download(out, 3);
  for (U32 offset : {0, 16})
    words.push_back(gpu.download(in + offset, 1)[0]);
  return words;
}

std::string faultOf(const std::string &body) {
  try {
    outcome(body);
  } catch (const Failure &failure) {
    return failure.what();
  }
  return "success";
}

TEST(BulkCopies, ALoadSpoilsItsDestinationAndReadsItsSourceLate) {
  EXPECT_THAT(outcome(kInit + "st.shared.u32 [data], 5;" + expect(16) + load() +
                      "bar.sync 0; ld.shared.u32 r1, [data]; st.global.u32 [in], 9;" + kTest +
                      "selp.u32 r2, 1, 0, p0;" + await() + "ld.shared.u32 r3, [data];"),
              ElementsAre(kSpoilt, 0, 9, 9, 4));
}

TEST(BulkCopies, AWaitSparesTheNewestGroupsAndWhatIsNotCommitted) {
  EXPECT_THAT(
      outcome("st.shared.u32 [data], 7;" + store("[in], [data], 16") + kCommit +
              store("[in+16], [data], 16") + kCommit + store("[in+32], [data], 16") +
              "cp.async.bulk.wait_group 1; ld.global.u32 r1, [in]; ld.global.u32 r2, [in+16];"
              "cp.async.bulk.wait_group 0; ld.global.u32 r3, [in+32];" +
              kCommit + "cp.async.bulk.wait_group 0;"),
      ElementsAre(7, kSpoilt, kSpoilt, 7, 7));
}

TEST(BulkCopies, AStoreThatHasReadItsSourceLandsByTheEndOfTheBlock) {
  EXPECT_THAT(outcome("st.shared.u32 [data], 7;" + store("[in], [data], 16") + kCommit +
                      "cp.async.bulk.wait_group.read 0; st.shared.u32 [data], 8;"
                      "ld.global.u32 r1, [in]; mov.u32 r2, 0; mov.u32 r3, 0;"),
              ElementsAre(kSpoilt, 0, 0, 7, 4));
}

TEST(BulkCopies, BadSizesAndAddressesFault) {
  EXPECT_THAT(faultOf(kInit + "mov.u32 r1, 24;" + load("[data], [in], r1")),
              mentions("size is 24", "multiple of 16"));
  EXPECT_THAT(faultOf(kInit + load("[data+8], [in], 16")),
              mentions("misaligned", "write", "shared"));
  EXPECT_THAT(faultOf(kInit + load("[data], [in+4], 16")),
              mentions("misaligned", "read", "global"));
  EXPECT_THAT(faultOf(kInit + load("[data], [in+32], 48")),
              mentions("illegal address", "read of 48"));
  EXPECT_THAT(faultOf(kInit + load("[data+48], [in], 64")),
              mentions("illegal address", "write of 64"));
  EXPECT_THAT(faultOf(store("[in+8], [data], 16")), mentions("misaligned", "write", "global"));
  EXPECT_THAT(faultOf(store("[in+48], [data], 32")), mentions("illegal address", "write of 32"));
}

TEST(BulkCopies, MustBeAwaitedAndCountedExactly) {
  EXPECT_THAT(faultOf(kInit + expect(16) + load()),
              mentions("ended without waiting", "into its shared"));
  EXPECT_THAT(faultOf(store("[in], [data], 16") + kCommit),
              mentions("ended without waiting", "to read"));
  EXPECT_THAT(faultOf(kInit + load() + "mbarrier.inval.shared.b64 [full];"),
              mentions("invalidated before"));
  EXPECT_THAT(faultOf(kInit + expect(16) + load("[data], [in], 48") + await()),
              mentions("32 bytes more"));
  EXPECT_THAT(faultOf(kInit + expect(16) + load() + load("[data+16], [in], 16") + await()),
              mentions("16 bytes more"));
  EXPECT_THAT(faultOf(kInit + load() + kArrive), mentions("16 bytes more"));
  EXPECT_THAT(faultOf(kInit + expect(16) + "mbarrier.expect_tx.shared.b64 [full], 16;"),
              mentions("after the last arrival"));
}

TEST(Mbarriers, MustBeValidAlignedAndShared) {
  EXPECT_THAT(faultOf(kArrive), mentions("no initialised mbarrier"));
  EXPECT_THAT(faultOf(load()), mentions("no initialised mbarrier"));
  EXPECT_THAT(faultOf(kInit + "mbarrier.inval.shared.b64 [full];" + kTest),
              mentions("no initialised mbarrier"));
  EXPECT_THAT(faultOf(kInit + kInit), mentions("still valid"));
  EXPECT_THAT(faultOf(kInit + "st.shared.u32 [full+4], 0;" + kArrive), mentions("overwritten"));
  EXPECT_THAT(faultOf("mbarrier.init.shared.b64 [data+4], 1;"), mentions("misaligned"));
  EXPECT_THAT(faultOf("mbarrier.init.b64 [in], 1;"), mentions("must be in shared memory"));
  EXPECT_THAT(faultOf(kInit + "mbarrier.arrive.release.shared.b64 _, [full];"),
              mentions("together"));
}

TEST(Mbarriers, KeepTheirCountsInRange) {
  EXPECT_THAT(faultOf("mbarrier.init.shared.b64 [full], 0;"), mentions("count is 0"));
  EXPECT_THAT(faultOf("mbarrier.init.shared.b64 [full], 1048576;"), mentions("count is 1048576"));
  EXPECT_THAT(faultOf(kInit + expect(1 << 20)), mentions("tx-count is 1048576"));
  EXPECT_THAT(faultOf(kInit + "mbarrier.complete_tx.shared.b64 [full], 1048576;"),
              mentions("tx-count is -1048576"));
  EXPECT_THAT(faultOf(kInit + "mbarrier.arrive.shared.b64 _, [full], 2;"),
              mentions("2 arrivals", "only 1"));
  EXPECT_THAT(faultOf(kInit + "mbarrier.arrive.noComplete.shared.b64 _, [full], 1;"),
              mentions("completes"));
}

TEST(Mbarriers, PhasesMustBeFollowed) {
  EXPECT_THAT(faultOf(kInit + kArrive + kArrive), mentions("before any wait has seen phase 0"));
  EXPECT_THAT(faultOf(kInit + "mbarrier.test_wait.parity.shared.b64 p0, [full], 2;"),
              mentions("parity is 2"));
  EXPECT_THAT(
      faultOf(
          kInit + kArrive + await() +
          "mbarrier.arrive.shared.b64 _, [full]; mbarrier.test_wait.shared.b64 p0, [full], d1;"),
      mentions("current or previous phase"));
}

TEST(GridWorkspace, OnlyACooperativeLaunchHasOne) {
  std::string ptx = kernelWith("mov.u32 r1, %envreg1; mov.u32 r2, %envreg2; mov.b64 d1, {r2, r1};"
                               "atom.global.add.u32 r3, [d1+4], 1; st.global.u32 [mine], r3;");
  EXPECT_THAT(failureOf(ptx), mentions("illegal address"));
  TestGpu gpu;
  for (int launch = 0; launch < 2; ++launch)
    EXPECT_THAT(gpu.run(ptx, {.grid = {2, 1, 1}, .block = {1, 1, 1}, .isCooperative = true}),
                testing::UnorderedElementsAre(0, 1));
}

} // namespace
} // namespace mpk::test
