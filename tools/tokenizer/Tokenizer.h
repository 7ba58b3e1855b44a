#ifndef MPK_TOOLS_TOKENIZER_TOKENIZER_H
#define MPK_TOOLS_TOKENIZER_TOKENIZER_H

#include "tools/tokenizer/Decoder.h"

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mpk {

/// A BPE tokenizer that gives the ids and the text of the `tokenizers` package.
/// It is immutable: copies are cheap, and threads may share one.
class Tokenizer {
public:
  /// Reads a `tokenizer.json`, and the Settings beside one of that name. Throws BadInput, naming
  /// the part, for whatever is not supported.
  static Tokenizer load(const std::filesystem::path &path);

  /// Includes the tokens that the file's template adds, such as the beginning of the sequence.
  /// Throws BadInput if `text` is not UTF-8.
  std::vector<int32_t> encode(std::string_view text) const;

  /// Special tokens are kept, an id without a token gives nothing, and bytes that are not UTF-8
  /// become U+FFFD. With a `prompt`, gives the text that `ids` add to it: many decoders drop a
  /// space at the start of a text, which a continuation needs.
  std::string decode(std::span<const int32_t> ids, std::span<const int32_t> prompt = {}) const;

private:
  friend class TextStream;
  struct Pipeline;

  explicit Tokenizer(std::shared_ptr<const Pipeline> pipeline) : pipeline(std::move(pipeline)) {}

  std::shared_ptr<const Pipeline> pipeline;
};

/// Decodes ids as they arrive. Each piece is whole UTF-8 characters, and the pieces together equal
/// Tokenizer::decode.
class TextStream {
public:
  /// The ids will continue `prompt`, whose own text is left out.
  explicit TextStream(const Tokenizer &tokenizer, std::span<const int32_t> prompt = {});

  std::string push(int32_t id);
  /// What was held back. The stream can then start a new text, which has no prompt.
  std::string finish();

private:
  std::shared_ptr<const Tokenizer::Pipeline> pipeline;
  Decoder decoder;
};

} // namespace mpk

#endif
