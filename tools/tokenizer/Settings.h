#ifndef MPK_TOOLS_TOKENIZER_SETTINGS_H
#define MPK_TOOLS_TOKENIZER_SETTINGS_H

#include "tools/tokenizer/DeclaredTokens.h"

namespace mpk {

/// What transformers' AutoTokenizer makes of a `tokenizer.json` and the files beside it.
struct Settings {
  /// `file` is the contents of `path`. A file of another name stands alone.
  static Settings read(const JsonValue &file, const std::filesystem::path &path);

  /// What has the `normalizer`, the `pre_tokenizer` and the `decoder`.
  JsonValue steps;
  std::vector<DeclaredToken> addedTokens;
  /// In place of a ByteLevel step's own.
  std::optional<bool> addsPrefixSpace = std::nullopt;
  bool keepsTemplate = true;
  bool splitsSpecialTokens = false;
};

} // namespace mpk

#endif
