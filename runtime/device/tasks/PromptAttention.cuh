// Causal attention for a prompt's rows, whose keys and values are in the paged cache already.
//
// PromptAttentionLayout.h defines the words used here.

#ifndef MPK_RUNTIME_DEVICE_TASKS_PROMPTATTENTION_CUH
#define MPK_RUNTIME_DEVICE_TASKS_PROMPTATTENTION_CUH

#include "runtime/device/SpareRegisters.cuh"
#include "runtime/device/tasks/AttentionShape.cuh"
#include "runtime/device/tasks/PromptAttentionProducts.cuh"

namespace mpk::device {

/// An online softmax for one warp's queries, of which a lane has two. Scores stay in registers.
template <typename Inputs>
class RunningAttention {
  using Config = typename Inputs::Config;
  using Products = PromptAttentionProducts<Inputs>;
  using Scores = typename Products::Scores;
  static constexpr U32 kRun = Products::kRun;
  static constexpr U32 kUnit = Inputs::kUnitQueries;

public:
  /// Takes the runs of a tile that any of the queries which multiply with this warp's can see.
  MPK_DEVICE void addTile(const TaskContext &context, U32 tile) {
    Inputs inputs(context);
    U32 firstQuery = ptx::valueOfLane(warpQuery(context) / kUnit * kUnit, 0);
    if (firstQuery >= inputs.item().queries)
      return;
    U32 earliest = inputs.positionOf(firstQuery);
    U32 latest = inputs.positionOf(smaller(firstQuery + kUnit, inputs.item().queries) - 1);
    U32 end = smaller(tile + Config::kTilePositions, latest + 1);
#pragma unroll 1
    for (U32 run = larger(tile, Inputs::firstSeenBy(earliest) / kRun * kRun); run < end;
         run += kRun) {
      Scores scores;
      Products::score(scores, inputs.queries().from(firstQuery), inputs.keys(run),
                      context.afresh().lane());
      if constexpr (!kIsLinear)
        forEachScore(scores, [](U32, U32, float &score) {
          score = Config::Cap::apply(score * Config::kScale);
        });
      if (run + kRun - 1 > earliest || run < Inputs::firstSeenBy(latest))
        mask(context.afresh(), scores, run);
      weigh(scores);
      Products::accumulate(outputs, scores, inputs.keys(run), context.afresh().lane());
    }
  }

  MPK_DEVICE void store(const TaskContext &context) const {
    using Output = typename Config::Output;
    Inputs inputs(context);
    U32 first = inputs.item().firstDimension + Accumulator::column(context.lane(), 0);
#pragma unroll
    for (U32 which = 0; which < 2; ++which) {
      float scale = ptx::reciprocal(warpSum<4>(sums[which]));
      if (U32 query = ownQuery(context, which); query < inputs.item().queries) {
        U64 head = context.row(Config::kOutput, inputs.rowOf(query)) +
                   (inputs.headOf(query) * Config::kHeadSize + first) * Output::kBytes;
#pragma unroll
        for (U32 i = 0; 8 * i < smaller(Config::kValueDimensions, Config::kHeadSize); ++i)
          if (Config::kHeadSize % Config::kValueDimensions == 0 ||
              first + 8 * i < Config::kHeadSize)
            storeTwoElements<Output>(head, 8 * i, outputs[i].value[2 * which] * scale,
                                     outputs[i].value[2 * which + 1] * scale);
      }
      ptx::syncWarp();
    }
  }

private:
  /// Whether scores order as their products do, so that the scale can wait for the exponential.
  static constexpr bool kIsLinear = kSame<typename Config::Cap, Identity> && Config::kScale > 0;
  static constexpr float kFactor = kIsLinear ? Config::kScale * kLog2E : kLog2E;
  /// A query's maximum moves only for a score that is so much greater, in powers of two. That
  /// spares most runs the rescaling, and weights still fit f16.
  static constexpr float kHeadroom = 8;

  static MPK_DEVICE U32 warpQuery(const TaskContext &context) {
    return context.warp() * PromptAttentionLayout::kWarpQueries;
  }
  static MPK_DEVICE U32 ownQuery(const TaskContext &context, U32 which) {
    return warpQuery(context) + Accumulator::row(context.lane(), 2 * which);
  }

