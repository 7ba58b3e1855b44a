#include "runtime/vgpu/timed/Cache.h"

#include "runtime/vgpu/timed/Footprint.h"

#include <algorithm>

namespace mpk::vgpu {
namespace {

constexpr int kNumberBits = 47;
static_assert(kWindowCount << kWindowBits == U64(kLineBytes) << kNumberBits);

} // namespace

void Cache::resize(U64 bytes) {
  sets.resize(std::max<U64>(bytes / kLineBytes / Set().size(), 1));
  invalidate();
}

U64 Cache::tagOf(U64 number) const { return generation << kNumberBits ^ number; }

Cache::Set &Cache::setOf(U64 number) { return sets[U32(number) % U32(sets.size())]; }

Cache::Line *Cache::find(U64 number) {
  Set &set = setOf(number);
  Line *found = std::ranges::find(set, tagOf(number), &Line::tag);
  return found == set.end() ? nullptr : found;
}

Cache::Line &Cache::touch(U64 number, Cycle now, bool isEvictedFirst) {
  Set &set = setOf(number);
  Line *line = std::ranges::find(set, tagOf(number), &Line::tag);
  if (line == set.end()) {
    // A line that is still being filled is spared.
    for (--line; line != set.begin() && line->freeAt > now;)
      --line;
    *line = {.tag = tagOf(number)};
  }
  if (isEvictedFirst)
    return *line;
  for (; line != set.begin(); --line)
    std::swap(line[0], line[-1]);
  return *line;
}

} // namespace mpk::vgpu
