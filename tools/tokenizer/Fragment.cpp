#include "tools/tokenizer/Fragment.h"

#include "tools/tokenizer/Unicode.h"

#include <algorithm>

namespace mpk {

Fragment::Fragment(std::string_view input)
    : Fragment(input, input.empty() ? 0 : unicode::firstCharacter(input).length) {}

Fragment Fragment::slice(std::string_view part) const {
  size_t skipped = part.data() - bytes.data();
  return {part, opening > skipped ? std::min(opening - skipped, part.size()) : 0};
}

void Fragment::prepend(std::string_view prefix) {
  if (bytes.empty())
    return;
  bytes.insert(0, prefix);
  if (beginsInput())
    opening += prefix.size();
}

void Fragment::replace(const Pattern &pattern, std::string_view content) {
  std::string result;
  size_t newOpening = 0;
  for (auto [part, isMatch] : pattern.partition(bytes)) {
    size_t begin = part.data() - bytes.data();
    result += isMatch ? content : part;
    // As in `tokenizers`, the content stems from the last character that it replaces.
    if (beginsInput() && begin + part.size() <= opening)
      newOpening = result.size();
    else if (!isMatch && begin < opening)
      newOpening += opening - begin;
  }
  bytes = std::move(result);
  opening = newOpening;
}

void Fragment::respell(const std::function<std::string(std::string_view)> &spelling) {
  std::string alone = spelling(text().substr(0, opening));
  bytes = spelling(bytes);
  // In a normal form, the opening may be composed with later marks, or have them sorted into it.
  for (opening = 0; opening < std::min(alone.size(), bytes.size());) {
    unicode::Character character = unicode::firstCharacter(text().substr(opening));
    bool differs = alone.compare(opening, character.length, bytes, opening, character.length) != 0;
    if (opening != 0 && differs && unicode::isSortedMark(character.code))
      break;
    opening += character.length;
  }
}

} // namespace mpk
