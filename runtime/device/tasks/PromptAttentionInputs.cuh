#ifndef MPK_RUNTIME_DEVICE_TASKS_PROMPTATTENTIONINPUTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_PROMPTATTENTIONINPUTS_CUH

#include "runtime/device/PtxBarriers.cuh"
#include "runtime/device/SwizzledTile.cuh"
#include "runtime/device/tasks/PagedCache.cuh"
#include "runtime/device/tasks/PromptAttentionLayout.h"

namespace mpk::device {

/// An item of a prompt's attention: how it is dealt, and how its queries, keys and values come into
/// shared memory.
template <typename TaskConfig>
class PromptAttentionInputs {
public:
  using Config = TaskConfig;
  using Cache = typename Config::Cache;
  using Lines = SwizzledTile<Cache>;

  static MPK_DEVICE constexpr PromptAttentionLayout layout() {
    return {.cacheBytes = Cache::kBytes,
            .headSize = Config::kHeadSize,
            .valueDimensions = Config::kValueDimensions,
            .tilePositions = Config::kTilePositions,
            .blockQueries = Config::kBlockQueries,
            .usesWarpgroups = Config::kUsesWarpgroups};
  }

  /// The queries that multiply together.
  static constexpr U32 kUnitQueries =
      Config::kUsesWarpgroups ? kGroupRows : PromptAttentionLayout::kWarpQueries;

  explicit MPK_DEVICE PromptAttentionInputs(const TaskContext &context) : context(context) {}

  MPK_DEVICE AttentionItem &item() const {
    return *reinterpret_cast<AttentionItem *>(swizzledMemory<Config>(context) +
                                              layout().itemOffset());
  }
  MPK_DEVICE const Segment &segment() const { return context.step().segment[item().segment]; }
  /// `query` counts within the item.
  MPK_DEVICE U32 positionOf(U32 query) const {
    return segment().firstPosition + (item().firstQuery + query) / Config::kGroup;
  }
  MPK_DEVICE U32 rowOf(U32 query) const {
    return segment().firstRow + (item().firstQuery + query) / Config::kGroup;
  }
  MPK_DEVICE U32 headOf(U32 query) const {
    return item().kvHead * Config::kGroup + (item().firstQuery + query) % Config::kGroup;
  }
  static MPK_DEVICE U32 firstSeenBy(U32 position) {
    return Config::kWindow == 0 ? 0 : larger(position + 1, Config::kWindow) - Config::kWindow;
  }

  MPK_DEVICE Lines queries() const { return {swizzledMemory<Config>(context)}; }
  /// Those of the tile that has `position`, from its line on. The values' panels follow the keys'.
  MPK_DEVICE Lines keys(U32 position) const {
    return queries().from(layout().firstSlotLine() +
                          position / Config::kTilePositions % 2 * layout().slotLines() +
                          position % Config::kTilePositions);
  }

  /// For one thread. Makes the member's item of that round the current one, with no queries if none
  /// is left. A sequence's last queries come first, since they see the most, and every other round
  /// is dealt backwards, so that members get equal work.
  MPK_DEVICE void deal(U32 round) const {
    constexpr U32 kItemsPerBlock = Config::kKvHeads * layout().valueParts();
    const Step &step = context.step();
    const TeamWork &team = context.task.team;
    U32 size = Config::kBlockQueries;
    while (size > kGroupRows &&
           step.rowCount * Config::kGroup * kItemsPerBlock <= size / 2 * team.members)
      size /= 2;
    U32 index =
        round * team.members + (round % 2 == 0 ? team.member : team.members - 1 - team.member);
    U32 passed = index / kItemsPerBlock * size;
    item().queries = 0;
#pragma unroll 1
    for (U32 number = 0; number < step.segmentCount; ++number) {
      U32 all = step.segment[number].rowCount * Config::kGroup;
      if (passed >= all) {
        passed -= (all + size - 1) & -size;
        continue;
      }
      U32 count = smaller(all - passed, size);
      item() = {number,
                index % Config::kKvHeads,
                index % kItemsPerBlock / Config::kKvHeads * Config::kValueDimensions,
                all - passed - count,
                count,
                {}};
      item().positions = {firstSeenBy(positionOf(0)), positionOf(count - 1) + 1};
      return;
    }
  }

  MPK_DEVICE void requestQueries() const {
    constexpr U32 kHeadBytes = PromptAttentionLayout::queryPitch(Config::kHeadSize) * Cache::kBytes;
#pragma unroll 1
    for (U32 query = ownLine(); query < roundUp(item().queries, kUnitQueries);
         query += kLinesAtOnce) {
      U32 real = smaller(query, item().queries - 1);
      requestHead<layout().keyPanels(), Config::kBlockQueries>(
          queries(), query, context.row(Config::kQuery, rowOf(real)) + headOf(real) * kHeadBytes, 0,
          true);
    }
    ptx::syncWarp();
  }

  /// Positions that no query sees are zeroed, so that NaNs in unused slots cannot leak.
  MPK_DEVICE void requestTile(U32 first) const {
    Range seen = item().positions;
    U32 lines = smaller(roundUp(seen.end - first, layout().runPositions()), Config::kTilePositions);
#pragma unroll 1
    for (U32 line = ownLine(); line < lines; line += kLinesAtOnce) {
      U32 position = smaller(larger(first + line, seen.begin), seen.end - 1);
      PagedCache<Config> cache{context, segment(), item().kvHead};
      U32 page = cache.pageOf(position);
      requestHead<layout().keyPanels(), Config::kTilePositions>(
          keys(first), line, cache.slotOf(Config::kKeyCache, page, position), 0,
          position == first + line);
      requestHead<layout().valuePanels(), Config::kTilePositions>(
          keys(first).from(layout().keyPanels() * Config::kTilePositions), line,
          cache.slotOf(Config::kValueCache, page, position),
          layout().valueParts() == 1 ? 0 : item().firstDimension, position == first + line);
    }
    ptx::syncWarp();
  }

  /// All threads' requests have then landed.
  static MPK_DEVICE void await() {
    ptx::awaitAllCopies();
    if constexpr (Config::kUsesWarpgroups)
      ptx::fenceSharedForBulkCopies();
    ptx::syncBlock();
  }

private:
  static constexpr U32 kLinesAtOnce = kThreads / Lines::kPieces;

  MPK_DEVICE U32 ownLine() const { return context.thread / Lines::kPieces; }

  /// This thread's piece of each panel, with zeros past the head's end.
  template <U32 Panels, U32 PanelLines>
  MPK_DEVICE void requestHead(Lines lines, U32 line, U64 head, U32 firstDimension,
                              bool isReal) const {
    constexpr U32 kHeadBytes = Config::kHeadSize * Cache::kBytes;
    constexpr bool kIsWhole = Config::kHeadSize % Config::kValueDimensions == 0;
    U32 piece = context.thread % Lines::kPieces;
#pragma unroll
    for (U32 panel = 0; panel < Panels; ++panel) {
      U32 offset = firstDimension * Cache::kBytes + panel * kLineBytes + piece * 16;
      bool isInHead = kIsWhole || offset < kHeadBytes;
      U32 bytes = kIsWhole ? 16 : smaller(kHeadBytes - offset, 16);
      ptx::copyAsync(lines.from(panel * PanelLines).piece(line, piece),
                     head + (isInHead ? offset : 0), isReal && isInHead ? bytes : 0);
    }
  }

  TaskContext context;
};

} // namespace mpk::device

#endif
