#include "support/Spelling.h"

#include <algorithm>
#include <cctype>
#include <fmt/core.h>
#include <numeric>

namespace mpk {
namespace {

constexpr size_t kLongestWord = 64;
constexpr size_t kShortestPart = 3;

std::string lettersOf(std::string_view word) {
  std::string letters;
  for (unsigned char letter : word)
    if (std::isalnum(letter))
      letters += static_cast<char>(std::tolower(letter));
  return letters;
}

/// Insertions, deletions, replacements and swaps of neighbours.
size_t editsBetween(std::string_view one, std::string_view other) {
  std::vector<std::vector<size_t>> edits(one.size() + 1, std::vector<size_t>(other.size() + 1));
  std::iota(edits[0].begin(), edits[0].end(), 0);
  for (size_t i = 1; i <= one.size(); ++i) {
    edits[i][0] = i;
    for (size_t j = 1; j <= other.size(); ++j) {
      edits[i][j] = std::min({edits[i - 1][j] + 1, edits[i][j - 1] + 1,
                              edits[i - 1][j - 1] + (one[i - 1] != other[j - 1])});
      if (i > 1 && j > 1 && one[i - 1] == other[j - 2] && one[i - 2] == other[j - 1])
        edits[i][j] = std::min(edits[i][j], edits[i - 2][j - 2] + 1);
    }
  }
  return edits.back().back();
}

bool isPartOf(std::string_view part, std::string_view whole) {
  return part.size() >= kShortestPart && whole.find(part) != std::string_view::npos;
}

} // namespace

std::string suggestion(std::string_view typed, const std::vector<std::string_view> &known) {
  if (typed.size() > kLongestWord)
    return "";
  std::string letters = lettersOf(typed);
  std::string_view best;
  size_t least = SIZE_MAX;
  for (std::string_view word : known) {
    std::string wanted = lettersOf(word);
    size_t edits = editsBetween(letters, wanted);
    bool isShortened = isPartOf(letters, wanted);
    bool isNear = 3 * edits <= std::max(letters.size(), wanted.size()) || isShortened ||
                  isPartOf(wanted, letters);
    // Of two that are as near, a word was likelier cut short than mistyped.
    size_t distance = 2 * edits + (isShortened ? 0 : 1);
    if (isNear && distance < least && word != typed) {
      best = word;
      least = distance;
    }
  }
  return best.empty() ? "" : fmt::format(" (did you mean '{}'?)", best);
}

} // namespace mpk
