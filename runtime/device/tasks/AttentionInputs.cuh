#ifndef MPK_RUNTIME_DEVICE_TASKS_ATTENTIONINPUTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_ATTENTIONINPUTS_CUH

#include "runtime/device/tasks/AttentionHead.cuh"
#include "runtime/device/tasks/AttentionShape.cuh"

namespace mpk::device {

/// Brings attention's queries, keys and values into shared memory: old positions from the cache,
/// new ones through norm and rotary and on into the cache. Only one task of a step touches a
/// position, so the append needs no other SM.
template <typename Shape>
class AttentionInputs {
  using Config = typename Shape::Config;
  using Cache = typename Config::Cache;
  using Head = WarpHead<Config>;

  /// Half the warps copy the cache, while the first few work on the queries of a decode step. The
  /// event warp is not one, as it is still signalling.
  static constexpr U32 kCopyWarps = kWarps / 2;
  static constexpr U32 kFirstCopyWarp = 5;
  /// A warp copies a *group* of 16 positions at a time, with eight lanes to a position.
  static constexpr U32 kGroups = divideUp(Shape::kTile / 16, kCopyWarps);
  static constexpr U32 kPositionsPerLane = 4;
  static constexpr U32 kPagesPerGroup = Config::kPageSize % 16 == 0 ? 1 : kPositionsPerLane;

public:
  /// Those of the positions that one lane copies of one tile.
  struct Pages {
    U32 page[kGroups][kPagesPerGroup];
  };

  MPK_DEVICE AttentionInputs(const TaskContext &context, const QueryBlock &block)
      : context(context), block(block) {}

  static MPK_DEVICE bool copies(const TaskContext &context) {
    return context.warp() - kFirstCopyWarp < smaller(kCopyWarps, Shape::kTile / 16);
  }

  /// This and requestCached() are for the warps that copy.
  MPK_DEVICE Pages findPages(U32 tilePosition) const {
    Pages pages = {};
    forEachCopied<kPagesPerGroup>([&](U32 group, U32 i, U32 index) {
      U32 position = tilePosition + index;
      if (isNeeded(position, kPagesPerGroup == 1 ? position | 15 : position))
        pages.page[group][i] = pageOf(position);
    });
    return pages;
  }

  /// Starts copying a tile's cached positions. Positions before the window,
  /// and past the end as far as an `mma` reaches, are zeroed, so NaNs in unused slots cannot leak.
  MPK_DEVICE void requestCached(CachePart part, U32 tilePosition, const Pages &pages) const {
    constexpr U32 kRealBytes = Config::kHeadSize * Cache::kBytes;
    constexpr U32 kPaddedBytes = Shape::kPaddedHead * Cache::kBytes;
    Slots slots = slotsOf(part);
    forEachCopied<kPositionsPerLane>([&](U32 group, U32 i, U32 index) {
      U32 position = tilePosition + index;
      bool isCached = isNeeded(position, position);
      if (position >= block.cachedEnd &&
          (position < block.endPosition || position >= roundUp(block.endPosition, 16)))
        return;
      U64 slot = slots.at(pages.page[group][i % kPagesPerGroup], position);
      char *staged = Shape::staged(context, part).address(index);
#pragma unroll
      for (U32 first = 0; first < kPaddedBytes; first += 128) {
        U32 offset = first + context.lane() % 8 * 16;
        if (offset >= kPaddedBytes)
          break;
        U32 bytes = isCached && offset < kRealBytes ? smaller(16, kRealBytes - offset) : 0;
        ptx::copyAsync(staged + offset, slot + (offset < kRealBytes ? offset : 0), bytes);
      }
    });
  }

  /// The stream of weights has pushed these out of L2 since the last step.
  MPK_DEVICE void prefetchConstants() const {
    if (context.warp() != 0)
      return;
    prefetchHead<typename Config::QueryNorm>(context.address(Config::kQueryNorm));
    prefetchHead<typename Config::KeyNorm>(context.address(Config::kKeyNorm));
    prefetchHead<typename Config::Rotary>(anglesOf(block.endPosition - 1));
    ptx::syncWarp();
  }

  /// In decode, keys, values and queries fall to different warps.
  template <CachePart Part>
  MPK_DEVICE void appendNew(U32 tilePosition) const {
    constexpr U32 kFirstWarp = Part == CachePart::Keys ? kWarps - 3 : kWarps - 2;
    U32 end = smaller(tilePosition + Shape::kTile, block.endPosition);
#pragma unroll 1
    for (U32 position =
             larger(tilePosition, block.cachedEnd) + (kFirstWarp - context.warp()) % kWarps;
         position < end; position += kWarps) {
      U32 row = block.segment.firstRow + position - block.segment.firstPosition;
      U32 page = pageOf(position);
      Head head;
      if constexpr (Part == CachePart::Keys)
        head = transform<typename Config::KeyNorm>(context.row(Config::kKey, row),
                                                   Shape::kvHead(context),
                                                   context.address(Config::kKeyNorm), position);
      else
        head = loadHead<F32>(context.row(Config::kValue, row), Shape::kvHead(context));
      stage(head, Shape::staged(context, Part), position - tilePosition);
      U64 slot = slotsOf(Part).at(page, position);
      Head::forEachElement(context.lane(), [&](U32 i, U32 half, U32 dimension) {
        storeElement<Cache>(slot, dimension, head.pair[i][half]);
      });
    }
  }

