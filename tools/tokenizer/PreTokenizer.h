#ifndef MPK_TOOLS_TOKENIZER_PRETOKENIZER_H
#define MPK_TOOLS_TOKENIZER_PRETOKENIZER_H

#include "support/Json.h"
#include "tools/tokenizer/Fragment.h"

namespace mpk {

/// Cuts text into words, which merges never cross, and spells them as the vocabulary does.
class PreTokenizer {
public:
  using Sink = std::function<void(Fragment)>;
  /// Passes on what becomes of one fragment, which is not empty.
  using Step = std::function<void(Fragment, const Sink &)>;

  /// Reads `pre_tokenizer`. Without one, a fragment is a single word.
  /// `addsPrefixSpace` overrides that of a ByteLevel step.
  PreTokenizer(const JsonValue &file, std::optional<bool> addsPrefixSpace);

  /// Throws BadInput if the text grows beyond mostGrownFrom.
  void split(Fragment fragment, const Sink &sink) const;

private:
  void addByteLevel(const JsonValue &step, std::optional<bool> addsPrefixSpace);
  void addMetaspace(const JsonValue &step);

  std::vector<Step> steps;
  std::string origin;
};

} // namespace mpk

#endif
