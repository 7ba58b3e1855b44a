#ifndef MPK_COMPILER_CODEGEN_DEVICECODE_H
#define MPK_COMPILER_CODEGEN_DEVICECODE_H

#include "support/Error.h"

#include <string>

namespace mpk {

/// Line information would put the working folder before a relative name.
constexpr std::string_view kSourceRoot = "/mpkc";

struct DeviceCode {
  std::string ptx;
  std::string cubin;
  /// With ptxas's report.
  std::string log;
};

/// The fault is in the text that was compiled. Whoever knows that a user wrote it says so.
class SourceError : public Failure {
public:
  using Failure::Failure;
};

/// The compilers end their texts with a NUL, and logs can hold more anywhere.
inline std::string withoutNuls(std::string text) {
  std::erase(text, '\0');
  return text;
}

} // namespace mpk

#endif
