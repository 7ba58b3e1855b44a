#ifndef MPK_TOOLS_TOKENIZER_PATTERN_H
#define MPK_TOOLS_TOKENIZER_PATTERN_H

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace mpk {

/// A regular expression of a tokenizer file. Those are written for Oniguruma, and run here on
/// PCRE2.
class Pattern {
public:
  /// Throws BadInput, beginning with `place`, for syntax that the two engines may read differently.
  static Pattern regex(std::string_view source, const std::string &place);
  static Pattern literal(std::string_view text, const std::string &place);

  /// The matches in order, as parts of `text`, which is valid UTF-8. Some may be empty.
  std::vector<std::string_view> findAll(std::string_view text) const;

private:
  struct Code;

  explicit Pattern(std::shared_ptr<const Code> code) : code(std::move(code)) {}

  std::shared_ptr<const Code> code;
};

} // namespace mpk

#endif
