#ifndef MPK_COMPILER_IRLIMITS_H
#define MPK_COMPILER_IRLIMITS_H

#include <string>
#include <string_view>

namespace mpk {

/// MLIR's parser recurses without a bound. Throws BadInput for text that is too large or too deep.
void checkIrLimits(std::string_view text, const std::string &origin);

} // namespace mpk

#endif
