#ifndef MPK_TOOLS_TOKENIZER_NORMALIZER_H
#define MPK_TOOLS_TOKENIZER_NORMALIZER_H

#include "support/Json.h"
#include "tools/tokenizer/Fragment.h"

namespace mpk {

/// Rewrites text before it is cut into words.
class Normalizer {
public:
  using Step = std::function<void(Fragment &)>;

  /// Reads `normalizer`.
  explicit Normalizer(const JsonValue &file);

  /// Throws BadInput if the text grows beyond mostGrownFrom.
  Fragment normalize(Fragment fragment) const;

private:
  std::vector<Step> steps;
  std::string origin;
};

} // namespace mpk

#endif
