// Finds a decoder's tokenizer and stop tokens among the files around it.

#ifndef MPK_TOOLS_VOCABULARY_VOCABULARY_H
#define MPK_TOOLS_VOCABULARY_VOCABULARY_H

#include "tools/tokenizer/Tokenizer.h"

#include <functional>

namespace mpk {

struct VocabularyFiles {
  /// The model's config, graph or artifact.
  std::filesystem::path definition;
  std::filesystem::path weights;
  /// A tokenizer.json or its folder, if the user has named one.
  std::optional<std::filesystem::path> tokenizer;
};

/// The one that is named, or else the one beside the weights. Unless it is named or needed, one
/// that is absent is no error, and one that cannot be read is only a remark.
std::optional<Tokenizer> findTokenizer(const VocabularyFiles &files, bool isNeeded,
                                       const std::function<void(std::string_view)> &remark);

/// The `eos_token_id` of the first generation_config.json or config.json that has one.
std::vector<int32_t> findStopTokens(const VocabularyFiles &files);

} // namespace mpk

#endif
