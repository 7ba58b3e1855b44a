#ifndef MPK_RUNTIME_DEVICE_TASKS_ATTENTION_CUH
#define MPK_RUNTIME_DEVICE_TASKS_ATTENTION_CUH

#include "runtime/device/tasks/AttentionInputs.cuh"
#include "runtime/device/tasks/AttentionWork.cuh"

namespace mpk::device {

/// Online softmax for one block of queries. Queries are `mma`'s 8-wide operand, so decode wastes
/// little of it, and no sum is shared between warps, so it does not matter which warp takes what.
template <typename Shape>
class AttentionBody {
  using Config = typename Shape::Config;
  using Cache = typename Config::Cache;

public:
  MPK_DEVICE AttentionBody(const TaskContext &context, const QueryBlock &block)
      : context(context), block(block) {}

  /// With `isStaged`, the block before had one tile, which is still in shared memory.
  MPK_DEVICE bool run(bool mustWait, bool isStaged) const {
    if (!mustWait)
      ptx::syncBlock();
    // Earlier steps wrote these positions, so they are requested before the wait.
    typename AttentionInputs<Shape>::Pages pages = {};
    U32 tile = Shape::firstTile(block.segment, block.split);
    if (!isStaged) {
      pages = inputs().findPages(tile);
      inputs().requestCached(CachePart::Keys, tile, pages);
      inputs().requestCached(CachePart::Values, tile, pages);
      inputs().prefetchConstants();
    }
    if (mustWait && !context.awaitInputs())
      return false;
    inputs().prepareQueries();
    context.mark(Mark::Streaming);

    Outputs outputs = {};
    // The next keys arrive while these values are used, and the next values with the next keys.
#pragma unroll 1
    for (;; ++tile) {
      U32 firstPosition = Shape::tilePosition(block.split, tile);
      U32 positions = smaller(Shape::kTile, roundUp(block.endPosition - firstPosition, 16));
      bool isLast = Shape::tilePosition(block.split, tile + 1) >= block.endPosition;
      if (!isLast)
        pages = inputs().findPages(tile + 1);
      inputs().template appendNew<CachePart::Keys>(tile);
      inputs().template appendNew<CachePart::Values>(tile);
      ptx::awaitAllButLastCopyGroup();
      ptx::syncBlock();
      afresh().score(positions);
      ptx::syncBlock();
      if (isLast)
        ptx::commitCopies();
      else
        inputs().requestCached(CachePart::Keys, tile + 1, pages);
      afresh().weigh(firstPosition);
      ptx::awaitAllButLastCopyGroup();
      ptx::syncBlock();
      afresh().accumulate(outputs, positions);
      if (isLast)
        break;
      ptx::syncBlock();
      inputs().requestCached(CachePart::Values, tile + 1, pages);
    }
    context.mark(Mark::Streamed);
    afresh().finish(outputs);
    return true;
  }

private:
  static constexpr U32 kPositionTiles = Shape::kTile / 16;
  static constexpr U32 kHeadTiles = Shape::kPaddedHead / 16;
  /// Outputs of 16 dimensions by 8 queries that one warp keeps.
  static constexpr U32 kOutputTiles = divideUp(kHeadTiles * Shape::kQueries / 8, kWarps);
  using Outputs = Accumulator[kOutputTiles];

  MPK_DEVICE AttentionInputs<Shape> inputs() const { return {context.afresh(), block}; }

  MPK_DEVICE AttentionBody afresh() const { return {context.afresh(), block}; }

  MPK_DEVICE U32 positionOf(U32 query) const {
    return block.segment.firstPosition + (block.first + query) / Config::kGroup;
  }

  /// Lanes past the last query repeat it, into sums that are never stored.
  MPK_DEVICE FragmentB<Cache> loadQueries(SharedTile<Cache> tile, U32 first, U32 column) const {
    return FragmentB<Cache>::load(tile.from(0, column), first, block.count - 1, context.lane());
  }

  /// In powers of two.
  static MPK_DEVICE float scoreOf(float product) {
    if constexpr (kSame<typename Config::Cap, Identity>)
      return product * (Config::kScale * kLog2E);
    else
      return Config::Cap::apply(product * Config::kScale) * kLog2E;
  }

