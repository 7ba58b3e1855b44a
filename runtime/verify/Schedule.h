#ifndef MPK_RUNTIME_VERIFY_SCHEDULE_H
#define MPK_RUNTIME_VERIFY_SCHEDULE_H

#include <cstdint>
#include <optional>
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
  };

  uint32_t workers = 0;
  std::vector<Buffer> buffers;
  std::vector<std::string> events;
  std::vector<Task> tasks;
};

} // namespace mpk

#endif
