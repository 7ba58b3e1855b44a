#ifndef MPK_COMPILER_CODEGEN_TEXT_H
#define MPK_COMPILER_CODEGEN_TEXT_H

#include <algorithm>
#include <string_view>
#include <vector>

namespace mpk {

constexpr std::string_view kBlanks = " \t\r\n";

inline std::string_view withoutIndent(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

/// The parts between any of `separators`, without their indents. Blank ones are left out.
inline std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t begin = 0; begin < text.size();) {
    size_t end = std::min(text.find_first_of(separators, begin), text.size());
    if (std::string_view part = withoutIndent(text.substr(begin, end - begin)); !part.empty())
      parts.push_back(part);
    begin = end + 1;
  }
  return parts;
}

} // namespace mpk

#endif
