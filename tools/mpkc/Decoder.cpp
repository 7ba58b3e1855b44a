#include "tools/mpkc/Decoder.h"

#include "tools/mpkc/Console.h"

namespace mpk::cli {

Decoder::Decoder(const Arguments &arguments, bool hasText, bool needsStopTokens)
    : source(openSource(arguments.model, {.form = MPK_DECODER,
                                          .files = {.weights = true,
                                                    .stopTokens = needsStopTokens,
                                                    .tokenizer = hasText && !arguments.tokenizer},
                                          .device = arguments.device})),
      files{source.info().definition_path, source.info().weights_path, arguments.tokenizer},
      tokenizer(findTokenizer(files, hasText, say)), scheduled(source.schedule()),
      info(scheduled.info()), result(scheduled.tensors(MPK_OUTPUTS).front()) {}

} // namespace mpk::cli
