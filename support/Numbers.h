#ifndef MPK_SUPPORT_NUMBERS_H
#define MPK_SUPPORT_NUMBERS_H

#include <cstdint>
#include <optional>
#include <string_view>

namespace mpk {

/// Without blanks at either end.
std::string_view trimmed(std::string_view text);

/// A whole number from 0, in decimal. `4096.0` and `1e6` count, as they do in JSON.
std::optional<uint64_t> parseWhole(std::string_view text);
/// The same, if it is below 2^63.
std::optional<int64_t> parseCount(std::string_view text);

} // namespace mpk

#endif
