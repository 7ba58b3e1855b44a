#include "tools/tokenizer/ByteAlphabet.h"

#include "tools/tokenizer/Unicode.h"

#include <array>
#include <charconv>
#include <fmt/core.h>

namespace mpk {
namespace {

constexpr bool isVisibleInLatin1(char32_t byte) {
  constexpr char32_t kSoftHyphen = 0xAD;
  return ('!' <= byte && byte <= '~') || (byte >= 0xA1 && byte != kSoftHyphen);
}

/// A visible byte is its own letter. The others take the codes from 256 up, in order.
constexpr auto kLetterOfByte = [] {
  std::array<char32_t, 256> letters = {};
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte)
    letters[byte] = isVisibleInLatin1(byte) ? byte : spare++;
  return letters;
}();

constexpr auto kByteOfLetter = [] {
  std::array<std::optional<uint8_t>, 512> bytes = {};
  for (size_t byte = 0; byte < kLetterOfByte.size(); ++byte)
    bytes[kLetterOfByte[byte]] = static_cast<uint8_t>(byte);
  return bytes;
}();

} // namespace

std::string spellBytes(std::string_view bytes) {
  std::string letters;
  for (char byte : bytes)
    letters += unicode::toUtf8(kLetterOfByte[static_cast<uint8_t>(byte)]);
  return letters;
}

std::string bytesOfToken(std::string_view token) {
  std::string bytes;
  for (std::string_view rest = token; !rest.empty();) {
    unicode::Character letter = unicode::firstCharacter(rest);
    if (letter.code >= kByteOfLetter.size() || !kByteOfLetter[letter.code])
      return std::string(token);
    bytes += static_cast<char>(*kByteOfLetter[letter.code]);
    rest.remove_prefix(letter.length);
  }
  return bytes;
}

std::optional<uint8_t> byteOfFallbackToken(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>'))
    return std::nullopt;
  uint8_t byte = 0;
  const char *end = &token.back();
  return std::from_chars(end - 2, end, byte, 16).ptr == end ? std::optional(byte) : std::nullopt;
}

std::string fallbackToken(uint8_t byte) { return fmt::format("<0x{:02X}>", byte); }

} // namespace mpk
