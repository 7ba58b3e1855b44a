// Kernels on the checked virtual GPU, against the float64 evaluator.

#ifndef MPK_TEST_COMPILER_KERNEL_EVALUATED_H
#define MPK_TEST_COMPILER_KERNEL_EVALUATED_H

#include "test/compiler/kernel/Rig.h"
#include "test/evaluator/Evaluator.h"

namespace mpk::test {

JsonValue jsonOf(graph::ModelOp model);
CompileOptions randomOptions(uint64_t seed);

/// Accuracy at the most rows a step, and the same bits in steps of `otherChunk` on shuffled pages.
/// Both hold for prompts and for decode. Returns the largest logit.
float expectRight(graph::ModelOp model, const CompileOptions &options, int64_t length,
                  size_t otherChunk);
/// The same for the text of a config.json.
void expectRight(const std::string &config, const CompileOptions &options, int64_t length,
                 size_t otherChunk);

} // namespace mpk::test

#endif
