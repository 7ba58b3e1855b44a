// The rules of `wgmma`. Its layouts are tested with NVIDIA's own code, in libraries/.

#include "support/Error.h"
#include "test/runtime/vgpu/Cases.h"
#include "test/runtime/vgpu/WarpgroupPtx.h"

#include <cmath>
#include <random>

namespace mpk::test {
namespace {

using namespace warpgroup;

const std::string kRegisterLimit = "setmaxnreg.inc.sync.aligned.u32";
const std::string kProxyFence = "fence.proxy.async.shared::cta;";
const std::string kBarrier = "bar.sync 0;";
/// Of 128 threads, over the tile's first 8 KiB.
const std::string kFill = "mov.u32 r8, tile; mad.lo.u32 r8, tid, 64, r8;"
                          "st.shared.v2.u64 [r8], {0, 0}; st.shared.v2.u64 [r8+16], {0, 0};"
                          "st.shared.v2.u64 [r8+32], {0, 0}; st.shared.v2.u64 [r8+48], {0, 0};";

std::string outcomeOf(const std::string &body, const vgpu::DeviceSpec &spec = {}, U32 count = 128,
                      const std::string &target = "sm_90a") {
  try {
    TestGpu(spec).run(kernel(body, target), {.block = {count, 1, 1}, .sharedBytes = 8192});
  } catch (const Failure &failure) {
    return failure.what();
  }
  return "success";
}

TEST(Warpgroup, GivesTheBitsOfMma) {
  for (const HalfType &type : {kBrain, kHalf}) {
    std::mt19937 random(type.fractionBits);
    std::vector<U16> factors(128 * 16);
    for (U16 &factor : factors)
      factor = type.nearest(std::ldexp(int(random() % 255) - 127, -int(random() % 14)));
    // Without a swizzle, each of B's core matrices is one of a fragment's registers in a row. The
    // first instruction must ignore its sums, and the second must add to them.
    std::string body =
        "mad.wide.u32 d0, tid, 32, in; ld.global.v4.b32 {r0, r1, r2, r3}, [d0];"
        "ld.global.b32 r4, [d0+16]; mov.u32 r8, tile; mad.lo.u32 r9, tid, 4, r8;"
        "st.shared.b32 [r9], r4;" +
        kProxyFence + kBarrier +
        "mov.u64 d1, tile; shr.u64 d1, d1, 4; or.b64 d1, d1, 0x1000080000; setp.ne.u32 p0, r8, 0;" +
        kFence + product(16, "{r0, r1, r2, r3}, d1, !p0, 1, 1, 0", 0, type.name) +
        product(16, "{r1, r2, r3, r0}, d1, p0, 1, 1, 0", 0, type.name) + kCommit + wait() +
        "mad.lo.u32 r9, lane, 4, r8; mad.wide.u32 d2, tid, 64, out;";
    for (int block = 0; block < 2; ++block)
      body +=
          fmt::format("ld.shared.b32 r4, [r9+{1}]; ld.shared.b32 r5, [r9+{2}]; mov.b32 r6, 0;"
                      "mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {{r10, r11, r12, r13}},"
                      "{{r0, r1, r2, r3}}, {{r4, r5}}, {{r6, r6, r6, r6}};"
                      "mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {{r10, r11, r12, r13}},"
                      "{{r1, r2, r3, r0}}, {{r4, r5}}, {{r10, r11, r12, r13}};"
                      "st.global.v4.b32 [d2+{3}], {{r10, r11, r12, r13}};"
                      "st.global.v4.b32 [d2+{4}], {{s{5}, s{6}, s{7}, s{8}}};",
                      type.name, 256 * block, 256 * block + 128, 32 * block, 32 * block + 16,
                      4 * block, 4 * block + 1, 4 * block + 2, 4 * block + 3);
    forEachIsa([&] {
      TestGpu gpu;
      CUdeviceptr out = gpu.allocate(128 * 64);
      gpu.check(gpu.launch(gpu.load(kernel(body)), {.block = {128, 1, 1}, .sharedBytes = 512}, out,
                           gpu.upload(factors)));
      auto sums = gpu.download<std::array<float, 4>>(out, 512);
      for (size_t index = 0; index < sums.size(); index += 2)
        ASSERT_EQ(sums[index + 1], sums[index]) << type.name << ", " << index;
    });
  }
}

TEST(Warpgroup, RegistersAreOutOfBoundsUntilTheirGroupIsWaitedFor) {
  std::string issued = kFence + product() + kCommit;
  std::string second = product(8, "matrix, matrix, 0, 1, 1, 0, 0", 4) + kCommit;
  std::string read = "st.global.b32 [mine], s3;";
  EXPECT_EQ(outcomeOf(issued + wait() + read), "success");
  EXPECT_EQ(outcomeOf(issued + second + wait(1) + read), "success");
  EXPECT_EQ(outcomeOf(issued + kCommit + wait(1) + read), "success");
  EXPECT_THAT(outcomeOf(issued + second + wait(1) + "st.global.b32 [mine], s4;"),
              mentions("a read of an accumulator", "no wgmma.wait_group"));
  EXPECT_THAT(outcomeOf(kFence + product() + wait() + read), mentions("no wgmma.commit_group"));
  EXPECT_THAT(outcomeOf(issued + "add.u32 s0, tid, 1;"), mentions("a write to an accumulator"));
  EXPECT_THAT(outcomeOf(issued + product(8, "{s0, s1, s2, s3}, matrix, 1, 1, 1, 0", 4)),
              mentions("a read of an accumulator"));

  std::string moved = issued + "mov.b64 d0, {s2, s3}; mov.b64 {r1, r2}, d0;";
  EXPECT_EQ(outcomeOf(moved + wait() + "st.global.b32 [mine], r2;"), "success");
  EXPECT_THAT(outcomeOf(moved + "st.global.b32 [mine], r2;"), mentions("no wgmma.wait_group"));

  std::string fromRegisters = kFence + product(8, "{r1, r2, r3, r4}, matrix, 1, 1, 1, 0") + kCommit;
  EXPECT_EQ(outcomeOf(fromRegisters + wait() + "add.u32 r4, tid, 1;"), "success");
  EXPECT_THAT(outcomeOf(fromRegisters + "add.u32 r4, tid, 1;"), mentions("a register of A"));
}

TEST(Warpgroup, AFenceMustFollowEveryWriteOfItsRegisters) {
  std::string fromRegisters = product(8, "{r1, r2, r3, r4}, matrix, 1, 1, 1, 0");
  EXPECT_THAT(outcomeOf(product()), mentions("no wgmma.fence"));
  EXPECT_EQ(outcomeOf(kFence + product() + kCommit + wait() + product()), "success");
  for (std::string write :
       {"add.u32 s2, tid, 1;", "add.u32 r4, tid, 1;", "add.u32 r9, tid, 1; mov.b32 s0, r9;"}) {
    EXPECT_EQ(outcomeOf(write + kFence + fromRegisters), "success") << write;
    EXPECT_THAT(outcomeOf(kFence + write + fromRegisters), mentions("no wgmma.fence")) << write;
  }
}

TEST(Warpgroup, AllFourWarpsMustDoTheSame) {
  std::string third = "shr.u32 r1, tid, 5; setp.eq.u32 p0, r1, 2;";
  EXPECT_THAT(outcomeOf(kFence, {}, 160), mentions("fewer than 128 threads for warpgroup 1"));
  EXPECT_THAT(outcomeOf(third + "@p0 ret;" + kCommit), mentions("one of its warps has exited"));
  EXPECT_THAT(outcomeOf(third + "@p0 bra other;" + kCommit + "ret; other:" + kCommit),
              mentions("divergent warpgroup: another"));
  EXPECT_THAT(outcomeOf(third + "@p0 bar.sync 1;" + kCommit), mentions("deadlock"));
  EXPECT_THAT(outcomeOf(third + "@p0 add.u64 matrix, matrix, 2;" + kFence + product() + kCommit),
              mentions("different wgmma instructions or matrix descriptors"));
  std::string oneLane = "setp.eq.u32 p0, lane, 7;" + kFence;
  EXPECT_THAT(outcomeOf(oneLane + "@p0 add.u64 matrix, matrix, 2;" + product()),
              mentions("lanes of a wgmma give different"));
  EXPECT_THAT(outcomeOf(oneLane + product(8, "matrix, matrix, p0, 1, 1, 0, 0")),
              mentions("disagree about scale-d"));
  EXPECT_THAT(outcomeOf(oneLane + "@p0 " + product()), mentions("divergent .aligned"));
}

TEST(Warpgroup, RefusesBadDescriptorsAndOperands) {
  EXPECT_EQ(outcomeOf(kFence + product(64)), "success");
  // A special register is read into an ordinary one, just before the wgmma.
  EXPECT_THAT(outcomeOf(kFence + product(8, "{r1, r2, r3, %tid.x}, matrix, 1, 1, 1, 0")),
              mentions("no wgmma.fence"));
  EXPECT_THAT(outcomeOf(kFence + product(72)), mentions("ILLEGAL_ADDRESS", "shared"));
  EXPECT_THAT(outcomeOf(kFence + product(8, "0, matrix, 1, 1, 1, 0, 0")),
              mentions("ILLEGAL_ADDRESS", "shared address 0x0"));
  EXPECT_THAT(outcomeOf("or.b64 matrix, matrix, 0x2000000000000;" + kFence + product()),
              mentions("base offset"));
  for (auto [operands, reason] :
       {std::pair("matrix, matrix, 2, 1, 1, 0, 0", "operand 4 must be 0 or 1"),
        std::pair("matrix, matrix, 1, 0, 1, 0, 0", "operand 5 must be 1 or -1"),
        std::pair("matrix, matrix, 1, 1, 1, 0, 2", "operand 8 must be 0 or 1"),
        std::pair("matrix, matrix, 1, 1, 1, 0", "expected 8 operands"),
        std::pair("matrix, r1, 1, 1, 1, 0, 0", "64 are needed"),
        std::pair("{r1, r2}, matrix, 1, 1, 1, 0", "4 elements")})
    EXPECT_THAT(outcomeOf(product(8, operands)), mentions("INVALID_PTX", reason));
  EXPECT_THAT(outcomeOf(productOpcode(8) + " {s0, s1, s2, _}, matrix, matrix, 1, 1, 1, 0, 0;"),
              mentions("INVALID_PTX", "must be a register"));
  EXPECT_THAT(outcomeOf(product(12)), mentions("INVALID_PTX", "does not know"));
  EXPECT_THAT(outcomeOf(kRegisterLimit + " 100;"), mentions("INVALID_PTX", "multiple of 8"));
}

TEST(Warpgroup, NeedsItsOwnTarget) {
  std::string limit = kRegisterLimit + " 232;";
  EXPECT_THAT(outcomeOf(kFence, {}, 128, "sm_90"), mentions("INVALID_PTX", "sm_90a"));
  EXPECT_THAT(outcomeOf(kFence, {.arch = 100}, 128, "sm_100a"), mentions("INVALID_PTX", "sm_90a"));
  EXPECT_THAT(outcomeOf(limit, {}, 128, "sm_90"), mentions("INVALID_PTX", "sm_90a"));
  EXPECT_EQ(outcomeOf(limit, {.arch = 100}, 128, "sm_100a"), "success");
}

TEST(Warpgroup, ReadsSharedMemoryThroughTheAsyncProxyUntilItIsWaitedFor) {
  for (U64 seed : {0, 1, 2}) {
    auto checked = [&](const std::string &body) {
      return outcomeOf(body, {.checking = vgpu::Checking{seed}});
    };
    std::string issue = kFence + product(64) + kCommit;
    std::string issued = kFill + kProxyFence + kBarrier + issue;
    // One warp's wait speaks for its warpgroup.
    EXPECT_EQ(checked(issued + wait() + kFill), "success");
    EXPECT_THAT(checked(issued + kFill), mentions("race", "a wgmma, which lasts until"));
    EXPECT_THAT(checked(issued + wait(1) + kBarrier + kFill), mentions("race", "a wgmma"));
    EXPECT_THAT(checked(kFill + kProxyFence + issue), testing::ContainsRegex("race|unwritten"));
    EXPECT_THAT(checked(kFill + kBarrier + issue), mentions("no fence.proxy.async"));
    EXPECT_THAT(checked(kFill + kBarrier + kProxyFence + issue), mentions("no fence.proxy.async"));
    EXPECT_THAT(checked(issue), mentions("read of unwritten memory"));

    std::string copy = "st.global.u32 [mine], 0; cp.async.ca.shared.global [r8], [mine], 4;";
    std::string landed = "cp.async.wait_all;";
    EXPECT_EQ(checked(kFill + copy + landed + kProxyFence + kBarrier + issue), "success");
    EXPECT_THAT(checked(kFill + copy + kProxyFence + landed + kBarrier + issue),
                mentions("no fence.proxy.async", "cp.async"));
  }
}

TEST(Cluster, EveryBlockIsOneOfItsOwn) {
  std::string ranks = "mov.u32 r1, %cluster_ctarank; mov.u32 r2, %cluster_ctaid.x;"
                      "add.u32 r1, r1, r2; st.global.u32 [mine], r1;";
  EXPECT_THAT(TestGpu().run(kernelWith(ranks), {.grid = {3, 1, 1}}), testing::Each(0));
  EXPECT_THAT(outcomeOf("mapa.shared::cluster.u32 r1, tile, 1;"), mentions("has no block 1"));
}

} // namespace

std::vector<std::string> warpgroupOpcodes() {
  auto opcodeOf = [](const std::string &text) { return text.substr(0, text.find_first_of(" ;")); };
  return {productOpcode(16, "bf16"), productOpcode(16, "f16"), opcodeOf(kFence),
          opcodeOf(kCommit),         opcodeOf(wait()),         kRegisterLimit};
}

} // namespace mpk::test
