#ifndef MPK_TOOLS_TOKENIZER_PATTERN_H
#define MPK_TOOLS_TOKENIZER_PATTERN_H

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace mpk {

/// A fixed string or a regular expression of a tokenizer file. The latter run on Oniguruma, as they
/// do in `tokenizers`.
class Pattern {
public:
  struct Part {
    std::string_view text;
    bool isMatch;
  };

  /// Throws BadInput, beginning with `place`, if `source` is not valid or not supported.
  static Pattern regex(std::string_view source, const std::string &place);
  static Pattern literal(std::string_view text);

  /// Cuts `text`, which is valid UTF-8, into the matches and what lies between them. A match may be
  /// empty, except right after another or in an empty text. Throws BadInput beyond the limits of
  /// docs/limits.md.
  std::vector<Part> partition(std::string_view text) const;

private:
  struct Code;

  Pattern(std::shared_ptr<const Code> code, std::string_view fixedText)
      : code(std::move(code)), fixedText(fixedText) {}

  /// Null for a fixed string.
  std::shared_ptr<const Code> code;
  std::string fixedText;
};

} // namespace mpk

#endif
