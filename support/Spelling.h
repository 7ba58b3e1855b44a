#ifndef MPK_SUPPORT_SPELLING_H
#define MPK_SUPPORT_SPELLING_H

#include <string>
#include <string_view>
#include <vector>

namespace mpk {

/// ` (did you mean 'x'?)` with the known word that `typed` is most like, or nothing if none is
/// near.
std::string suggestion(std::string_view typed, const std::vector<std::string_view> &known);

} // namespace mpk

#endif
