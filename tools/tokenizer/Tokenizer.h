#ifndef MPK_TOOLS_TOKENIZER_TOKENIZER_H
#define MPK_TOOLS_TOKENIZER_TOKENIZER_H

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mpk {

/// A byte-level BPE tokenizer that gives the ids and the text of the `tokenizers` package.
/// It is immutable: copies are cheap, and threads may share one.
class Tokenizer {
public:
  /// Reads a `tokenizer.json`. Throws BadInput, naming the part, for whatever is not supported.
  static Tokenizer load(const std::filesystem::path &path);

  /// Includes the tokens that the file's template adds, such as the beginning of the sequence.
  /// Throws BadInput if `text` is not UTF-8.
  std::vector<int32_t> encode(std::string_view text) const;

  /// Special tokens are kept, an id without a token gives nothing, and bytes that are not UTF-8
  /// become U+FFFD.
  std::string decode(std::span<const int32_t> ids) const;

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
  explicit TextStream(const Tokenizer &tokenizer) : pipeline(tokenizer.pipeline) {}

  std::string push(int32_t id);
  /// What remains of an unfinished character. The stream can then start again.
  std::string finish();

private:
  std::shared_ptr<const Tokenizer::Pipeline> pipeline;
  std::string pending;
};

} // namespace mpk

#endif
