#ifndef MPK_RUNTIME_VGPU_TIMED_CACHE_H
#define MPK_RUNTIME_VGPU_TIMED_CACHE_H

#include "runtime/vgpu/timed/Instant.h"

#include <vector>

namespace mpk::vgpu {

/// The tags of a four-way cache of 128-byte lines, which drops the least recently used.
class Cache {
public:
  struct Line {
    U64 tag = 0;
    /// Its data has arrived by then, and it has served every earlier request.
    Cycle freeAt : 48 = 0;
    /// A bit for each sector.
    U64 valid : 8 = 0;
    U64 dirty : 8 = 0;
  };

  /// Also empties it.
  void resize(U64 bytes);
  void invalidate() { ++generation; }

  /// Null if the line is absent.
  Line *find(U64 number);
  /// The line, brought in without sectors if it is absent. The reference lasts until the next call.
  Line &touch(U64 number, Cycle now, bool isEvictedFirst);

private:
  /// The most recently used comes first.
  struct alignas(64) Set : std::array<Line, 4> {};

  Set &setOf(U64 number);
  U64 tagOf(U64 number) const;

  std::vector<Set> sets;
  U64 generation = 0;
};

} // namespace mpk::vgpu

#endif
