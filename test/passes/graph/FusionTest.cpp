#include "passes/graph/Fusion.h"

#include "ir/graph/GraphBuilder.h"
#include "test/evaluator/Evaluator.h"
#include "test/evaluator/RandomGraph.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>
#include <mlir/Support/DebugStringHelper.h>

namespace mpk::test {
namespace {

constexpr uint64_t kSeeds = 300;

std::string printWithLocations(mlir::Operation *op) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  op->print(stream, mlir::OpPrintingFlags().enableDebugInfo());
  return text;
}

class Fusion : public testing::Test {
protected:
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
};

TEST_F(Fusion, KeepsTheValuesOfRandomGraphs) {
  ScratchFolder folder;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    auto module = makeRandomGraph(context, seed);
    graph::ModelOp model = modelOf(*module);
    ASSERT_EQ(graph::findError(model), std::nullopt);
    writeRandomWeights(model, seed, folder / "model.safetensors");
    WeightStore weights = WeightStore::open(folder.path());
    std::vector<int32_t> tokens = makeRandomTokens(model, 5, seed);
    Rows expected = evaluate(model, weights, tokens);
    // Tests of the device rely on values that float16 can hold.
    for (const Row &row : expected)
      ASSERT_THAT(row, testing::Each(testing::DoubleNear(0, 1000)));

    graph::fuse(model);
    ASSERT_EQ(graph::findError(model), std::nullopt);
    ASSERT_TRUE(model.getOps<graph::RotaryOp>().empty());
    ASSERT_LT(relativeError(evaluate(model, weights, tokens), expected), 1e-12);
  }
}

TEST_F(Fusion, IsIdempotentDownToLocations) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    auto module = makeRandomGraph(context, seed);
    graph::ModelOp model = modelOf(*module);
    for (auto [line, op] : llvm::enumerate(model.getOps()))
      op.setLoc(mlir::FileLineColLoc::get(&context, "random", line, 0));
    graph::fuse(model);
    std::string once = printWithLocations(model);
    graph::fuse(model);
    ASSERT_EQ(printWithLocations(model), once) << "seed " << seed;
  }
}

TEST_F(Fusion, RandomGraphsReachEveryFusedAndUnfusedForm) {
  std::string all;
  for (uint64_t seed = 0; seed < 50; ++seed) {
    auto module = makeRandomGraph(context, seed);
    graph::fuse(modelOf(*module));
    all += mlir::debugString(*module->getOperation());
  }
  for (const char *form : {" bias(",       " norm(",     " gate(",           " gate_bias(",
                           " activation ", " residual(", " query_norm(",     " key_norm(",
                           " rotary ",     "low_turns",  "graph.rms_norm",   "graph.activation",
                           "arith.addf",   "arith.mulf", " norm_bias(",      " unit_offset",
                           " cap ",        " window ",   "graph.layer_norm", "graph.experts"})
    EXPECT_NE(all.find(form), std::string::npos) << form;
}

TEST_F(Fusion, HandlesAGraphDeeperThanTheCallStack) {
  constexpr int kDepth = 100'000;
  graph::GraphBuilder builder(context);
  auto module = builder.startModel(8);
  mlir::Value table = builder.weight("table", builder.getF32Type(), {4, 4});
  mlir::Value x = builder.embedding(builder.tokens(), table);
  for (int i = 0; i < kDepth; ++i)
    x = builder.add(x, builder.linear(x, table));
  builder.output(x);
  graph::fuse(modelOf(*module));
  EXPECT_EQ(llvm::range_size(modelOf(*module).getOps()), kDepth + 4U);
}

} // namespace
} // namespace mpk::test
