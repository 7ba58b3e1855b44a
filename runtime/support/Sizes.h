#ifndef MPK_RUNTIME_SUPPORT_SIZES_H
#define MPK_RUNTIME_SUPPORT_SIZES_H

#include <fmt/core.h>

namespace mpk {

/// For people, such as `15.3 GiB`.
inline std::string formatBytes(int64_t bytes) {
  if (bytes < 1024)
    return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  const char *prefix = "KMGTP";
  for (; value >= 1024 && prefix[1] != '\0'; ++prefix)
    value /= 1024;
  return fmt::format("{:.1f} {}iB", value, *prefix);
}

} // namespace mpk

#endif
