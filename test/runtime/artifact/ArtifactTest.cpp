#include "runtime/artifact/Artifact.h"
#include "runtime/artifact/Envelope.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>

namespace mpk {
namespace {

using testing::HasSubstr;

Artifact sample() {
  Artifact artifact{"{}", {}, {{{3}, {2}}, "ptx", std::string("\0\xff", 2), {128, 4, 8}}};
  Program &program = artifact.program;
  program.options = CompileOptions{.maxRows = 8, .precise = true}.resolved(64);
  program.buffers = {{"r", BufferKind::Rotary, ElementType::F32, {64, 2}, std::nullopt, {{0.1F}}},
                     {"x", BufferKind::Scratch, ElementType::BF16, {8, 3}, 256, {}}};
  Plan plan{8};
  plan.operators = {
      {"op", "kind", {{"input", 1}}, {{"whole", int64_t(2)}, {"real", 2.0}, {"text", "2"}}}};
  plan.events = {"e"};
  plan.tasks = {{0, {{{1, 2}, {3, 4}}}, 5, {{0, 6}}, {0}}};
  program.plans = {plan, plan};
  program.plans[1].rows = 2;
  program.plans[1].events = {"other"};
  return artifact;
}

std::string refusalOf(const std::string &bytes) {
  return test::refusal([&] { decodeArtifact(bytes, "a.mpk"); });
}

TEST(Artifact, RoundTrips) {
  std::string bytes = encodeArtifact(sample());
  Artifact read = decodeArtifact(bytes, "a.mpk").runnable.value();
  EXPECT_EQ(encodeArtifact(read), bytes);
  EXPECT_EQ(read.program.options, sample().program.options);
  EXPECT_EQ(read.program.mainPlan().operators[0].parameters,
            sample().program.mainPlan().operators[0].parameters);
  EXPECT_EQ(read.program.buffers[0].rotary.frequencies[0], 0.1F);
  EXPECT_EQ(read.program.mainPlan().tasks[0].tile[1].begin, 3);
  EXPECT_EQ(read.program.planFor(2).events[0], "other");
  EXPECT_EQ(read.kernel.kinds, sample().kernel.kinds);
  EXPECT_EQ(read.kernel.cubin, sample().kernel.cubin);
}

TEST(Artifact, AnyChangedOrMissingByteIsNoticed) {
  std::string bytes = encodeArtifact(sample());
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= 1;
    const char *message = i < Envelope::kMagic.size() ? "not an artifact" : "damaged";
    EXPECT_THAT(refusalOf(changed), HasSubstr(message)) << i;
    EXPECT_THAT(refusalOf(bytes.substr(0, i)), HasSubstr(message)) << i;
  }
}

TEST(Artifact, AnotherAbiStillGivesItsGraphAndOptions) {
  Envelope envelope = Envelope::open(encodeArtifact(sample()), "a.mpk");
  --envelope.abi;
  StoredArtifact stored = decodeArtifact(envelope.seal(), "a.mpk");
  EXPECT_FALSE(stored.runnable);
  EXPECT_EQ(stored.graph, "{}");
  EXPECT_EQ(stored.options, sample().program.options);
}

TEST(Artifact, ALaterFormatAndWrongIndicesAreRefused) {
  EXPECT_THAT(refusalOf(Envelope{2, 1, ""}.seal()),
              HasSubstr("has format 2, and this mpkc reads up to 1; use a later mpkc"));
  EXPECT_THAT(refusalOf(Envelope{1, 1, "text"}.seal()), HasSubstr("malformed"));
  Artifact artifact = sample();
  artifact.program.mainPlan().tasks[0].signals = {1};
  EXPECT_THAT(refusalOf(encodeArtifact(artifact)), HasSubstr("index out of range"));
}

} // namespace
} // namespace mpk
