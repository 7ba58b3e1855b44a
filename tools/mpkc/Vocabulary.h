#ifndef MPK_TOOLS_MPKC_VOCABULARY_H
#define MPK_TOOLS_MPKC_VOCABULARY_H

#include "tools/mpkc/Model.h"
#include "tools/tokenizer/Tokenizer.h"

namespace mpk::cli {

/// From `--tokenizer`, or beside the weights. Only `--prompt` and `--tokenizer` insist on one.
std::optional<Tokenizer> findTokenizer(const Arguments &arguments, const Model &model,
                                       bool isNeeded);

/// The `eos_token_id` of the first generation_config.json or config.json that has one.
std::vector<int32_t> findStopTokens(const Arguments &arguments, const Model &model);

} // namespace mpk::cli

#endif