  MPK_DEVICE bool sees(U32 query, U32 position) const {
    return position <= positionOf(query) &&
           (Config::kWindow == 0 || position + Config::kWindow > positionOf(query));
  }

  MPK_DEVICE void score(U32 positions) const {
    auto keys = Shape::staged(context, CachePart::Keys);
#pragma unroll 1
    for (U32 item = context.warp(); item / kPositionTiles * 8 < block.count; item += kWarps) {
      U32 firstQuery = item / kPositionTiles * 8;
      U32 firstKey = item % kPositionTiles * 16;
      if (firstKey >= positions)
        continue;
      // Two sums halve the chain of dependent products.
      Accumulator sums[2] = {};
#pragma unroll 4
      for (U32 first = 0; first < Shape::kPaddedHead; first += 2 * kMmaDepth<Cache>)
#pragma unroll
        for (U32 which = 0; which < 2; ++which)
          if (U32 dimension = first + which * kMmaDepth<Cache>; dimension < Shape::kPaddedHead)
            mmaUnrounded<Config::kPrecise>(
                sums[which], FragmentA<Cache>::load(keys.from(firstKey, dimension), context.lane()),
                loadQueries(Shape::queries(context), firstQuery, dimension));
      sums[0].add(sums[1]);
      sums[0].forEach(context.lane(), [&](U32 key, U32 query, float product) {
        Shape::scores(context).from(firstQuery, firstKey)(query, key) = scoreOf(product);
      });
    }
  }

  /// Turns scores into weights. A tile that a query does not see leaves its state exactly as it
  /// was.
  MPK_DEVICE void weigh(U32 firstPosition) const {
    constexpr U32 kPerLane = divideUp(Shape::kTile, kWarpSize);
#pragma unroll 1
    for (U32 query = context.warp(); query < block.count; query += kWarps) {
      Softmax state = Shape::softmax(context, query);
      float scores[kPerLane];
      bool seen[kPerLane];
      float maximum = state.maximum;
#pragma unroll
      for (U32 i = 0; i < kPerLane; ++i) {
        U32 index = i * kWarpSize + context.lane();
        seen[i] = index < Shape::kTile && sees(query, firstPosition + index);
        scores[i] = seen[i] ? Shape::scores(context)(query, index) : kNoScore;
        maximum = ptx::max(maximum, scores[i]);
      }
      ptx::syncWarp();
      maximum = warpMax(maximum);

      float sum = 0;
#pragma unroll
      for (U32 i = 0; i < kPerLane; ++i) {
        U32 index = i * kWarpSize + context.lane();
        if (index < Shape::kTile)
          sum += Shape::weights(context).store(query, index,
                                               seen[i] ? ptx::exp2(scores[i] - maximum) : 0);
      }
      sum = warpSum(sum);
      float decay = maximum == state.maximum ? 1 : ptx::exp2(state.maximum - maximum);
      if (context.lane() == 0)
        Shape::softmax(context, query) = {maximum, ptx::fma(state.sum, decay, sum), decay};
      ptx::syncWarp();
    }
  }

  template <typename Visit>
  MPK_DEVICE void forEachOutputTile(Outputs &outputs, Visit visit) const {
#pragma unroll
    for (U32 i = 0; i < kOutputTiles; ++i) {
      U32 item = i * kWarps + context.warp();
      U32 firstQuery = item / kHeadTiles * 8;
      if (firstQuery >= block.count)
        break;
      visit(outputs[i], firstQuery, item % kHeadTiles * 16);
    }
  }

  MPK_DEVICE void accumulate(Outputs &outputs, U32 positions) const {
    auto values = Shape::staged(context, CachePart::Values);
    forEachOutputTile(outputs, [&](Accumulator &sum, U32 firstQuery, U32 firstDimension) {
      sum.forEach(context.lane(), [&](U32 /*dimension*/, U32 query, float &output) {
        output *= Shape::softmax(context, smaller(firstQuery + query, block.count - 1)).decay;
      });
#pragma unroll 4
      for (U32 position = 0; position < positions; position += kMmaDepth<Cache>)
        mmaUnrounded<Config::kPrecise>(
            sum,
            FragmentA<Cache>::loadTransposed(values.from(position, firstDimension), context.lane()),
            loadQueries(Shape::weights(context), firstQuery, position));
    });
  }

