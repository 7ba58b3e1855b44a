#ifndef MPK_RUNTIME_TASKS_TEAMS_H
#define MPK_RUNTIME_TASKS_TEAMS_H

#include "runtime/tasks/Operations.h"

namespace mpk {

/// A *team* is the attention tasks of one KV head. Where they claim each other's splits, a task
/// writes partials that the verifier gave to another. That is as safe as the proof if each split
/// has one task, and the partials share bytes only with others that are laid out alike: a task then
/// follows and precedes the same merges as the rest of its team.
class Teams {
public:
  Teams(const Program &program, const Operations &operations);

  /// Whether teams can claim if these scratch buffers have one offset.
  bool mayShareBytes(uint32_t first, uint32_t second) const {
    return layouts[first] == layouts[second];
  }

  /// For each task, the number of its team, if that may claim. Buffers must have their offsets.
  std::vector<std::optional<uint32_t>> claiming() const;

private:
  struct Layout {
    int64_t heads;
    int64_t splits;
    int64_t columns;

    auto operator<=>(const Layout &) const = default;
  };

  /// For each buffer, whether partials there could be claimed.
  std::vector<bool> standApart() const;

  const Program &program;
  BufferUsers users;
  /// For each buffer that holds partials.
  std::vector<std::optional<Layout>> layouts;
};

} // namespace mpk

#endif
