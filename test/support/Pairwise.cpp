#include "test/support/Pairwise.h"

#include <algorithm>
#include <array>
#include <random>
#include <set>

namespace mpk::test {
namespace {

using Choice = std::vector<size_t>;
/// A factor and its index, twice.
using Pair = std::array<size_t, 4>;

std::vector<Choice> everyChoice(const std::vector<size_t> &sizes) {
  std::vector<Choice> choices(1);
  for (size_t size : sizes)
    for (const Choice &start : std::exchange(choices, {}))
      for (size_t index = 0; index < size; ++index)
        choices.emplace_back(start).push_back(index);
  return choices;
}

std::vector<Pair> pairsOf(const Choice &choice) {
  std::vector<Pair> pairs;
  for (size_t second = 0; second < choice.size(); ++second)
    for (size_t first = 0; first < second; ++first)
      pairs.push_back({first, choice[first], second, choice[second]});
  return pairs;
}

} // namespace

std::vector<Choice> pairwiseIndices(const std::vector<size_t> &sizes) {
  std::vector<Choice> candidates = everyChoice(sizes);
  // Otherwise every tie would go to the first values. The seed keeps the cases the same.
  // NOLINTNEXTLINE(bugprone-random-generator-seed)
  std::ranges::shuffle(candidates, std::mt19937(1));
  std::vector<Choice> chosen;
  std::set<Pair> met;
  for (size_t least = sizes.size() * (sizes.size() - 1) / 2; least > 0; --least)
    for (const Choice &candidate : candidates) {
      std::vector<Pair> fresh = pairsOf(candidate);
      std::erase_if(fresh, [&](const Pair &pair) { return met.contains(pair); });
      if (fresh.size() < least)
        continue;
      met.insert(fresh.begin(), fresh.end());
      chosen.push_back(candidate);
    }
  return chosen;
}

} // namespace mpk::test
