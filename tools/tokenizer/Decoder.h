#ifndef MPK_TOOLS_TOKENIZER_DECODER_H
#define MPK_TOOLS_TOKENIZER_DECODER_H

#include "support/Json.h"

#include <functional>

namespace mpk {

/// Turns the tokens of one text, as the vocabulary spells them, into that text as they arrive. A
/// copy goes on by itself from the same place.
class Decoder {
public:
  using Tokens = std::vector<std::string>;
  /// Rewrites the newest tokens. It may hold some back, unless it is told to flush.
  using Step = std::function<void(Tokens &, bool flushes)>;

  /// Reads `decoder`.
  explicit Decoder(const JsonValue &file);

  /// The text that no later token can change.
  std::string push(const std::string &token) { return run({token}, false); }
  /// The text that was held back. Later tokens still count as the middle of the text.
  std::string flush() { return run({}, true); }

private:
  std::string run(Tokens tokens, bool flushes);

  std::vector<Step> steps;
};

} // namespace mpk

#endif
