#include "tools/mpkc/Numbers.h"

#include "runtime/support/Error.h"

#include <charconv>
#include <cmath>

namespace mpk::cli {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

template <typename Number>
bool readAll(std::string_view text, Number &value) {
  auto [stop, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && stop == text.end();
}

} // namespace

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

std::vector<int32_t> parseIds(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('[') && text.ends_with(']'))
    text = trimmed(text.substr(1, text.size() - 2));
  std::vector<int32_t> ids;
  do {
    std::string_view item = text.substr(0, text.find_first_of(", \t\r\n"));
    std::optional<int64_t> id = parseCount(item);
    if (!id || *id > INT32_MAX)
      throw BadInput("--ids has '{}' as item {}; expected token ids such as 1,2,3", item,
                     ids.size() + 1);
    ids.push_back(static_cast<int32_t>(*id));
    text = trimmed(text.substr(item.size()));
    if (text.starts_with(','))
      text = trimmed(text.substr(1));
  } while (!text.empty());
  return ids;
}

} // namespace mpk::cli
