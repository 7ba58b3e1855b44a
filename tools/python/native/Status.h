#ifndef MPK_TOOLS_PYTHON_NATIVE_STATUS_H
#define MPK_TOOLS_PYTHON_NATIVE_STATUS_H

#include "mpk/runtime.h"

#include <stdexcept>
#include <string>

namespace mpk::python {

/// Becomes mpkc.BadInput or mpkc.Failure.
struct StatusError : std::runtime_error {
  StatusError(mpk_status status, const std::string &message)
      : std::runtime_error(message), status(status) {}
  mpk_status status;
};

inline void check(mpk_status status) {
  if (status != MPK_OK)
    throw StatusError(status, mpk_last_error());
}

/// A struct of the C API with all its defaults.
template <typename Struct>
Struct sized() {
  Struct result{};
  result.size = sizeof result;
  return result;
}

} // namespace mpk::python

#endif
