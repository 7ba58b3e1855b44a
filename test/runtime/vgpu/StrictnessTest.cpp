// What hardware may let pass, or report without saying where.

#include "test/runtime/vgpu/TestGpu.h"

#include <fmt/core.h>

namespace mpk::test {
namespace {

using testing::Each;

constexpr U32 kPoison = ~0u;
const std::string kTile = ".shared .align 16 .b8 tile[64];";
const std::string kMma = "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {r0, r1, r2, r3}, {r4, "
                         "r5}, {r6}, {r0, r1, r2, r3};";

std::string failure(const std::string &body, const Geometry &geometry = {}) {
  return failureOf(kernelWith(body), geometry);
}

TEST(Bounds, AFaultNamesTheThreadAndTheLine) {
  std::string ptx = kernelWith(R"(
    .loc 2 41 7, function_name $L__info_string0, inlined_at 1 9 3
    st.global.u32 [mine+4], 0;)") +
                    R"(
    .file 1 "kernel.cu"
    .file 2 "Store.cuh", 0, 0
    .section .debug_str { $L__info_string0: .b8 95,90,0 })";
  EXPECT_THAT(failureOf(ptx, {{3, 1, 1}, {40, 1, 1}}),
              mentions("CUDA_ERROR_ILLEGAL_ADDRESS", "write of 4 bytes",
                       "offset 480 of an allocation of 480", "block (2, 0, 0), thread (39, 0, 0)",
                       "st.global.u32 at PTX line 12", "Store.cuh:41, inlined at kernel.cu:9"));
}

TEST(Bounds, EveryKindOfAccessIsChecked) {
  for (const char *access :
       {"ld.global.u32 r1, [mine+-4];", "ld.global.u8 r1, [out+128];", "ld.u32 r1, [in];",
        "mad.wide.u32 d0, lane, -4, out; ld.global.u32 r1, [d0];",
        "cvt.u64.u32 d0, lane; shl.b64 d0, d0, 32; add.u64 d0, d0, out; ld.global.u32 r1, [d0];",
        "ld.acquire.gpu.global.u32 r1, [mine+4];", "red.global.add.u32 [mine+4], 1;",
        "ld.shared.u32 r1, [tile+64];", "st.shared.u32 [tile+-4], 0;", "ld.shared.u32 r1, [0];",
        "mov.u32 r1, tile; mad.lo.u32 r1, lane, 4, r1; st.shared.u32 [r1], 0;",
        "cvta.shared.u64 d0, tile; ld.global.u32 r1, [d0];",
        ".local .u32 frame[2]; st.local.u32 [frame+8], 0;", "ld.param.u32 r1, [second+8];",
        "cvta.param.u64 d0, first; st.u32 [d0], 0;",
        "cp.async.cg.shared.global [tile], [out+128], 16;",
        "cp.async.cg.shared.global [tile+64], [out], 16;",
        "mad.lo.u32 r1, lane, 16, 1024; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r2}, [r1];"})
    EXPECT_THAT(failure(kTile + access), mentions("illegal address", "CUDA_ERROR_ILLEGAL_ADDRESS"))
        << access;
}

TEST(Bounds, AVectorMayNotOverhangAnAllocation) {
  EXPECT_THAT(failure("ld.global.v4.u32 {r0, r1, r2, r3}, [out];", threads(3)),
              mentions("read of 16 bytes", "offset 0 of an allocation of 12 bytes"));
}

TEST(Bounds, FreedMemoryAndAnotherDevicesAreIllegal) {
  std::string ptx = kernelWith("ld.global.u32 r1, [in];");
  TestGpu other({.name = "Other"});
  CUdeviceptr foreign = other.allocate(4);
  for (bool isFreed : {false, true}) {
    TestGpu gpu;
    CUdeviceptr freed = gpu.allocate(4);
    gpu.check(gpu.driver.memFree(freed));
    gpu.allocate(4);
    gpu.check(gpu.launch(gpu.load(ptx), {}, 0, isFreed ? freed : foreign));
    EXPECT_THAT(gpu.describe(gpu.finish()), mentions("in no live allocation", "ILLEGAL_ADDRESS"));
  }
}

TEST(Bounds, LanesMayAddressAcrossFourGibibytes) {
  TestGpu gpu;
  CUdeviceptr boundary = gpu.allocate(U64(5) << 30) + (U64(4) << 30);
  std::string body = R"(
    mad.wide.u32 d0, lane, 4, in; st.global.u32 [d0], lane; bar.warp.sync -1;
    ld.global.u32 r1, [in+68]; ld.global.u32 r2, [d0]; add.u32 r1, r1, r2; st.global.u32 [mine], r1;)";
  EXPECT_EQ(gpu.run(kernelWith(body), {}, boundary - 64),
            tabulate(32, [](U32 lane) { return lane + 17; }));
}

