#include "runtime/vgpu/Fault.h"
#include "runtime/vgpu/api/Module.h"
#include "runtime/vgpu/decode/Decoder.h"

#include <gmock/gmock.h>

namespace mpk::vgpu {
namespace {

using testing::HasSubstr;

/// `{0}` is the number of each copy.
std::string repeated(std::string_view text, int count) {
  std::string all;
  for (int number = 0; number < count; ++number)
    all += fmt::format(fmt::runtime(text), number);
  return all;
}

std::string moduleWith(const std::string &body, const std::string &declarations = "") {
  return ".version 9.0 .target sm_90 .address_size 64 " + declarations +
         ".entry k { .reg .pred p; .reg .b32 r; " + body + " }";
}

std::string refusalOf(const std::string &text) {
  try {
    ptx::Module module = ptx::parse(text);
    decodeKernel(module, module.entries.back(), {}, std::nullopt);
  } catch (const Fault &fault) {
    EXPECT_EQ(fault.code, CUDA_ERROR_INVALID_PTX);
    return fault.what();
  }
  return "accepted";
}

TEST(PtxLimits, BoundTheText) {
  EXPECT_THAT(refusalOf(std::string((64 << 20) + 1, ' ')), HasSubstr("the limit is 67108864"));
  EXPECT_THAT(refusalOf(moduleWith(repeated(".pragma;", 1 << 21))),
              HasSubstr("2097152 statements"));
  EXPECT_THAT(refusalOf(moduleWith(std::string(256, '{'))), HasSubstr("braces nest more than 256"));
}

TEST(PtxLimits, BoundWhatAllKernelsDeclare) {
  EXPECT_THAT(refusalOf(moduleWith("", repeated(".entry k{0} {{ .reg .b32 r<524288>; }}", 2))),
              HasSubstr("1048576 registers"));
  EXPECT_THAT(refusalOf(moduleWith("", repeated(".global .b8 v{0};", (1 << 18) + 1))),
              HasSubstr("262144 global variables"));
  EXPECT_THAT(refusalOf(moduleWith("", repeated(".global .b8 v{0}[536870912];", 3))),
              HasSubstr("1073741824 bytes"));
}

TEST(PtxLimits, BoundTheVariablesThatAreUsed) {
  std::string chain = ".global .u64 v0;";
  for (int link = 1; link < 10000; ++link)
    chain += fmt::format(".global .u64 v{} = v{};", link, link - 1);
  auto load = [&](int used) {
    AddressSpace memory(1 << 30, 0);
    std::string text = moduleWith(fmt::format(".reg .b64 a; mov.u64 a, v{};", used - 1), chain);
    return Module(text.c_str(), {}, memory).functions.size();
  };
  EXPECT_EQ(load(4096), 1U);
  EXPECT_THAT([&] { load(4097); },
              testing::ThrowsMessage<Fault>(HasSubstr("use at most 4096 global variables")));
}

TEST(PtxLimits, BoundTheControlFlow) {
  auto loops = [](int depth) {
    return moduleWith(repeated("l{0}: mov.b32 r, 0;", depth) + repeated("@p bra l{0};", depth));
  };
  EXPECT_EQ(refusalOf(loops(256)), "accepted");
  EXPECT_THAT(refusalOf(loops(257)), HasSubstr("loops nest more than 256"));
  EXPECT_THAT(refusalOf(moduleWith("l: list: .branchtargets l" + repeated(", l", 2048) + ";" +
                                   repeated("brx.idx r, list;", 2048))),
              HasSubstr("4194304 targets"));
}

TEST(PtxLimits, KeepOnlyTheInnermostInlinedCalls) {
  std::string text =
      moduleWith(repeated(".loc 1 1 1, function_name f, inlined_at 1 1 1 ", 99) + "ret;");
  EXPECT_EQ(ptx::parse(text).entries[0].statements[0].inlinedAt.size(), 64U);
}

} // namespace
} // namespace mpk::vgpu
