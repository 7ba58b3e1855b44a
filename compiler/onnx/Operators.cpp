#include "compiler/onnx/Operators.h"

#include <algorithm>

namespace mpk::onnx {
namespace {

// clang-format off
/// Besides the pointwise ones, those that compute with an extent only through the builder's
/// Lengths, or after `expectFixed`.
constexpr std::string_view kTakeLengths[] = {
    "Attention", "RotaryEmbedding", "MultiHeadAttention", "GroupQueryAttention", "Shape", "Size",
    "EyeLike", "Gather", "GatherElements", "GatherND", "Scatter", "ScatterElements", "ScatterND",
    "OneHot", "LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization",
    "SkipLayerNormalization", "SkipSimplifiedLayerNormalization", "InstanceNormalization",
    "GroupNormalization", "BatchNormalization", "LpNormalization", "LRN", "MatMul", "Gemm",
    "Einsum", "MatMulNBits", "Conv", "ReduceSum", "ReduceProd", "ReduceMin", "ReduceMax",
    "ReduceMean", "ReduceLogSumExp", "ReduceSumSquare", "ReduceL1", "ReduceL2", "ReduceLogSum",
    "GlobalAveragePool", "GlobalMaxPool", "ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax",
    "CumSum", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand",
    "Tile", "Slice", "Concat", "Split", "Pad", "Trilu"};
// clang-format on

} // namespace

void Operator::apply(Call &call) const {
  if (!takesLengths)
    call.expectFixedInputs();
  expand(call);
}

const Operator *findOperator(const std::string &domain, const std::string &name) {
  static const std::map<std::string, Operator> all = [] {
    std::map<std::string, Operator> byName;
    for (auto *table : {attentionOperators, constantOperators, indexingOperators, normOperators,
                        pointwiseOperators, productOperators, reductionOperators,
                        resamplingOperators, viewOperators, windowOperators})
      for (Operator &each : table()) {
        std::string_view name = each.name;
        name.remove_prefix(name.starts_with(kMicrosoft) ? kMicrosoft.size() : 0);
        each.takesLengths =
            table == pointwiseOperators || std::ranges::count(kTakeLengths, name) != 0;
        byName.emplace(each.name, each);
      }
    return byName;
  }();
  auto found = all.find(domain.empty() ? name : domain + "." + name);
  return found == all.end() ? nullptr : &found->second;
}

} // namespace mpk::onnx
