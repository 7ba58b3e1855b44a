#include "tools/tokenizer/Unicode.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <utf8proc.h>
#include <vector>

namespace mpk::unicode {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

bool within(char32_t code, char32_t first, char32_t last) { return first <= code && code <= last; }

bool isContinuation(uint8_t byte) { return within(byte, 0x80, 0xBF); }

/// Rules out overlong forms, surrogates and codes above U+10FFFF.
bool mayFollowLead(uint8_t lead, uint8_t second) {
  char32_t least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  char32_t most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  return within(second, least, most);
}

int combiningClass(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

Codes decompose(std::string_view text, bool compatible) {
  auto options = utf8proc_option_t(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  Codes codes;
  while (!text.empty()) {
    Character character = firstCharacter(text);
    text.remove_prefix(character.length);
    // Unicode's stability policy bounds a decomposition at 18 characters.
    std::array<utf8proc_int32_t, 18> parts;
    auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character.code),
                                         parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  return codes;
}

/// Sorts each run of marks by class, stably. utf8proc's own sort is quadratic in the run's length.
void orderMarks(Codes &codes) {
  for (auto run = codes.begin(); run != codes.end();) {
    run = std::find_if(run, codes.end(), combiningClass);
    std::multimap<int, utf8proc_int32_t> marks;
    for (auto mark = run; mark != codes.end() && combiningClass(*mark) != 0; ++mark)
      marks.emplace(combiningClass(*mark), *mark);
    for (const auto &mark : marks)
      *run++ = mark.second;
  }
}

Codes compose(Codes codes) {
  // Nothing composes with this vowel, but utf8proc 2.8 drops it after a Hangul syllable.
  constexpr utf8proc_int32_t kJungseongOYae = 0x11A7;
  auto options = utf8proc_option_t(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  Codes composed;
  for (auto part = codes.begin(); part != codes.end();) {
    auto end = std::find(part + 1, codes.end(), kJungseongOYae);
    composed.insert(composed.end(), part,
                    part + utf8proc_normalize_utf32(&*part, end - part, options));
    part = end;
  }
  return composed;
}

} // namespace

Character firstCharacter(std::string_view bytes) {
  auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80)
    return {Character::State::Whole, 1, lead};
  if (!within(lead, 0xC2, 0xF4))
    return {Character::State::Invalid, 1, 0};
  size_t length = std::countl_one(lead);
  char32_t code = lead & (0x7F >> length);
  for (size_t i = 1; i < length; ++i) {
    if (i == bytes.size())
      return {Character::State::Unfinished, i, 0};
    auto byte = static_cast<uint8_t>(bytes[i]);
    if (!(i == 1 ? mayFollowLead(lead, byte) : isContinuation(byte)))
      return {Character::State::Invalid, i, 0};
    code = code << 6 | (byte & 0x3F);
  }
  return {Character::State::Whole, length, code};
}

Character lastCharacter(std::string_view text) {
  size_t start = text.size() - 1;
  while (isContinuation(text[start]))
    --start;
  return firstCharacter(text.substr(start));
}

size_t validLength(std::string_view bytes) {
  size_t length = 0;
  while (length < bytes.size()) {
    Character character = firstCharacter(bytes.substr(length));
    if (character.state != Character::State::Whole)
      break;
    length += character.length;
  }
  return length;
}

std::string toUtf8(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes;
  auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  return {bytes.begin(), bytes.begin() + length};
}

bool isWhiteSpace(char32_t code) {
  std::string_view category = utf8proc_category_string(static_cast<utf8proc_int32_t>(code));
  return category[0] == 'Z' || within(code, '\t', '\r') || code == 0x85;
}

size_t skipSpaceLeft(std::string_view text, size_t at, size_t limit) {
  while (at > limit && isWhiteSpace(lastCharacter(text.substr(0, at)).code))
    at -= lastCharacter(text.substr(0, at)).length;
  return std::max(at, limit);
}

size_t skipSpaceRight(std::string_view text, size_t at) {
  while (at < text.size() && isWhiteSpace(firstCharacter(text.substr(at)).code))
    at += firstCharacter(text.substr(at)).length;
  return at;
}

bool isWordCharacter(char32_t code) {
  std::string_view category = utf8proc_category_string(static_cast<utf8proc_int32_t>(code));
  bool isJoiner = within(code, 0x200C, 0x200D);
  bool isEnclosedLetter = within(code, 0x24B6, 0x24E9) || within(code, 0x1F130, 0x1F149) ||
                          within(code, 0x1F150, 0x1F169) || within(code, 0x1F170, 0x1F189);
  return category[0] == 'L' || category[0] == 'M' || category == "Nd" || category == "Nl" ||
         category == "Pc" || isJoiner || isEnclosedLetter;
}

bool isSortedMark(char32_t code) {
  return combiningClass(static_cast<utf8proc_int32_t>(code)) != 0;
}

std::string lowercase(std::string_view text) {
  // The one character whose lower case is two, which utf8proc does not give.
  constexpr char32_t kCapitalIWithDot = 0x130;
  std::string result;
  while (!text.empty()) {
    Character character = firstCharacter(text);
    text.remove_prefix(character.length);
    result += character.code == kCapitalIWithDot
                  ? "i\u0307"
                  : toUtf8(utf8proc_tolower(static_cast<utf8proc_int32_t>(character.code)));
  }
  return result;
}

std::string normalize(std::string_view text, NormalForm form) {
  Codes codes = decompose(text, form.compatible);
  orderMarks(codes);
  if (form.composed)
    codes = compose(std::move(codes));
  std::string result;
  for (utf8proc_int32_t code : codes)
    result += toUtf8(code);
  return result;
}

} // namespace mpk::unicode
