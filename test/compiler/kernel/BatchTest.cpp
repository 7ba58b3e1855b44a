// Steps with a row for each of several sequences.

#include "support/Arithmetic.h"
#include "test/compiler/kernel/Rig.h"
#include "test/support/TestSupport.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <numeric>

namespace mpk {
namespace {

using test::Loads;

struct Case {
  const char *checkpoint;
  const char *target;
  Loads loads;
  /// Those of one KV head.
  int64_t splits;
  /// The smallest tile makes a context long after few steps.
  bool hasShortRuns;
  int64_t sequences;
  int64_t positions;
};

int64_t attentionParameter(const Program &program, const std::string &name) {
  return std::ranges::find(program.mainPlan().operators, "attention", &Operator::kind)
      ->integer(name);
}

CompileOptions optionsOf(const Case &given) {
  CompileOptions options =
      with(given.loads, {.target = findTarget(given.target), .workers = 2 * given.splits});
  options.tuning.set("attention_splits", given.splits);
  if (given.hasShortRuns)
    options.tuning.set("attention_tile_kib", 16);
  return options;
}

using Batch = testing::TestWithParam<Case>;

TEST_P(Batch, GivesEachRowTheBitsOfItsSequenceAlone) {
  const Case &given = GetParam();
  test::Rig rig(test::sourcePath("test/data/checkpoints") / given.checkpoint, optionsOf(given));
  const Program &program = rig.artifact.program;
  ASSERT_EQ(attentionParameter(program, "splits"), given.splits);
  size_t width = program.logitsWidth();

  std::mt19937 random(given.positions);
  std::vector<std::vector<int32_t>> tokens(given.sequences, std::vector<int32_t>(given.positions));
  std::vector<std::vector<float>> alone;
  for (std::vector<int32_t> &sequence : tokens) {
    std::ranges::generate(sequence, [&] { return random() % width; });
    alone.push_back(rig.group({.positions = given.positions}).score(sequence, 0, 64));
  }

  std::vector<uint32_t> pages(given.sequences *
                              divideUp(given.positions, program.options.pageSize));
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, random);
  Instance instance =
      rig.instance({.positions = given.positions, .sequences = given.sequences, .pages = pages});
  for (int64_t position = 0; position < given.positions; ++position) {
    // The sequences end one by one, so that the last steps have each smaller count of rows.
    std::vector<int32_t> batch(std::min(given.sequences, given.positions - position));
    for (size_t row = 0; row < batch.size(); ++row)
      batch[row] = tokens[row][position];
    instance.writeBatchStep(batch, position);
    instance.launch();
    Group(instance).finish();
    std::vector<float> logits = instance.readLogits(std::ssize(batch));
    for (size_t row = 0; row < batch.size(); ++row)
      ASSERT_TRUE(std::ranges::equal(std::span(logits).subspan(row * width, width),
                                     std::span(alone[row]).subspan(position * width, width)))
          << "sequence " << row << ", position " << position;
  }
}

const Case kSome[] = {
    // More sequences than splits, from one run to more runs than splits.
    {"qwen3-long", "h100", Loads::Ring, 2, true, 3, 70},
    // Rows that choose different experts, and a window.
    {"mixtral-5-v4", "a100", Loads::Direct, 1, true, 10, 20},
};

const Case kOthers[] = {
    {"qwen3-long", "a100", Loads::Direct, 4, true, 10, 145},
    {"qwen3-long", "h100", Loads::Direct, 2, false, 3, 265},
    // Stolen splits that a window has moved through.
    {"qwen2-long-window", "h100", Loads::Ring, 2, true, 3, 290},
    // Fewer sequences than splits, and no merge at all.
    {"qwen3-long", "a100", Loads::Ring, 8, true, 3, 40},
    {"llama", "h100", Loads::Ring, 1, false, 9, 20},
    // As many sequences as a step has rows.
    {"llama", "h100", Loads::Ring, 4, false, 64, 66},
};

INSTANTIATE_TEST_SUITE_P(Some, Batch, testing::ValuesIn(kSome));
INSTANTIATE_TEST_SUITE_P(Full, Batch, testing::ValuesIn(kOthers));

} // namespace
} // namespace mpk
