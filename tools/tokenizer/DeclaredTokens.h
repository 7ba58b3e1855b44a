#ifndef MPK_TOOLS_TOKENIZER_DECLAREDTOKENS_H
#define MPK_TOOLS_TOKENIZER_DECLAREDTOKENS_H

#include "support/Json.h"

namespace mpk {

/// An added token, as a file gives it.
struct DeclaredToken {
  /// For messages.
  JsonValue source;
  std::string content;
  bool isSpecial = true;
  bool isNormalized = false;
  bool singleWord = false;
  bool stripsLeft = false;
  bool stripsRight = false;
};

/// Where a tokenizer's added tokens are declared. A file that is absent is an empty object.
struct TokenSources {
  JsonValue tokenizer;
  JsonValue config;
  /// These two are from before the config listed the added tokens.
  JsonValue specialTokensMap;
  JsonValue addedTokens;
  /// The special tokens that the tokenizer's class has unless a file says otherwise.
  JsonValue defaults;
};

/// Each token once, in the order in which transformers numbers them.
std::vector<DeclaredToken> readDeclaredTokens(const TokenSources &sources);

} // namespace mpk

#endif