  /// Calls `visit(which query, position after the lane's first, score)`.
  template <typename Visit>
  static MPK_DEVICE void forEachScore(Scores &scores, Visit visit) {
#pragma unroll
    for (U32 tile = 0; tile < kRun / 8; ++tile)
#pragma unroll
      for (U32 i = 0; i < 4; ++i)
        visit(i / 2, 8 * tile + i % 2, scores[tile].value[i]);
  }

  static MPK_DEVICE void mask(const TaskContext &context, Scores &scores, U32 run) {
    U32 first = run + Accumulator::column(context.lane(), 0);
    int ahead[2];
#pragma unroll
    for (U32 which = 0; which < 2; ++which)
      ahead[which] = int(Inputs(context).positionOf(ownQuery(context, which)) - first);
    forEachScore(scores, [&](U32 which, U32 offset, float &score) {
      bool isSeen = Config::kWindow == 0 ? int(offset) <= ahead[which]
                                         : ahead[which] - offset < Config::kWindow;
      score = isSeen ? score : ptx::asFloat(0xff800000);
    });
  }

  /// Turns scores into weights. A run that a query does not see leaves its state exactly as it was.
  MPK_DEVICE void weigh(Scores &scores) {
    float greatest[2] = {scores[0].value[0], scores[0].value[2]};
    forEachScore(scores, [&](U32 which, U32, float &score) {
      greatest[which] = ptx::max(greatest[which], score);
    });
    auto rises = [&](U32 which) { return greatest[which] * kFactor > maxima[which] + kHeadroom; };
    if (ptx::ballot(rises(0) || rises(1)) != 0) {
#pragma unroll
      for (U32 which = 0; which < 2; ++which) {
#pragma unroll
        for (U32 distance = 1; distance < 4; distance *= 2)
          greatest[which] =
              ptx::max(greatest[which],
                       ptx::asFloat(ptx::exchangeXor(ptx::asBits(greatest[which]), distance)));
        float maximum = greatest[which] * kFactor;
        float decay = rises(which) ? ptx::exp2(maxima[which] - maximum) : 1;
        maxima[which] = rises(which) ? maximum : maxima[which];
        sums[which] *= decay;
#pragma unroll
        for (Accumulator &tile : outputs) {
          tile.value[2 * which] *= decay;
          tile.value[2 * which + 1] *= decay;
        }
      }
    }
    forEachScore(scores, [&](U32 which, U32, float &score) {
      score = ptx::exp2(ptx::fma(score, kFactor, -maxima[which]));
      sums[which] += score;
    });
  }

  typename Products::Outputs outputs = {};
  float maxima[2] = {kNoScore, kNoScore};
  /// Of this lane's weights.
  float sums[2] = {};
};

template <typename Config>
struct PromptAttentionTask {
  using Inputs = PromptAttentionInputs<Config>;
  static constexpr U32 kSharedBytes = Inputs::layout().sharedBytes();

  static MPK_DEVICE bool run(const TaskContext &context) {
    constexpr U32 kTile = Config::kTilePositions;
    if (!context.awaitInputs())
      return false;
    auto inputs = [&] { return Inputs(context.afresh()); };
    if (context.thread == 0)
      context.worker.ticket = 0;
    ptx::syncWarp();
    using Registers = SpareRegisters<Config::kUsesWarpgroups && Config::kLiesOverRing>;
    Registers::borrow();
#pragma unroll 1
    for (;;) {
      if (ptx::threadIndex() == 0)
        inputs().deal(context.worker.ticket++);
      ptx::syncWarp();
      ptx::syncBlock();
      if (inputs().item().queries == 0)
        break;

      U32 tile = inputs().item().positions.begin / kTile * kTile;
      inputs().requestQueries();
      inputs().requestTile(tile);
      RunningAttention<Inputs> attention;
#pragma unroll 1
      for (; tile < inputs().item().positions.end; tile += kTile) {
        Inputs::await();
        if (tile + kTile < inputs().item().positions.end)
          inputs().requestTile(tile + kTile);
        attention.addTile(context.afresh(), tile);
      }
      attention.store(context.afresh());
      ptx::syncBlock();
    }
    Registers::giveBack();
    return true;
  }
};

} // namespace mpk::device

#endif
