#ifndef MPK_SUPPORT_SIZES_H
#define MPK_SUPPORT_SIZES_H

#include <cstdint>
#include <string>

namespace mpk {

/// For people, such as `15.3 GiB`.
std::string formatBytes(int64_t bytes);

/// Such as `4096`, `512M`, `1.5 GiB` or `2GB`. Only the units that end in a bare `B` are decimal.
/// Throws BadInput, naming `what`.
int64_t parseBytes(std::string_view what, std::string_view text);

} // namespace mpk

#endif
