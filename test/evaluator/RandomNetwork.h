#ifndef MPK_TEST_EVALUATOR_RANDOMNETWORK_H
#define MPK_TEST_EVALUATOR_RANDOMNETWORK_H

#include <cstdint>
#include <string>

namespace mpk::test {

/// A JSON graph of a few dozen operators with odd sizes, arranged in ways that fuse and ways that
/// do not. Its inputs are f32, and it is well conditioned for values near 1.
std::string makeRandomNetwork(uint64_t seed);

} // namespace mpk::test

#endif
