#ifndef MPK_RUNTIME_VERIFY_VERIFIER_H
#define MPK_RUNTIME_VERIFY_VERIFIER_H

#include "runtime/verify/Schedule.h"

#include <string_view>

namespace mpk {

/// In order of precedence: a schedule gets the first that applies.
enum class Verdict { Malformed, OutOfBounds, Deadlock, Race, Uninitialized, Safe };

std::string_view toString(Verdict verdict);

struct Finding {
  /// A remark about one task, by its index in the schedule. It reads on from the task's name.
  struct Note {
    uint32_t task = 0;
    std::string message;
  };

  Verdict verdict = Verdict::Safe;
  /// Complete without the notes. Empty when safe.
  std::string message;
  /// The tasks involved, the one most at fault first.
  std::vector<Note> notes;

  bool isSafe() const { return verdict == Verdict::Safe; }
};

struct VerifyOptions {
  /// A task that every other task must precede, or the verdict is a race. The kernel starts the
  /// next step when this one ends.
  std::optional<uint32_t> closingTask;
};

/// Judges a schedule exactly, trusting nothing in it.
Finding verifySchedule(const Schedule &schedule, const VerifyOptions &options = {});

/// The part of that which concerns several GPUs, for a step that one of another form follows. Both
/// must be safe, and differ only in their waits and regions.
Finding verifyBetweenGpus(const Schedule &step, const Schedule &next);

} // namespace mpk

#endif
