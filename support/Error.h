#ifndef MPK_SUPPORT_ERROR_H
#define MPK_SUPPORT_ERROR_H

#include <fmt/core.h>
#include <stdexcept>

namespace mpk {

/// A message names the file, the place, what was found and what would work. MLIR is built without
/// exceptions, so none may cross its frames: a pass catches these and emits a diagnostic.
class Error : public std::runtime_error {
public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args &&...args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// A wrong call or bad input: exit status 2.
class BadInput : public Error {
public:
  using Error::Error;
};

/// An unsafe schedule or a failed run: exit status 1.
class Failure : public Error {
public:
  using Error::Error;
};

} // namespace mpk

#endif