TEST(Alignment, EveryAccessIsAlignedToItsWholeSize) {
  for (const char *access :
       {"ld.global.u16 r1, [out+1];", "ld.global.v2.u32 {r0, r1}, [mine];",
        "st.shared.v4.u32 [tile+8], {0, 0, 0, 0};", "atom.global.add.u64 d0, [out+4], 1;",
        "cp.async.ca.shared.global [tile], [out+4], 8;",
        "cp.async.cg.shared.global [tile+8], [out], 16;",
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r2}, [tile+8];"})
    EXPECT_THAT(failure(kTile + access), mentions("misaligned", "CUDA_ERROR_MISALIGNED_ADDRESS"))
        << access;
}

TEST(Poison, FreshMemoryOfEveryKindHoldsIt) {
  TestGpu gpu;
  std::string declarations = kTile + ".extern .shared .align 16 .b8 dynamic[];";
  for (std::string address : {"mine", "tile+60", "dynamic+12", "frame"})
    EXPECT_THAT(gpu.run(kernelWith(".local .u32 frame; ld.u32 r1, [" + address +
                                       "]; not.b32 r1, r1; st.u32 [mine], r1;",
                                   declarations),
                        {.grid = {3, 1, 1}, .sharedBytes = 16}),
                Each(~kPoison))
        << address;
}

TEST(AsyncCopies, LandOnlyAtTheWaitThatCoversThem) {
  auto wordAfter = [](const std::string &wait, int word) {
    TestGpu gpu;
    std::string body =
        kTile + R"(
      st.shared.v4.u32 [tile], {0, 0, 0, 0};
      cp.async.ca.shared.global [tile], [in], 4; cp.async.commit_group;
      cp.async.ca.shared.global [tile+4], [in+4], 4; cp.async.commit_group;
      cp.async.ca.shared.global [tile+8], [in+8], 4;)" +
        fmt::format("{}; ld.shared.u32 r1, [tile+{}]; st.global.u32 [mine], r1;", wait, 4 * word);
    return gpu.run(kernelWith(body), threads(1), gpu.upload<U32>({10, 11, 12}))[0];
  };
  EXPECT_EQ(wordAfter("bar.sync 0", 0), kPoison);
  EXPECT_EQ(wordAfter("cp.async.wait_group 1", 0), 10);
  EXPECT_EQ(wordAfter("cp.async.wait_group 1", 1), kPoison);
  EXPECT_EQ(wordAfter("cp.async.wait_group 0", 1), 11);
  EXPECT_EQ(wordAfter("cp.async.wait_group 0", 2), kPoison);
  EXPECT_EQ(wordAfter("cp.async.wait_all", 2), 12);
  EXPECT_EQ(wordAfter("st.global.u32 [in], 99; cp.async.wait_all", 0), 99);
}

TEST(AsyncCopies, AWaitCoversOnlyItsOwnThread) {
  TestGpu gpu;
  std::string body = kTile + R"(
    mov.u32 r1, tile; mad.lo.u32 r1, lane, 4, r1; cp.async.ca.shared.global [r1], [in], 4;
    setp.eq.u32 p0, lane, 1; @p0 cp.async.wait_all; ld.shared.u32 r1, [r1]; st.global.u32 [mine], r1;)";
  EXPECT_THAT(gpu.run(kernelWith(body), threads(3), gpu.upload<U32>({7})),
              testing::ElementsAre(kPoison, 7, kPoison));
}

TEST(Convergence, AlignedInstructionsNeedTheWholeWarp) {
  for (const std::string &aligned :
       {std::string("bar.sync 0;"), kMma,
        std::string("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r2}, [tile];")}) {
    std::string start = kTile + "setp.lt.u32 p0, lane, 8;";
    auto refusal = mentions("divergent .aligned", "CUDA_ERROR_ILLEGAL_INSTRUCTION");
    EXPECT_THAT(failure(start + "@p0 " + aligned), refusal);
    EXPECT_THAT(failure(start + "@p0 bra other;" + aligned + "ret; other:" + aligned), refusal);
  }
  EXPECT_THAT(failure(kMma, threads(31)), mentions("divergent .aligned", "0x7fffffff"));
  EXPECT_THAT(failure("setp.eq.u32 p0, lane, 0; @p0 bra skip;" + kMma + "skip:"),
              mentions("divergent .aligned"));
}

