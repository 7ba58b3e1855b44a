#ifndef MPK_TOOLS_MPKC_NUMBERS_H
#define MPK_TOOLS_MPKC_NUMBERS_H

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace mpk::cli {

/// A whole number from 0, in decimal. `4096.0` and `1e6` count, as they do in JSON.
std::optional<uint64_t> parseWhole(std::string_view text);
/// The same, if it is below 2^63.
std::optional<int64_t> parseCount(std::string_view text);

/// With commas or blanks between them, and perhaps in the brackets that Python prints.
std::vector<int32_t> parseIds(std::string_view text);

} // namespace mpk::cli

#endif
