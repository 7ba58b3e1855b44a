#ifndef MPK_TEST_FUZZ_MUTATION_H
#define MPK_TEST_FUZZ_MUTATION_H

#include "test/fuzz/Fuzzer.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's own mutation of bytes.
extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

namespace mpk::fuzz {

/// Changes one value, most often to another of its kind.
void mutate(Tree &tree, Random &random);

/// Replaces one value by one that has the same key in `donor`, or adds a part of that to it.
void graft(Tree &tree, const Tree &donor, Random &random);

} // namespace mpk::fuzz

#endif
