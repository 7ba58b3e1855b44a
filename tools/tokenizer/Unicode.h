#ifndef MPK_TOOLS_TOKENIZER_UNICODE_H
#define MPK_TOOLS_TOKENIZER_UNICODE_H

#include <string>
#include <string_view>

namespace mpk::unicode {

/// The start of some bytes, read as UTF-8. An invalid or unfinished character spans the bytes that
/// one U+FFFD replaces: the Unicode standard's "maximal subpart".
struct Character {
  enum class State { Whole, Unfinished, Invalid };

  State state;
  size_t length;
  char32_t code;
};

/// `bytes` is not empty.
Character firstCharacter(std::string_view bytes);
/// `text` is valid UTF-8 and not empty.
Character lastCharacter(std::string_view text);
/// The length of the longest start of `bytes` that is valid UTF-8.
size_t validLength(std::string_view bytes);

std::string toUtf8(char32_t code);

bool isWhiteSpace(char32_t code);
/// Where the white space before the offset `at` begins, but not before `limit`.
size_t skipSpaceLeft(std::string_view text, size_t at, size_t limit);
/// Where the white space from the offset `at` ends.
size_t skipSpaceRight(std::string_view text, size_t at);
/// `\w` as Unicode Technical Standard 18 defines it.
bool isWordCharacter(char32_t code);
/// A mark that the normal forms sort among its neighbours.
bool isSortedMark(char32_t code);

/// Maps each character by itself, so a final sigma gets no form of its own. `text` is valid UTF-8.
std::string lowercase(std::string_view text);

struct NormalForm {
  bool compatible;
  bool composed;
};

/// `text` is valid UTF-8.
std::string normalize(std::string_view text, NormalForm form);

} // namespace mpk::unicode

#endif