TEST(Convergence, AnAlignedBarrierOfTheWholeBlockIsOneInstruction) {
  auto twoOf = [](const std::string &barrier) {
    return failure("setp.lt.u32 p0, tid, 32; @p0 bra other;" + barrier + "ret; other:" + barrier,
                   threads(64));
  };
  EXPECT_THAT(twoOf("bar.sync 0;"),
              mentions("divergent .aligned barrier", "another warp is at bar.sync"));
  EXPECT_EQ(twoOf("barrier.sync 0;"), "success");
  EXPECT_EQ(twoOf("bar.sync 0, 64;"), "success");
}

TEST(Deadlock, IsReportedWithWhoWaits) {
  EXPECT_THAT(
      failure("shr.u32 r1, tid, 6; barrier.sync r1;", threads(96)),
      mentions("deadlock", "barrier 0 has 2 of 3 warps", "barrier 1 has 1 of 3", "LAUNCH_FAILED"));
  EXPECT_THAT(failure("bar.sync 1, 64;"), mentions("deadlock", "barrier 1 has 1 of 2 warps"));
  EXPECT_THAT(
      failure("setp.lt.u32 p0, lane, 8; @p0 bar.warp.sync -1; vote.sync.any.pred p1, p0, -1;"),
      mentions("deadlock within a warp", "0x000000ff", "0xffffff00"));
}

TEST(Faults, IllegalOperandsAreReported) {
  for (auto [body, message] :
       {std::pair("trap;", "trapped"),
        std::pair("brkpt;", "trapped"),
        {"mov.u32 r1, 16; bar.sync r1;", "barrier 16"},
        {"mov.u32 r1, 40; bar.sync 0, r1;", "multiple of 32"},
        {"bar.arrive 1, 64; bar.sync 1, 32;", "disagree about the thread count"},
        {"bar.warp.sync 0xffff;", "thread (16, 0, 0)"},
        {"list: .branchtargets end; brx.idx lane, list; end:", "target 1 of 1"},
        {".local .u32 frame; atom.add.u32 r1, [frame], 1;", "INVALID_ADDRESS_SPACE"},
        {"mov.u32 r1, 17; cp.async.cg.shared.global [tile], [out], 16, r1;", "source of 17"}})
    EXPECT_THAT(failure(kTile + body), testing::HasSubstr(message));
}

TEST(Loading, RefusesWhatItDoesNotUnderstandEvenIfItWouldNotRun) {
  for (auto [statement, message] :
       {std::pair("frobnicate.u32 r1;", "does not know"),
        {"add.fast.u32 r1, r1, r1;", "does not know"},
        {"add.u32.u32 r1, r1, r1;", "does not know"},
        {"ld.acquire.global.u32 r1, [out];", "does not know"},
        {"cvt.f32.s32 r1, r1;", "does not know"},
        {"cvt.f32.f64 r1, d1;", "needs a rounding"},
        {"mma.sync.aligned.m16n8k8.col.row.f32.f16.f16.f32 r0, r0, r0, r0;", "does not know"},
        {"add.u32 r1, r1;", "expected 3 operands, found 2"},
        {"add.u32 r1, r1, d1;", "64 bits where 32"},
        {"add.u32 r1, r1, r16;", "'r16' is not declared"},
        {"add.f32 r1, r1, 1;", "floating-point value"},
        {"mov.u32 r1, %clusterid.x;", "special register"},
        {"@r1 ret;", "32 bits where 1"},
        {"bra nowhere;", "no label 'nowhere'"},
        {"twice: twice:", "declared twice"},
        {"ld.global.v2.u32 {r1}, [out];", "2 elements"},
        {"ld.global.u32 r1, [r1];", "32 bits where 64"},
        {"ld.global.u32 r1, [first];", "another state space"},
        {"cp.async.cg.shared.global [r1], [out], 8;", "cannot copy 8 bytes"},
        {".shared .b8 big[49153]; ld.shared.u8 r1, [big];", "the limit is 49152"},
        {".param .b32 argument;", "no calls"},
        {"add.u32 r1 r1;", "expected ';', found 'r1'"},
        {"mov.f32 r1, 0f123;", "8 hexadecimal digits"},
        {"/* ", "no end"}})
    EXPECT_THAT(failure(std::string("ret;") + statement),
                mentions("PTX line 10", message, "INVALID_PTX"));
}

TEST(Loading, EveryTruncationOfAKernelIsRefused) {
  std::string ptx = kernelWith("@!p0 ld.global.v2.u32 {r1, r2}, [out+8]; { .reg .b8 q<2>; }");
  TestGpu gpu;
  for (size_t length = ptx.find(".entry"); length <= ptx.rfind('}'); ++length) {
    CUmodule module = nullptr;
    ASSERT_EQ(
        gpu.driver.moduleLoadDataEx(&module, ptx.substr(0, length).c_str(), 0, nullptr, nullptr),
        CUDA_ERROR_INVALID_PTX)
        << length;
  }
}

} // namespace
} // namespace mpk::test
