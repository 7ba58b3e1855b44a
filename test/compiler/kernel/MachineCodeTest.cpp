// RealShapeTest applies this check to bf16, quantised, expert and sharded kernels of real sizes.

#include "test/compiler/kernel/MachineCode.h"
#include "compiler/codegen/Nvrtc.h"
#include "test/compiler/kernel/Rig.h"

#include <gmock/gmock.h>

namespace mpk::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

size_t countIn(const std::vector<std::string> &lines) {
  std::string listing;
  for (const std::string &line : lines)
    listing += line.ends_with(':') ? line + "\n" : "  /*0000*/ " + line + " ;\n";
  return findUnsetUniformReads(listing).size();
}

TEST(UniformReads, NeedAWriteOnEveryPath) {
  std::string set = "ULDC.64 UR4, c[0x0][0x208]";
  std::string use = "LDG.E R0, desc[UR4][R2.64]";
  EXPECT_EQ(countIn({set, use}), 0U);
  EXPECT_EQ(countIn({use, set}), 1U);
  EXPECT_EQ(countIn({"ULDC UR4, c[0x0][0x208]", use}), 1U);
  EXPECT_EQ(countIn({set, "HGMMA R24, R88, gdesc[UR2], R24"}), 0U);
  EXPECT_EQ(countIn({set, "HGMMA R24, gdesc[UR2], R24"}), 1U);
  EXPECT_EQ(countIn({set, "HGMMA R24, gdesc[UR4], R24"}), 1U);
  EXPECT_EQ(countIn({"UIADD3 UR4, UR4, 0x1, URZ"}), 1U);
  EXPECT_EQ(countIn({"UISETP.NE.AND UP0, UPT, UR4, URZ, UPT", "MOV R0, UR4"}), 2U);
  EXPECT_EQ(countIn({"@P0 BRA `(.L_x_0)", set, ".L_x_0:", use}), 1U);
  EXPECT_EQ(countIn({"BRA.U UP0, `(.L_x_0)", use, ".L_x_0:", "EXIT"}), 1U);
  EXPECT_EQ(countIn({".L_x_0:", use, set, "@P0 BRA `(.L_x_0)"}), 1U);
  EXPECT_EQ(countIn({"BRA `(.L_x_1)", ".L_x_0:", use, "EXIT", ".L_x_1:", set, "BRA `(.L_x_0)"}),
            0U);
  EXPECT_EQ(countIn({R"(BRX R4 -0x10 (*"BRANCH_TARGETS .L_x_0,.L_x_1"*))", ".L_x_0:", set,
                     ".L_x_1:", use}),
            1U);
}

/// Later calls of copyAsync take an L2 policy. An H200 refused what ptxas 13.0 made of that.
constexpr const char *kCopyWithPolicy = R"(
#include "runtime/device/Worker.cuh"
namespace mpk::device::ptx {
MPK_DEVICE void copyWithPolicy(void *destination, U64 source, U32 bytes = 16) {
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;"
               :: "r"(sharedAddress(destination)), "l"(source), "r"(bytes), "l"(evictFirstPolicy())
               : "memory");
}
}
#define copyAsync copyWithPolicy
)";

std::vector<std::string> faultsOf(const std::string &source) {
  return findUnsetUniformReads(disassemble(compileCuda(source, "90a").cubin));
}

auto areCopies() { return AllOf(Not(IsEmpty()), Each(HasSubstr("LDGSTS"))); }

TEST(MachineCode, ShowsTheFaultThatACardFound) {
  std::string kernel = R"(
    #include "runtime/device/Ptx.cuh"
    using namespace mpk::device;
    extern "C" __global__ void stage(U64 source, U32 count) {
      extern __shared__ char staged[];
      for (U32 i = ptx::threadIndex(); i < count; i += kThreads)
        ptx::copyAsync(staged + 16 * i, source + 16 * i, i < count / 2 ? 16 : 0);
    })";
  EXPECT_THAT(faultsOf(kernel), IsEmpty());
  EXPECT_THAT(faultsOf(kCopyWithPolicy + kernel), areCopies());
}

TEST(MachineCode, OfANetworkIsSound) {
  JsonValue network = JsonValue::parse(R"({
    "format": "mpk.graph", "version": 2,
    "inputs": [{"name": "x", "dtype": "f32", "shape": [2048, 2048]}],
    "nodes": [
      {"name": "square", "op": "MatMul", "inputs": ["x", "x"]},
      {"name": "y", "op": "Softmax", "inputs": ["square"]}],
    "outputs": ["y"]})",
                                       "graph");
  Kernel kernel = lowered(network, nullptr, {}).build().kernel;
  expectSoundMachineCode(kernel);
  EXPECT_EQ(kernel.resources.spillBytes, 0);
}

/// It needs fewer registers than it must have to lend.
TEST(MachineCode, OfATinyDecoderIsSound) {
  JsonValue decoder = JsonValue::parse(R"({
    "format": "mpk.graph", "version": 1, "context_length": 16,
    "weights": [{"name": "table", "dtype": "bf16", "shape": [512, 512]}],
    "nodes": [
      {"name": "ids", "op": "tokens"},
      {"name": "x", "op": "embedding", "tokens": "ids", "table": "table"},
      {"name": "y", "op": "linear", "input": "x", "weight": "table"}],
    "outputs": {"logits": "y"}})",
                                       "graph");
  Kernel kernel = lowered(decoder, nullptr, {.maxRows = 8}).build().kernel;
  ASSERT_THAT(kernel.ptx, HasSubstr("setmaxnreg"));
  expectSoundMachineCode(kernel);
}

} // namespace
} // namespace mpk::test
