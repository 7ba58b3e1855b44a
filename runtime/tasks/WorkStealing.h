#ifndef MPK_RUNTIME_TASKS_WORKSTEALING_H
#define MPK_RUNTIME_TASKS_WORKSTEALING_H

#include "runtime/tasks/CheckedProgram.h"

namespace mpk {

/// Where the attention tasks of one KV head steal each other's splits, a task writes partials that
/// the verifier gave to another. That is as safe as the proof if each split has one task, and the
/// partials share bytes only with others that are laid out alike: a task then follows and precedes
/// the same merges as the other tasks of its head.
class WorkStealing {
public:
  explicit WorkStealing(const CheckedPlan &checked);

  /// Whether tasks can steal if these scratch buffers have one offset.
  bool mayShareBytes(uint32_t first, uint32_t second) const {
    return layouts[first] == layouts[second];
  }

  /// For each task that may steal, a number that it shares with the other tasks of its head.
  /// Buffers must have their offsets.
  std::vector<std::optional<uint32_t>> counters() const;

private:
  struct Layout {
    int64_t heads;
    int64_t splits;
    int64_t columns;

    auto operator<=>(const Layout &) const = default;
  };

  /// For each buffer, whether partials there could be written by any task of their head.
  std::vector<bool> standApart() const;

  const Program &program;
  const Plan &plan;
  const BufferUsers &users;
  /// For each buffer that holds partials.
  std::vector<std::optional<Layout>> layouts;
};

} // namespace mpk

#endif
