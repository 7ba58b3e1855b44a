#ifndef MPK_TOOLS_TOKENIZER_METASPACE_H
#define MPK_TOOLS_TOKENIZER_METASPACE_H

#include "support/Json.h"

namespace mpk {

/// How a SentencePiece vocabulary spells a space. The pre-tokenizer and the decoder of this name
/// have the same options.
struct Metaspace {
  /// Which fragments get a marker in front, if they have none.
  enum class Prepend { Always, First, Never };

  explicit Metaspace(const JsonValue &step);

  /// One character, usually U+2581.
  std::string marker;
  Prepend prepend;
  /// Each marker begins a word.
  bool splits;
};

} // namespace mpk

#endif