  /// An SM's loads return in order, so without this they would wait for the tile's values.
  MPK_DEVICE void prefetchQueries() const {
    if (context.warp() >= block.count)
      return;
    U32 query = block.first + context.warp();
    U32 offset = query / Config::kGroup;
    U32 head = Shape::kvHead(context) * Config::kGroup + query % Config::kGroup;
    U32 dimension = smaller(context.lane() * 8, Config::kHeadSize - 1);
    ptx::prefetchToL1(context.row(Config::kQuery, block.segment.firstRow + offset) +
                      (head * Config::kHeadSize + dimension) * F32::kBytes);
    if constexpr (kPresent<typename Config::Rotary>)
      ptx::prefetchToL1(anglesOf(block.segment.firstPosition + offset) +
                        dimension * Config::Rotary::kBytes);
  }

  MPK_DEVICE void prepareQueries() const {
#pragma unroll 1
    for (U32 index = context.warp(); index < block.count; index += kWarps) {
      U32 offset = (block.first + index) / Config::kGroup;
      U32 head = Shape::kvHead(context) * Config::kGroup + (block.first + index) % Config::kGroup;
      Head query = transform<typename Config::QueryNorm>(
          context.row(Config::kQuery, block.segment.firstRow + offset), head,
          context.address(Config::kQueryNorm), block.segment.firstPosition + offset);
      if (context.lane() == 0)
        Shape::softmax(context, index) = {kNoScore, 0, 0};
      stage(query, Shape::queries(context), index);
    }
  }

private:
  /// The first `Count` of this lane's positions in each group, as indices into the tile.
  template <U32 Count, typename Visit>
  MPK_DEVICE void forEachCopied(Visit visit) const {
    U32 warp = context.warp() - kFirstCopyWarp;
#pragma unroll
    for (U32 group = 0; group < kGroups; ++group)
#pragma unroll
      for (U32 i = 0; i < Count; ++i)
        visit(group, i, (group * kCopyWarps + warp) * 16 + i * 4 + context.lane() / 8);
    ptx::syncWarp();
  }

  /// Whether any position from `first` to `last` may have to be read from the cache.
  MPK_DEVICE bool isNeeded(U32 first, U32 last) const {
    return first < block.cachedEnd &&
           (Config::kWindow == 0 || last >= Shape::windowStart(block.segment));
  }

  /// A table may start with rows for the sequences that stay short.
  MPK_DEVICE U64 anglesOf(U32 position) const {
    const Step &step = context.step();
    bool isLong =
        Config::kShortPositions != 0 && step.reach[block.segmentIndex] > Config::kShortPositions;
    return context.row(Config::kRotary, position + (isLong ? Config::kShortPositions : 0));
  }

  MPK_DEVICE U32 pageOf(U32 position) const {
    return ptx::loadWord(context.launch.cacheGroups[Config::kCacheGroup].blockTable +
                         U64(block.segment.pages + position / Config::kPageSize) * sizeof(U32));
  }

  /// The task's head in a cache. Each copy would otherwise read the descriptor again.
  struct Slots {
    U64 head;
    U32 pageStride;
    U32 positionStride;

    MPK_DEVICE U64 at(U32 page, U32 position) const {
      return head + U64(page) * pageStride + U64(position % Config::kPageSize) * positionStride;
    }
  };

  MPK_DEVICE Slots slotsOf(CachePart part) const {
    const TaskDescriptor &task = context.task;
    U32 operand = part == CachePart::Keys ? Config::kKeyCache : Config::kValueCache;
    return {task.address[operand] + U64(Shape::kvHead(context)) * task.innerStride[1],
            task.stride[operand], task.innerStride[0]};
  }

  template <typename T>
  MPK_DEVICE Head loadHead(U64 row, U32 index) const {
    return Head::template load<T>(row + index * Config::kHeadSize * T::kBytes, context.lane());
  }

  template <typename T>
  MPK_DEVICE void prefetchHead(U64 head) const {
    if constexpr (kPresent<T>)
      if (U32 offset = context.lane() * 32; offset < Config::kHeadSize * T::kBytes)
        ptx::prefetchToL2(head + offset);
  }

  /// Loads a head and applies its norm and rotary. All loads come first, to share one round trip.
  template <typename NormWeight>
  MPK_DEVICE Head transform(U64 row, U32 index, U64 normWeight, U32 position) const {
    Head head = loadHead<F32>(row, index);
    Head weight = loadHead<NormWeight>(normWeight, 0);
    Head angle = loadHead<typename Config::Rotary>(anglesOf(position), 0);
    if constexpr (kPresent<NormWeight>)
      head.normalise(weight);
    if constexpr (kPresent<typename Config::Rotary>)
      head.rotate(angle);
    return head;
  }

  MPK_DEVICE void stage(const Head &head, SharedTile<Cache> tile, U32 row) const {
    if (Config::kHeadSize + context.lane() < Shape::kPaddedHead)
      tile.store(row, Config::kHeadSize + context.lane(), 0);
    Head::forEachElement(context.lane(), [&](U32 i, U32 half, U32 dimension) {
      tile.store(row, dimension, head.pair[i][half]);
    });
  }

  TaskContext context;
  QueryBlock block;
};

} // namespace mpk::device

#endif
