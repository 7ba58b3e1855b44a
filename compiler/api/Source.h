#ifndef MPK_COMPILER_API_SOURCE_H
#define MPK_COMPILER_API_SOURCE_H

#include "compiler/Jit.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C API's name.
struct mpk_source {
  mpk::ModelPaths paths;
  mpk::Jit jit;
  std::function<void(std::string_view)> remark;
  /// The latest result of mpk_source_emit.
  std::string emitted = {};
};

#endif
