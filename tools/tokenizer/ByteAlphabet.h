#ifndef MPK_TOOLS_TOKENIZER_BYTEALPHABET_H
#define MPK_TOOLS_TOKENIZER_BYTEALPHABET_H

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mpk {

/// A byte-level vocabulary spells each byte as one visible character: a space is U+0120.
std::string spellBytes(std::string_view bytes);

/// The inverse of spellBytes. A token with any other character stands for its own text.
std::string bytesOfToken(std::string_view token);

/// A vocabulary with `byte_fallback` spells a byte as a token such as `<0x0A>`.
std::optional<uint8_t> byteOfFallbackToken(std::string_view token);
std::string fallbackToken(uint8_t byte);

} // namespace mpk

#endif
