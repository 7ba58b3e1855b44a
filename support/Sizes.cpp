#include "support/Sizes.h"

#include "support/Error.h"

#include <charconv>
#include <cmath>

namespace mpk {

std::string formatBytes(int64_t bytes) {
  if (bytes < 1024)
    return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  const char *prefix = "KMGTP";
  for (; value >= 1024 && prefix[1] != '\0'; ++prefix)
    value /= 1024;
  return fmt::format("{:.1f} {}iB", value, *prefix);
}

int64_t parseBytes(std::string_view what, std::string_view text) {
  double count = -1;
  const char *stop = std::from_chars(text.begin(), text.end(), count).ptr;
  std::string unit;
  for (char letter : std::string_view(stop, text.end()))
    if (letter != ' ')
      unit += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));

  double bytes = unit.empty() || unit == "b" ? count : -1;
  int power = 1;
  for (std::string prefix : {"k", "m", "g", "t"}) {
    if (unit == prefix || unit == prefix + "ib" || unit == prefix + "b")
      bytes = count * std::pow(unit == prefix + "b" ? 1000 : 1024, power);
    ++power;
  }
  if (std::isnan(bytes) || bytes < 0 || bytes > 0x1p60)
    throw BadInput("{} is '{}'; expected a size such as 4096, 512M or 1.5GiB", what, text);
  return static_cast<int64_t>(bytes);
}

} // namespace mpk
