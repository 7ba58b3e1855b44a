#include "test/support/Pairwise.h"

#include <gtest/gtest.h>
#include <set>

namespace mpk::test {
namespace {

TEST(Pairwise, MeetsEveryPairInFewCases) {
  const std::vector<size_t> sizes = {50, 2, 3, 2, 2};
  std::vector<std::vector<size_t>> cases = pairwiseIndices(sizes);
  // The two largest factors need 150.
  EXPECT_LE(cases.size(), 160);
  for (size_t second = 0; second < sizes.size(); ++second)
    for (size_t first = 0; first < second; ++first) {
      std::set<std::pair<size_t, size_t>> met;
      for (const std::vector<size_t> &indices : cases)
        met.emplace(indices[first], indices[second]);
      EXPECT_EQ(met.size(), sizes[first] * sizes[second]) << first << " and " << second;
    }
}

} // namespace
} // namespace mpk::test
