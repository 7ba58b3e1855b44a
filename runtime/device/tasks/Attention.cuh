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

  static constexpr U32 kPositionTiles = Shape::kTile / 16;
  static constexpr U32 kHeadTiles = Shape::kPaddedHead / 16;
  /// Outputs of 16 dimensions by 8 queries that one warp keeps.
  static constexpr U32 kOutputTiles = divideUp(kHeadTiles * Shape::kQueries / 8, kWarps);

public:
  using Outputs = Accumulator[kOutputTiles];

  MPK_DEVICE AttentionBody(const TaskContext &context, const QueryBlock &block)
      : context(context), block(block) {}

  MPK_DEVICE void score(U32 firstPosition) const {
    U32 positions = positionsFrom(firstPosition);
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

  MPK_DEVICE void accumulate(Outputs &outputs, U32 firstPosition) const {
    U32 positions = positionsFrom(firstPosition);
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

  /// Stores the outputs, and clears them for the next block.
  MPK_DEVICE void finish(Outputs &outputs) const {
    forEachOutputTile(outputs, [&](Accumulator &sum, U32 firstQuery, U32 firstDimension) {
      sum.forEachColumn(context.lane(), [&](U32 dimension, U32 query, float upper, float lower) {
        if (firstQuery + query < block.count)
          store(firstQuery + query, firstDimension + dimension, upper, lower);
      });
      sum = {};
    });
    ptx::syncWarp();
  }

private:
  /// Those of a tile that `mma` must take.
  MPK_DEVICE U32 positionsFrom(U32 first) const {
    return smaller(Shape::kTile, roundUp(block.endPosition - first, 16));
  }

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

  /// Stores two dimensions, eight apart.
  MPK_DEVICE void store(U32 query, U32 dimension, float first, float second) const {
    U32 row = block.segment.firstRow + (block.first + query) / Config::kGroup;
    U32 headInGroup = (block.first + query) % Config::kGroup;
    const auto &state = Shape::softmax(context, query);
    if (!skipsMerge<Config>(context.step(), positionOf(query))) {
      using Layout = PartialLayout<Config>;
      U64 partial = context.row(Config::kPartials, row) +
                    Layout::offset(Shape::kvHead(context), block.split, headInGroup);
      storePair<F32>(partial, dimension, first, second);
      if (dimension == 0)
        ptx::storePair(partial + Layout::kStatisticsOffset, ptx::asBits(state.maximum),
                       ptx::asBits(state.sum));
    } else if (block.split == 0) {
      using Output = typename Config::Output;
      U32 head = Shape::kvHead(context) * Config::kGroup + headInGroup;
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
  QueryBlock block;
};

/// Causal attention over the paged cache for one KV head (tile 0) in one split (tile 1), or in
/// those that it steals.
template <typename Config>
struct AttentionTask {
  using Shape = AttentionShape<Config>;
  static constexpr U32 kSharedBytes = Shape::layout().sharedBytes();

  /// The next keys arrive while these values are used, and the next values with the next keys, also
  /// from one item to the next. Earlier steps wrote the cache, so the first come before the wait.
  ///
  /// In decode, different warps plan, copy and compute, so that between two barriers these overlap.
  static MPK_DEVICE bool run(const TaskContext &context) {
    AttentionWork<Shape> work(context);
    Pages pages = {};
    // The event warp is still signalling, and looks at no turn before the wait.
    static_assert(kEventWarp == kWarps - 1);
    if (context.warp() != kEventWarp) {
#pragma unroll 1
      for (U32 number = 0; number < 2; ++number) {
        if (context.warp() == kPlanningWarp) {
          work.steal(context);
          work.plan(context, number);
        }
        ptx::syncAllButLastWarp();
        if (number == 0) {
          pages = findPages(context, 0);
          request(context, CachePart::Keys, 0, pages);
        }
      }
      if (exists(context, 0))
        inputs(context, 0).prefetchConstants();
    }

    typename Body::Outputs outputs = {};
#pragma unroll 1
    for (U32 number = 0;; ++number) {
      // An SM's loads return in order, so those of the pages go before the values.
      Pages nextPages = findPages(context, number + 1);
      request(context, CachePart::Values, number, pages);
      pages = nextPages;
      if (number == 0) {
        if (!context.awaitInputs())
          return false;
        if (!exists(context, 0))
          return true;
      }
      const AttentionTurn &turn = Shape::turn(context, number);
      auto body = [&] { return Body(context.afresh(), turn.block); };
      if (turn.startsBlock)
        inputs(context, number).prepareQueries();
      if (number == 0)
        context.mark(Mark::Streaming);
      inputs(context, number).template appendNew<CachePart::Keys>(turn.position);
      inputs(context, number).template appendNew<CachePart::Values>(turn.position);
      if (context.warp() == kPlanningWarp)
        work.steal(context);

      ptx::awaitAllButLastCopyGroup();
      ptx::syncBlock();
      body().score(turn.position);
      ptx::syncBlock();
      if (Shape::turn(context, number + 1).startsBlock)
        inputs(context, number + 1).prefetchQueries();
      request(context, CachePart::Keys, number + 1, pages);
      body().weigh(turn.position);
      ptx::awaitAllButLastCopyGroup();
      ptx::syncBlock();
      body().accumulate(outputs, turn.position);
      bool isLast = !exists(context, number + 1);
      if (isLast)
        context.mark(Mark::Streamed);
      if (isLast || Shape::turn(context, number + 1).startsBlock)
        body().finish(outputs);
      if (isLast)
        return true;
      if (context.warp() == kPlanningWarp)
        work.plan(context.afresh(), number + 2);
      ptx::syncBlock();
    }
  }

private:
  using Inputs = AttentionInputs<Shape>;
  using Body = AttentionBody<Shape>;
  using Pages = typename Inputs::Pages;

  static constexpr U32 kPlanningWarp = kWarps - 2;

  static MPK_DEVICE bool exists(const TaskContext &context, U32 number) {
    return Shape::turn(context, number).block.count != 0;
  }

  static MPK_DEVICE Inputs inputs(const TaskContext &context, U32 number) {
    return {context.afresh(), Shape::turn(context, number).block};
  }

  static MPK_DEVICE bool copies(const TaskContext &context, U32 number) {
    return Inputs::copies(context) && Shape::turn(context, number).isCopied;
  }

  static MPK_DEVICE Pages findPages(const TaskContext &context, U32 number) {
    if (!copies(context, number))
      return {};
    return inputs(context, number).findPages(Shape::turn(context, number).position);
  }

  /// It is one group of copies, even if there is nothing to copy.
  static MPK_DEVICE void request(const TaskContext &context, CachePart part, U32 number,
                                 const Pages &pages) {
    if (copies(context, number))
      inputs(context, number).requestCached(part, Shape::turn(context, number).position, pages);
    ptx::commitCopies();
  }
};

} // namespace mpk::device

#endif
