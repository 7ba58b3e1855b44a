#ifndef MPK_RUNTIME_DEVICE_TASKS_APPEND_CUH
#define MPK_RUNTIME_DEVICE_TASKS_APPEND_CUH

#include "runtime/device/tasks/AttentionHead.cuh"
#include "runtime/device/tasks/PagedCache.cuh"
#include "runtime/device/tasks/PromptAttentionLayout.h"

namespace mpk::device {

/// Applies the norms and rotary to a prompt's queries and keys. The queries go to `output` in the
/// cache's type, and the keys and values into the cache.
template <typename Config>
struct AppendTask {
  static constexpr U32 kSharedBytes = 0;

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    constexpr U32 kQueryBatches = divideUp(Config::kQueryHeads, kBatch);
    constexpr U32 kKvBatches = divideUp(Config::kKvHeads, kBatch);
    constexpr U32 kBatches = kQueryBatches + 2 * kKvBatches;
    Range rows = context.ownRows(context.step().rowCount);
#pragma unroll 1
    for (U32 item = rows.begin * kBatches + context.warp(); item < rows.end * kBatches;
         item += kWarps) {
      U32 batch = item % kBatches;
      Part part = batch < kQueryBatches                ? Part::Queries
                  : batch < kQueryBatches + kKvBatches ? Part::Keys
                                                       : Part::Values;
      transform(context, item / kBatches, part,
                kBatch * (part == Part::Queries ? batch : (batch - kQueryBatches) % kKvBatches));
    }
    return true;
  }

private:
  using Head = WarpHead<Config>;
  using Cache = typename Config::Cache;
  enum class Part { Queries, Keys, Values };

  /// The heads that a warp has in flight.
  static constexpr U32 kBatch = smaller(Config::kKvHeads, Config::kHeadSize > 128 ? 2 : 4);

  static MPK_DEVICE void transform(const TaskContext &context, U32 row, Part part, U32 firstHead) {
    bool isQueries = part == Part::Queries;
    U32 heads = isQueries ? Config::kQueryHeads : Config::kKvHeads;
    const Segment &segment = segmentOf(context.step(), row);
    U32 position = segment.firstPosition + row - segment.firstRow;
    PagedCache<Config> cache{context, segment, firstHead};

    U64 source = context.row(isQueries            ? Config::kQuery
                             : part == Part::Keys ? Config::kKey
                                                  : Config::kValue,
                             row);
    Head batch[kBatch];
#pragma unroll
    for (U32 i = 0; i < kBatch; ++i)
      batch[i] = Head::template load<F32>(source + smaller(firstHead + i, heads - 1) *
                                                       Config::kHeadSize * F32::kBytes,
                                          context.lane());
    U32 page = cache.pageOf(position);
    if (part != Part::Values) {
      Head angle =
          Head::template load<typename Config::Rotary>(cache.anglesOf(position), context.lane());
      using QueryNorm = typename Config::QueryNorm;
      using KeyNorm = typename Config::KeyNorm;
      if (isQueries ? kPresent<QueryNorm> : kPresent<KeyNorm>) {
        Head weight =
            isQueries
                ? Head::template load<QueryNorm>(context.address(Config::kQueryNorm),
                                                 context.lane())
                : Head::template load<KeyNorm>(context.address(Config::kKeyNorm), context.lane());
#pragma unroll
        for (Head &head : batch)
          head.normalise(weight);
      }
      if constexpr (kPresent<typename Config::Rotary>) {
#pragma unroll
        for (Head &head : batch)
          head.rotate(angle);
      }
    }

    constexpr U32 kQueryBytes =
        PromptAttentionLayout::queryPitch(Config::kHeadSize) * Cache::kBytes;
    U64 destination =
        isQueries ? context.row(Config::kOutput, row) + firstHead * kQueryBytes
                  : cache.slotOf(part == Part::Keys ? Config::kKeyCache : Config::kValueCache, page,
                                 position);
    U32 stride = isQueries ? kQueryBytes : context.task.innerStride[1];
#pragma unroll
    for (U32 index = 0; index < kBatch; ++index)
      if (firstHead + index < heads)
        Head::forEachElement(context.lane(), [&](U32 i, U32 half, U32 dimension) {
          storeElement<Cache>(destination + U64(index) * stride, dimension,
                              batch[index].pair[i][half]);
        });
  }
};

} // namespace mpk::device

#endif
