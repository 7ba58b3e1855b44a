#ifndef MPK_RUNTIME_VERIFY_FORM_H
#define MPK_RUNTIME_VERIFY_FORM_H

#include "runtime/verify/Verifier.h"

namespace mpk::verify {

constexpr int64_t kMaxWorkers = 1 << 16;
constexpr int64_t kMaxGpus = 64;
/// Of tasks, of buffers and of events.
constexpr int64_t kMaxDeclarations = 1 << 22;
/// Of every size, offset and stride, and of a region's span, so that no sum of them overflows.
constexpr int64_t kMaxBytes = int64_t{1} << 48;
constexpr int64_t kMaxRepeat = 1 << 24;

/// Finds what makes a schedule malformed. Every other check relies on this one.
Finding checkForm(const Schedule &schedule);

/// Finds a region that leaves its buffer.
Finding checkBounds(const Schedule &schedule);

} // namespace mpk::verify

#endif
