#include "test/compiler/api/ApiRig.h"

#include <gmock/gmock.h>

using testing::ElementsAre;
using testing::HasSubstr;

namespace mpk::test {
namespace {

constexpr std::string_view kGraph = R"({
  "format": "mpk.graph", "version": 2,
  "inputs": [{"name": "ids", "dtype": "i64", "shape": ["n"]},
             {"name": "scale", "dtype": "f32", "shape": [2]}],
  "weights": [{"name": "table", "dtype": "f32", "shape": [3, 2]}],
  "nodes": [{"name": "rows", "op": "Gather", "inputs": ["table", "ids"]},
            {"name": "y", "op": "Mul", "inputs": ["rows", "scale"]}],
  "outputs": ["y"]})";

class Network : public testing::Test {
protected:
  Network() {
    options.source = kGraph.data();
    options.source_size = kGraph.size();
    options.workers = 2;
    options.dimensions = &dimension;
    options.dimension_count = 1;
  }

  mpkc::Model bind() const {
    mpk_tensor weight = tensorOf(table, {3, 2}, "table");
    mpk_model_options binding{};
    binding.weights = &weight;
    binding.weight_count = 1;
    return {virtualGpu(), mpkc::Module::compile(options), binding};
  }

  mpk_dimension dimension = {"n", 2};
  mpk_compile_options options = {};
  std::vector<float> table = {1, 2, 3, 4, 5, 6}, scale = {10, -1}, y = std::vector<float>(4);
  std::vector<int64_t> ids = {2, -3};
  std::vector<mpk_tensor> tensors = {tensorOf(y, {2, 2}, "y"), tensorOf(ids, {}, "ids"),
                                     tensorOf(scale, {}, "scale")};
};

TEST_F(Network, EachRunSeesItsInputsAndBorrowedWeights) {
  mpkc::Model model = bind();
  model.run(tensors);
  model.wait();
  EXPECT_THAT(y, ElementsAre(50, -6, 10, -2));
  ids[0] = 1;
  table[0] = 7;
  model.run(tensors);
  model.wait();
  EXPECT_THAT(y, ElementsAre(30, -4, 70, -2));
}

TEST_F(Network, AConstantIsNoLongerAnInput) {
  options.constants = &tensors.back();
  options.constant_count = 1;
  mpkc::Model model = bind();
  scale[0] = 0;
  EXPECT_THAT(badInput([&] { model.run(tensors); }), HasSubstr("no input or output 'scale'"));
  tensors.pop_back();
  model.run(tensors);
  model.wait();
  EXPECT_THAT(y, ElementsAre(50, -6, 10, -2));
}

TEST_F(Network, AnIndexOutOfRangeFailsOnlyItsOwnRun) {
  mpkc::Model model = bind();
  ids[1] = 3;
  model.run(tensors);
  EXPECT_THAT(badInput([&] { model.wait(); }), HasSubstr("index"));
  ids[1] = 1;
  model.run(tensors);
  model.wait();
  EXPECT_THAT(y, ElementsAre(50, -6, 30, -4));
}

TEST_F(Network, WrongTensorsAreRefusedByName) {
  mpkc::Model model = bind();
  auto refusalWith = [&](size_t place, mpk_tensor tensor) {
    std::vector<mpk_tensor> changed = tensors;
    changed[place] = tensor;
    return badInput([&] { model.run(changed); });
  };
  EXPECT_THAT(refusalWith(0, tensorOf(y, {4}, "y")), HasSubstr("[2, 2]"));
  EXPECT_THAT(refusalWith(1, tensorOf(scale, {}, "ids")), HasSubstr("i64"));
  EXPECT_THAT(refusalWith(2, tensors[1]), HasSubstr("two tensors are named 'ids'"));
  EXPECT_THAT(refusalWith(2, tensorOf(y, {2}, "scale")), HasSubstr("overlap"));
  tensors.pop_back();
  EXPECT_THAT(badInput([&] { model.run(tensors); }), HasSubstr("the input 'scale' is missing"));
}

TEST_F(Network, HasNeitherStepsNorAnEngine) {
  mpkc::Model model = bind();
  Batch batch(16, 1, 2);
  EXPECT_THAT(badInput([&] { model.step(batch.step()); }), HasSubstr("network"));
  EXPECT_THAT(badInput([&] { mpkc::Engine engine(model); }), HasSubstr("network"));
}

TEST_F(Network, NeedsEachDimensionAndNoOther) {
  dimension.name = "m";
  EXPECT_THAT(badInput([&] { bind(); }), HasSubstr("'m'"));
  options.dimension_count = 0;
  EXPECT_THAT(badInput([&] { bind(); }), HasSubstr("nothing fixes n"));
}

} // namespace
} // namespace mpk::test