  MPK_DEVICE void finish(Outputs &outputs) const {
    forEachOutputTile(outputs, [&](Accumulator &sum, U32 firstQuery, U32 firstDimension) {
      sum.forEachColumn(context.lane(), [&](U32 dimension, U32 query, float upper, float lower) {
        if (firstQuery + query < block.count)
          store(firstQuery + query, firstDimension + dimension, upper, lower);
      });
    });
    ptx::syncWarp();
  }

  /// Stores two dimensions, eight apart.
  MPK_DEVICE void store(U32 query, U32 dimension, float first, float second) const {
    U32 row = block.segment.firstRow + (block.first + query) / Config::kGroup;
    U32 headInGroup = (block.first + query) % Config::kGroup;
    const auto &state = Shape::softmax(context, query);
    if (!skipsMerge<Config>(context.step(), positionOf(query))) {
      using Layout = PartialLayout<Config>;
      U64 partial = context.row(Config::kPartials, row) +
                    Layout::offset(block.kvHead, block.split, headInGroup);
      storePair<F32>(partial, dimension, first, second);
      if (dimension == 0)
        ptx::storePair(partial + Layout::kStatisticsOffset, ptx::asBits(state.maximum),
                       ptx::asBits(state.sum));
    } else if (block.split == 0) {
      using Output = typename Config::Output;
      U32 head = block.kvHead * Config::kGroup + headInGroup;
      float scale = ptx::reciprocal(state.sum);
      storePair<Output>(context.row(Config::kOutput, row) +
                            head * Config::kHeadSize * Output::kBytes,
                        dimension, first * scale, second * scale);
    }
  }

  template <typename T>
  static MPK_DEVICE void storePair(U64 head, U32 dimension, float first, float second) {
    constexpr bool kIsWhole = Config::kHeadSize == Shape::kPaddedHead;
    if (kIsWhole || dimension < Config::kHeadSize)
      storeElement<T>(head, dimension, first);
    if (kIsWhole || dimension + 8 < Config::kHeadSize)
      storeElement<T>(head, dimension + 8, second);
  }

  TaskContext context;
  const QueryBlock &block;
};

/// Causal attention over the paged cache for one KV head (tile 0) in one split (tile 1), or in
/// those that it steals.
template <typename Config>
struct AttentionTask {
  using Shape = AttentionShape<Config>;
  static constexpr U32 kSharedBytes = Shape::layout().sharedBytes();

  static MPK_DEVICE bool run(const TaskContext &context) {
    U32 kvHead = context.task.tile[0].begin;
    bool mustWait = true;
#pragma unroll 1
    for (U32 ticket = context.task.tile[1].begin;;
         ticket = AttentionWork<Config>::next(context, ticket)) {
      auto [index, split] = AttentionWork<Config>::begin(context.afresh(), ticket);
      if (index >= context.step().segmentCount)
        break;
      const Segment &segment = context.step().segment[index];
      U32 cachedEnd = segment.firstPosition;
      U32 firstTile = Shape::firstTile(segment, split);
      // The last queries go first: they pass every new position, and append them for the others.
#pragma unroll 1
      for (U32 end = segment.rowCount * Config::kGroup; end > 0;) {
        U32 first = end - smaller(end, Shape::kQueries);
        U32 endPosition = segment.firstPosition + divideUp(end, Config::kGroup);
        if (Shape::tilePosition(split, firstTile) >= endPosition)
          break;
        QueryBlock block{segment,
                         kvHead,
                         split,
                         first,
                         end - first,
                         endPosition,
                         smaller(cachedEnd, endPosition)};
        bool isStaged = cachedEnd != segment.firstPosition &&
                        Shape::tilePosition(split, firstTile + 1) >= cachedEnd;
        if (!AttentionBody<Shape>(context, block).run(mustWait, isStaged))
          return false;
        mustWait = false;
        cachedEnd = endPosition;
        end = first;
      }
    }
    return !mustWait || context.awaitInputs();
  }
};

} // namespace mpk::device

#endif
