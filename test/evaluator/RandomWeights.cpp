#include "support/Files.h"
#include "support/Json.h"
#include "test/evaluator/RandomGraph.h"

#include <cmath>
#include <fmt/format.h>
#include <llvm/ADT/StringSet.h>
#include <mlir/Support/DebugStringHelper.h>
#include <random>

using namespace mlir;
using namespace mpk::graph;

namespace mpk::test {
namespace {

/// The range of a weight's elements, by how it is used.
std::pair<double, double> rangeOf(WeightOp weight) {
  if (weight.getType().getRank() == 2) {
    bool isTable = llvm::all_of(weight->getUsers(), llvm::IsaPred<EmbeddingOp>);
    double bound = std::sqrt(3.0 / (isTable ? 1 : widthOf(weight)));
    return {-bound, bound};
  }
  bool isBias = llvm::any_of(weight->getUsers(), [&](Operation *user) {
    auto linear = dyn_cast<LinearOp>(user);
    auto norm = dyn_cast<LayerNormOp>(user);
    return (linear && linear.getNorm() != weight.getResult()) ||
           (norm && norm.getBias() == weight.getResult());
  });
  return isBias ? std::pair(-0.5, 0.5) : std::pair(0.5, 1.5);
}

void appendLittleEndian(std::string &bytes, uint64_t bits, unsigned width) {
  for (unsigned shift = 0; shift < width; shift += 8)
    bytes += static_cast<char>(bits >> shift);
}

void appendElements(std::string &bytes, WeightOp weight, std::mt19937_64 &random) {
  auto type = cast<FloatType>(weight.getType().getElementType());
  auto [least, most] = rangeOf(weight);
  for (int64_t left = weight.getType().getNumElements(); left > 0; --left) {
    APFloat element(std::lerp(least, most, std::ldexp(random(), -64)));
    bool inexact = false;
    element.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven, &inexact);
    appendLittleEndian(bytes, element.bitcastToAPInt().getZExtValue(), type.getWidth());
  }
}

} // namespace

void writeRandomWeights(ModelOp model, uint64_t seed, const std::filesystem::path &file) {
  std::mt19937_64 random(seed);
  llvm::StringSet<> written;
  std::vector<std::string> entries;
  std::string data;
  for (WeightOp weight : model.getOps<WeightOp>()) {
    if (!written.insert(weight.getName()).second)
      continue;
    size_t start = data.size();
    appendElements(data, weight, random);
    entries.push_back(
        fmt::format(R"({}: {{"dtype": "{}", "shape": [{}], "data_offsets": [{}, {}]}})",
                    quoteJson(weight.getName()),
                    StringRef(debugString(weight.getType().getElementType())).upper(),
                    fmt::join(weight.getType().getShape(), ", "), start, data.size()));
  }
  std::string header = fmt::format("{{{}}}", fmt::join(entries, ", "));
  std::string length;
  appendLittleEndian(length, header.size(), 64);
  writeFile(file, length + header + data);
}

} // namespace mpk::test
