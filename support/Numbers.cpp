#include "support/Numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace mpk {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

template <typename Number>
bool readAll(std::string_view text, Number &value) {
  auto [stop, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && stop == text.end();
}

} // namespace

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::optional<uint64_t> parseWhole(std::string_view text) {
  text = trimmed(text);
  if (uint64_t whole = 0; readAll(text, whole))
    return whole;
  // Beyond this, a double may not be the number that was written.
  if (double real = 0;
      readAll(text, real) && !std::signbit(real) && real < 0x1p53 && std::trunc(real) == real)
    return static_cast<uint64_t>(real);
  return std::nullopt;
}

std::optional<int64_t> parseCount(std::string_view text) {
  std::optional<uint64_t> whole = parseWhole(text);
  return whole && *whole <= INT64_MAX ? std::optional<int64_t>(whole) : std::nullopt;
}

} // namespace mpk
