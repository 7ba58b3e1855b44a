#include "tools/measure/ChunkSample.h"

#include "runtime/tasks/CheckedProgram.h"

#include <algorithm>

namespace mpk {
namespace {

/// A minor chunk stands for at most one in so many.
constexpr int64_t kMinorShare = 8;

/// A chunk takes longer the later it comes in attention's tile, so times repeat after so many.
int64_t chunksInTile(const Program &program) {
  int64_t tile = 0;
  for (const Operator &op : program.mainPlan().operators)
    if (op.kind == "attention")
      tile = std::max(tile, op.integer("tile"));
  return std::max<int64_t>(tile / program.options.maxRows, 1);
}

/// The nearest to the middle of `range` that has this place in its tile, if any has.
int64_t chooseIn(Range range, int64_t place, int64_t period) {
  int64_t middle = (range.begin + range.end) / 2;
  for (int64_t away = 0; away < period; ++away)
    for (int64_t chunk : {middle - away, middle + away})
      if (range.overlaps({chunk, chunk + 1}) && (chunk - place) % period == 0)
        return chunk;
  return middle;
}

} // namespace

std::vector<Chunk> sampleChunks(const Program &program, int64_t tokens, int64_t pairs) {
  int64_t rows = program.options.maxRows;
  int64_t full = tokens / rows;
  int64_t unsplit = std::min(full, CheckedProgram(program).mainPlan().stepForms().back() / rows);
  int64_t period = chunksInTile(program);
  std::vector<Chunk> chunks;
  auto add = [&](Range range, int64_t place) {
    if (int64_t chunk = chooseIn(range, place, period); range.size() != 0)
      chunks.push_back({Range{chunk, chunk + 1} * rows, static_cast<double>(range.size())});
  };
  add({0, unsplit}, unsplit / 2);
  auto boundOf = [&](int64_t index) { return unsplit + (full - unsplit) * index / (2 * pairs); };
  // A pair lies as far before the middle of a tile as after it.
  for (int64_t pair = 0; pair < pairs; ++pair) {
    add({boundOf(2 * pair), boundOf(2 * pair + 1)}, period / 2 + pair);
    add({boundOf(2 * pair + 1), boundOf(2 * pair + 2)}, period / 2 - 1 - pair);
  }
  if (unsplit != 0 && unsplit * kMinorShare <= full)
    chunks.front().isMinor = true;
  if (tokens % rows != 0)
    chunks.push_back({{full * rows, tokens}, 1});
  return chunks;
}

} // namespace mpk
