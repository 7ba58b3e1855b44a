#ifndef MPK_COMPILER_BUILDID_H
#define MPK_COMPILER_BUILDID_H

#include <string>

namespace mpk {

/// The linker's hash of the program or library that this code is in. Empty if it has none.
const std::string &buildId();

} // namespace mpk

#endif
