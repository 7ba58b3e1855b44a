#ifndef MPK_TOOLS_MPKC_DECODER_H
#define MPK_TOOLS_MPKC_DECODER_H

#include "tools/mpkc/Source.h"
#include "tools/vocabulary/Vocabulary.h"

namespace mpk::cli {

/// MODEL as `run` takes it for tokens. It is scheduled, and its kernel is not compiled yet, so that
/// all that can be refused is refused before the seconds which that takes.
struct Decoder {
  Decoder(const Arguments &arguments, bool hasText, bool needsStopTokens);

  mpkc::Source source;
  VocabularyFiles files;
  std::optional<Tokenizer> tokenizer;
  mpkc::Module scheduled;
  mpk_module_info info;
  /// The logits or the hidden states.
  mpk_tensor result;
};

} // namespace mpk::cli

#endif
