// The runtime from an artifact to logits. tools/fuzz compiles the artifact with the ordinary build.

#include "runtime/host/Generate.h"
#include "support/Files.h"
#include "test/support/TestSupport.h"
#include "tools/mpkc/SelfTest.h"

#include <gtest/gtest.h>

namespace mpk {
namespace {

void expectLogitsOfTransformers(std::optional<vgpu::Checking> checking) {
  constexpr int64_t kTokens = 2;
  const char *path = std::getenv("MPK_TEST_ARTIFACT");
  ASSERT_TRUE(path) << "tools/fuzz runs this test";
  Artifact artifact = decodeArtifact(readFile(path), path).runnable.value();
  std::filesystem::path folder = test::sourcePath("test/data/checkpoints/llama");
  WeightStore weights = WeightStore::open(folder);
  Request request{.prompt = cli::idsOf(JsonValue::load(folder / "expected.json").at("prompt")),
                  .maxTokens = kTokens};
  Device device(Gpu::makeVirtual(artifact.program.options.target, checking));
  Group group(device, artifact, &weights, {.positions = request.positions()});
  std::vector<float> expected = readNpy(folder / "logits.npy").values;
  expected.resize(kTokens * artifact.program.logitsWidth());
  EXPECT_LT(cli::relativeError(generate(group, request).logits.values, expected), 1e-4);
}

TEST(SanitizedRun, InPlainMode) { expectLogitsOfTransformers(std::nullopt); }
TEST(SanitizedRun, InCheckedMode) { expectLogitsOfTransformers(vgpu::Checking()); }

} // namespace
} // namespace mpk
