#ifndef MPK_TEST_SUPPORT_PAIRWISE_H
#define MPK_TEST_SUPPORT_PAIRWISE_H

#include <tuple>
#include <vector>

namespace mpk::test {

/// A few choices of one index for each factor, in which any two factors' indices meet.
std::vector<std::vector<size_t>> pairwiseIndices(const std::vector<size_t> &sizes);

/// The same for the factors' values.
template <typename... Value>
std::vector<std::tuple<Value...>> pairwise(const std::vector<Value> &...factors) {
  std::vector<std::tuple<Value...>> cases;
  for (const std::vector<size_t> &indices : pairwiseIndices({factors.size()...})) {
    auto index = indices.begin();
    cases.push_back({factors[*index++]...});
  }
  return cases;
}

} // namespace mpk::test

#endif
