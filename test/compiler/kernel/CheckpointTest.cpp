// Whole checkpoints on the virtual GPU, against transformers.

#include "test/compiler/kernel/Rig.h"
#include "test/support/Pairwise.h"
#include "test/support/TestSupport.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <set>

namespace mpk {
namespace {

constexpr std::string_view kExternal = "external_";
constexpr std::string_view kQuantised = "quantized_";

/// Every folder of test data, and the external cases whether or not they are there.
std::vector<std::string> checkpoints() {
  std::vector<std::string> names;
  for (const auto &entry :
       std::filesystem::directory_iterator(test::sourcePath("test/data/checkpoints")))
    if (entry.is_directory())
      names.push_back(entry.path().filename());
  for (const auto &entry :
       std::filesystem::directory_iterator(test::sourcePath("test/data/quantized")))
    names.push_back(std::string(kQuantised) + entry.path().filename().string());
  std::ranges::sort(names);
  for (const char *name : {"gemma2", "gemma3", "gpt-neox", "gpt2", "llama", "llama-linear-rope",
                           "llama-tied-mha", "llama3-rope", "mistral-window", "mixtral", "phi3",
                           "qwen2", "qwen2-yarn", "qwen3", "qwen3-moe", "qwen3-sharded"})
    names.push_back(std::string(kExternal) + name);
  return names;
}

struct Case {
  std::string checkpoint;
  std::string target;
  int64_t workers;
  bool precise;
  test::Loads loads;
};

/// The external cases count as one, and so do the checkpoints of one way of quantising.
std::string familyOf(const std::string &checkpoint) {
  if (checkpoint.starts_with(kExternal))
    return std::string(kExternal);
  size_t dash = checkpoint.find('-');
  return dash == std::string::npos ? checkpoint : checkpoint.substr(0, dash + 1);
}

/// Of cases in which any two settings meet, one for each family, or the others. Every SM
/// takes long in checked mode, so only one checkpoint has them in the first set.
std::vector<Case> cases(bool others) {
  constexpr int64_t kEverySm = 0;
  std::vector<Case> list;
  std::set<std::string> seen;
  for (const auto &[checkpoint, target, workers, precise, loads] : test::pairwise(
           checkpoints(), std::vector{"h100", "a100"}, std::vector<int64_t>{1, 7, kEverySm},
           std::vector{false, true}, std::vector{test::Loads::Direct, test::Loads::Ring}))
    if (others != ((workers == kEverySm) == (checkpoint == "llama") &&
                   seen.insert(familyOf(checkpoint)).second))
      list.push_back({checkpoint, target,
                      workers == kEverySm ? findTarget(target).smCount : workers, precise, loads});
  return list;
}

std::string nameOf(const testing::TestParamInfo<Case> &info) {
  const Case &given = info.param;
  std::string name =
      fmt::format("{}_{}_{}_{}_{}", given.checkpoint, given.target, given.workers,
                  given.precise ? "precise" : "default", testing::PrintToString(given.loads));
  std::ranges::replace(name, '-', '_');
  return name;
}

using Checkpoint = testing::TestWithParam<Case>;

TEST_P(Checkpoint, KeepsItsAccuracyPromise) {
  const Case &given = GetParam();
  std::optional folder = test::sourcePath("test/data/checkpoints/" + given.checkpoint);
  if (given.checkpoint.starts_with(kExternal))
    folder = test::externalCase("checkpoints/" + given.checkpoint.substr(kExternal.size()));
  if (given.checkpoint.starts_with(kQuantised))
    folder = test::sourcePath("test/data/quantized/" + given.checkpoint.substr(kQuantised.size()));
  if (!folder)
    GTEST_SKIP() << "the external cases are absent";
  test::Rig rig(*folder, with(given.loads, {.target = findTarget(given.target),
                                            .workers = given.workers,
                                            .precise = given.precise}));
  cli::SelfTestResult result = cli::selfTest(rig.device, rig.artifact, *folder);
  EXPECT_EQ(result.problem, "") << "error " << result.error << ", allowed " << result.bound;
  RecordProperty("error", fmt::format("{:.2e}", result.error));
}

INSTANTIATE_TEST_SUITE_P(Some, Checkpoint, testing::ValuesIn(cases(false)), nameOf);
INSTANTIATE_TEST_SUITE_P(Full, Checkpoint, testing::ValuesIn(cases(true)), nameOf);

} // namespace
} // namespace mpk
