#ifndef MPK_RUNTIME_VERIFY_SCHEDULE_H
#define MPK_RUNTIME_VERIFY_SCHEDULE_H

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace mpk {

/// The synchronisation skeleton of one step: all that the verifier needs to know of it.
struct Schedule {
  enum class BufferKind { Input, Weight, State, Scratch, Output };

  struct Buffer {
    std::string name;
    BufferKind kind = BufferKind::Scratch;
    int64_t bytes = 0;
    /// Scratch buffers that have one share an address space, and may overlap in it.
    std::optional<int64_t> arenaOffset;
    /// Every GPU has a slot of it for each GPU. A write goes to the writer's slot on all, and a
    /// read takes all slots on the reader's own.
    bool isInbox = false;
  };

  /// `size` bytes at `offset`, taken `repeat` times `stride` bytes apart.
  struct Region {
    uint32_t buffer = 0;
    int64_t offset = 0;
    int64_t size = 0;
    int64_t repeat = 1;
    int64_t stride = 0;
  };

  struct Wait {
    uint32_t event = 0;
    uint32_t count = 0;
  };

  struct Task {
    std::string name;
    /// Tasks of one worker run in the order listed. Without one, a task runs once it is ready.
    std::optional<uint32_t> worker;
    std::vector<Wait> waits;
    std::vector<uint32_t> signals;
    std::vector<Region> reads;
    std::vector<Region> writes;
    /// The tasks of a team that list the same write each make some part of it, and no two the same.
    std::optional<uint32_t> team = {};
  };

  uint32_t workers = 0;
  std::vector<Buffer> buffers;
  std::vector<std::string> events;
  std::vector<Task> tasks;
  /// Each runs all tasks, step after step.
  uint32_t gpus = 1;
  /// Their signals go to all GPUs, and a wait is for its count from each.
  std::set<uint32_t> systemEvents = {};
};

} // namespace mpk

#endif
