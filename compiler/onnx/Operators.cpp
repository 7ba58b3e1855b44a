#include "compiler/onnx/Operators.h"

namespace mpk::onnx {

const Operator *findOperator(const std::string &domain, const std::string &name) {
  static const std::map<std::string, Operator> all = [] {
    std::map<std::string, Operator> byName;
    for (auto *table : {attentionOperators, constantOperators, indexingOperators, normOperators,
                        pointwiseOperators, productOperators, reductionOperators,
                        resamplingOperators, viewOperators, windowOperators})
      for (const Operator &each : table())
        byName.emplace(each.name, each);
    return byName;
  }();
  auto found = all.find(domain.empty() ? name : domain + "." + name);
  return found == all.end() ? nullptr : &found->second;
}

} // namespace mpk::onnx
