#include "runtime/program/Target.h"
#include "runtime/program/TargetTiming.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

namespace mpk {
namespace {

using testing::HasSubstr;

Target parse(const std::string &text) { return readTarget(JsonValue::parse(text, "gpu.json")); }

TEST(Target, EveryBuiltInOneSurvivesItsFile) {
  for (const Target &target : builtInTargets())
    EXPECT_EQ(parse(toJson(target).dump()), target);
}

TEST(Target, BuiltInFiguresMatchTheirSources) {
  auto file = test::externalCase("../gpus.json");
  if (!file)
    GTEST_SKIP() << "the external cases are absent";
  for (const auto &[name, description] : JsonValue::load(*file).members()) {
    Target sourced = readTarget(description);
    sourced.name = name;
    // The probes have since read an H200 faster.
    if (name == "h200")
      sourced.gigabytesPerSecond = 4590;
    EXPECT_EQ(findTarget(name), sourced) << name;
  }
}

TEST(Target, TimingComesFromItsFileOrFromAnH100InCycles) {
  std::string required =
      R"({"arch": "sm_86", "sm_count": 82, "max_dynamic_smem_per_block_bytes": 101376)";
  Target bare = parse(required + "}");
  Target slow = parse(required + R"(, "boost_clock_mhz": 990, "dram_latency_cycles": 500})");
  vgpu::Timing h100 = timingOf(findTarget("h100"));
  EXPECT_EQ(timingOf(bare), h100);
  EXPECT_EQ(timingOf(slow).dramCycles, 500);
  EXPECT_EQ(timingOf(slow).l2Cycles, h100.l2Cycles);
  EXPECT_EQ(timingOf(slow).graphGapNanoseconds, 2 * h100.graphGapNanoseconds);
  EXPECT_EQ(toJson(slow), toJson(bare));
  EXPECT_EQ(timingOf(findTarget("l4")).dramGigabytesPerSecond, 255);
  EXPECT_THAT(test::refusal([&] { parse(required + R"(, "l2_bytes": 0})"); }),
              HasSubstr("l2_bytes: expected 65536 to"));
}

TEST(Target, MistakesAreNamed) {
  auto refusal = [](const std::string &arch, const std::string &rest) {
    return test::refusal([&] {
      parse(R"({"max_dynamic_smem_per_block_bytes": 101376, "arch": ")" + arch + "\"" + rest + "}");
    });
  };
  EXPECT_THAT(refusal("sm_86", ""), HasSubstr("sm_count"));
  EXPECT_THAT(refusal("sm_90a", R"(, "sm_count": 1)"), HasSubstr("gpu.json: arch: expected"));
  EXPECT_THAT(refusal("sm_75", R"(, "sm_count": 1)"), HasSubstr("sm_80 or later"));
  EXPECT_THAT(refusal("sm_86", R"(, "sm_count": 0)"), HasSubstr("0 SMs"));
  EXPECT_THAT(refusal("sm_86", R"(, "sm_count": 1, "version": 2)"), HasSubstr("up to version 1"));
  EXPECT_THAT(test::refusal([] { findTarget("v100"); }), HasSubstr("h100, h200"));
}

} // namespace
} // namespace mpk
