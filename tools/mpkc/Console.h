#ifndef MPK_TOOLS_MPKC_CONSOLE_H
#define MPK_TOOLS_MPKC_CONSOLE_H

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace mpk::cli {

/// For text that quotes a file: control characters are escaped, and very long lines are cut.
std::string printable(std::string_view text);

/// A result, to standard output, at once. Throws Failure if it cannot be written.
void print(std::string_view text);
void printJsonLine(const nlohmann::ordered_json &object);

/// Throws BadInput if the option's value stands for standard output.
void requireFile(std::string_view option, std::string_view value);

/// A message, to standard error.
void say(std::string_view message);

bool hasStatusLine();
/// Replaces the status line, which gives way to all other output. An empty one erases it.
void showStatus(std::string_view status);

} // namespace mpk::cli

#endif
