#ifndef MPK_RUNTIME_ARTIFACT_ABIHASH_H
#define MPK_RUNTIME_ARTIFACT_ABIHASH_H

#include <cstdint>

namespace mpk {

/// Every hash has this bit. The first release numbered its ABI instead.
constexpr uint32_t kHashedAbi = 1U << 31;

/// A hash of the sources that a stored kernel and its tables must agree with. An artifact with
/// another is compiled again from its graph.
uint32_t abiHash();

} // namespace mpk

#endif
