#ifndef MPK_TOOLS_TOKENIZER_PRETOKENIZER_H
#define MPK_TOOLS_TOKENIZER_PRETOKENIZER_H

#include "runtime/support/Json.h"
#include "tools/tokenizer/Pattern.h"

#include <functional>
#include <span>

namespace mpk {

/// Cuts text into words, which merges never cross.
class PreTokenizer {
public:
  using WordSink = std::function<void(std::string_view)>;

  /// Reads `pre_tokenizer`, whose last step must be ByteLevel.
  explicit PreTokenizer(const JsonValue &file);

  void split(std::string_view text, const WordSink &sink) const { split(text, cuts, sink); }

private:
  struct Cut {
    std::optional<Pattern> pattern;
    bool keepsMatches = true;
    bool keepsGaps = true;
    bool addsPrefixSpace = false;
  };

  static Cut readCut(const JsonValue &step);
  static Cut readSplit(const JsonValue &step);
  static void split(std::string_view text, std::span<const Cut> cuts, const WordSink &sink);

  std::vector<Cut> cuts;
};

} // namespace mpk

#endif
