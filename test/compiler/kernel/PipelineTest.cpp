// The linear task's pipelined body, against the float64 evaluator and the bits of single rows.

#include "test/compiler/kernel/Evaluated.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace mpk {
namespace {

using quant::Code;

struct Case {
  const char *target;
  std::optional<Code> code;
  int64_t fewestSlices;
  int hidden;
  int intermediate;
  int64_t rows;
};

using Pipeline = testing::TestWithParam<Case>;

TEST_P(Pipeline, GivesTheBitsOfOneRowAtATime) {
  const Case &given = GetParam();
  std::string config = fmt::format(
      R"({{"model_type": "qwen2", "dtype": "bfloat16", "hidden_size": {}, "intermediate_size": {},
           "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16,
           "num_hidden_layers": 1, "vocab_size": 77, "tie_word_embeddings": true}})",
      given.hidden, given.intermediate);
  CompileOptions options{.target = findTarget(given.target), .workers = 2, .quantize = given.code};
  options = with(test::Loads::Ring, options);
  options.tuning.set("fewest_slices", given.fewestSlices);

  Program program = test::lowered(JsonValue::parse(config, "config"), nullptr, options).program();
  for (const Operator &op : program.mainPlan().operators)
    if (op.kind == "linear")
      ASSERT_TRUE(op.parameters.contains("pipelined")) << op.name;
  test::expectRight(config, options, given.rows, 1);
}

// Tasks of several passes and part of a tile, rows that end within a slot, and warps without rows.
INSTANTIATE_TEST_SUITE_P(Some, Pipeline,
                         testing::Values(Case{"h100", std::nullopt, 4, 608, 96, 43},
                                         Case{"h100", Code::Int4, 4, 160, 2208, 11}));
INSTANTIATE_TEST_SUITE_P(Full, Pipeline,
                         testing::Values(Case{"h100", std::nullopt, 4, 1056, 288, 64},
                                         Case{"a100", std::nullopt, 8, 96, 1120, 25},
                                         Case{"h100", Code::Int8, 4, 1120, 160, 64},
                                         Case{"b200", Code::Fp8, 16, 2080, 96, 33}));

} // namespace
} // namespace mpk
