#ifndef MPK_RUNTIME_ARTIFACT_CBOR_H
#define MPK_RUNTIME_ARTIFACT_CBOR_H

#include <string_view>

namespace mpk {

/// Throws BadInput unless the bytes are one whole CBOR value with definite lengths, and within the
/// limits of docs/limits.md. The library's reader has none, and recurses.
void checkCbor(std::string_view bytes);

} // namespace mpk

#endif
