#include "test/compiler/kernel/Evaluated.h"
#include "test/support/Pairwise.h"
#include "tools/measure/Benchmark.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace mpk {
namespace {

std::string configOf(int window) {
  return fmt::format(R"({{"model_type": "mistral", "dtype": "bfloat16", "hidden_size": 32,
                          "intermediate_size": 32, "num_attention_heads": 2, "head_dim": 128,
                          "num_key_value_heads": 1, "num_hidden_layers": 1, "vocab_size": 50,
                          "sliding_window": {}}})",
                     window);
}

/// The window, the page size and the tiles in a run. A tile has 16 positions.
using Windows = testing::TestWithParam<std::tuple<int, int, int>>;

TEST_P(Windows, MatchTheEvaluatorAsTheyMoveThroughTheSplits) {
  auto [window, pageSize, runTiles] = GetParam();
  CompileOptions options{.workers = 4, .pageSize = pageSize, .precise = true};
  options.tuning.set("attention_tile_kib", 16);
  options.tuning.set("attention_run_tiles", runTiles);
  test::expectRight(configOf(window), options, 200, 7);
}

INSTANTIATE_TEST_SUITE_P(Some, Windows,
                         testing::Values(std::tuple(33, 16, 1), std::tuple(70, 5, 2)));
INSTANTIATE_TEST_SUITE_P(Full, Windows,
                         testing::ValuesIn(test::pairwise<int, int, int>({1, 16, 17, 64, 100},
                                                                         {1, 32}, {1, 2})));

TEST(Window, ReadsOnlyItsOwnPositions) {
  constexpr int kWindow = 300;
  constexpr int64_t kPositionBytes = int64_t(2) * 128 * 2;
  Artifact artifact =
      test::lowered(JsonValue::parse(configOf(kWindow), "config"), nullptr, {.workers = 4}).build();
  auto bytesAt = [&](int64_t context) {
    Device device(Gpu::makeTimed(artifact.program.options.target));
    Benchmark(device, artifact, nullptr, {.context = context}).step();
    return static_cast<double>(vgpu::takeCounts(device.gpu().handle).dramBytesRead);
  };
  double full = bytesAt(kWindow);
  EXPECT_NEAR(full - bytesAt(100), 200 * kPositionBytes, 4 * kPositionBytes);
  EXPECT_NEAR(bytesAt(5001), full, 4 * kPositionBytes);
}

} // namespace
} // namespace mpk
