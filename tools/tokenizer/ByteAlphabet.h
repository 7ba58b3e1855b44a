#ifndef MPK_TOOLS_TOKENIZER_BYTEALPHABET_H
#define MPK_TOOLS_TOKENIZER_BYTEALPHABET_H

#include <string>
#include <string_view>

namespace mpk {

/// A byte-level vocabulary spells each byte as one visible character: a space is U+0120.
std::string spellBytes(std::string_view bytes);

/// The inverse of spellBytes. A token with any other character stands for its own text.
std::string bytesOfToken(std::string_view token);

} // namespace mpk

#endif
