#ifndef MPK_TOOLS_MPKC_CONSOLE_H
#define MPK_TOOLS_MPKC_CONSOLE_H

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string_view>

namespace mpk::cli {

/// A result, to standard output, at once. Throws Failure if it cannot be written.
void print(std::string_view text);
void printJsonLine(const nlohmann::ordered_json &object);

/// A line of progress or a message, to standard error.
void say(std::string_view message);

/// Decimal digits and nothing else.
std::optional<int64_t> parseCount(std::string_view text);

} // namespace mpk::cli

#endif
