// What a prompt's experts need around their two tiled products. An *assignment* is one rank of one
// row. Assignments are grouped by expert, so that each expert's are consecutive rows of a product.
// Their order within a group may vary, and changes no bit.

#ifndef MPK_RUNTIME_DEVICE_TASKS_PROMPTEXPERTS_CUH
#define MPK_RUNTIME_DEVICE_TASKS_PROMPTEXPERTS_CUH

#include "runtime/device/tasks/ExpertChoice.cuh"
#include "runtime/device/tasks/TiledLayout.h"

namespace mpk::device {

static_assert(kMaxStackedMatrices <= kThreads, "a thread looks after each expert");

/// Chooses the experts of a member's rows. For each assignment, `output` has its number among the
/// member's for that expert, times kExperts, plus the expert; and then its weight. The member's row
/// of `counts` has how many it has for each expert.
template <typename Config>
struct RouteTask {
  static constexpr U32 kSharedBytes = Config::kExperts * sizeof(U32);

  static MPK_DEVICE bool run(const TaskContext &context) {
    auto *counts = reinterpret_cast<U32 *>(context.shared);
    if (context.thread < Config::kExperts)
      counts[context.thread] = 0;
    ptx::syncWarp();
    if (!context.awaitInputs())
      return false;
    Range rows = context.ownRows(context.step().rowCount);
#pragma unroll 1
    for (U32 row = rows.begin + context.warp(); row < rows.end; row += kWarps) {
      ExpertChoice<Config> choice(context, row);
      auto [expert, logit] = choice.choose();
      float weight = choice.weigh(logit);
      if (context.lane() < Config::kTopK)
        ptx::storePair(context.row(Config::kOutput, row) + context.lane() * sizeof(Words<2>),
                       ptx::incrementSharedRelaxedBlock(&counts[expert]) * Config::kExperts +
                           expert,
                       ptx::asBits(weight));
      ptx::syncWarp();
    }
    ptx::syncBlock();
    if (context.thread < Config::kExperts)
      ptx::storeWord(context.row(Config::kCounts, context.task.team.member) +
                         context.thread * sizeof(U32),
                     counts[context.thread]);
    return true;
  }
};

/// Copies a member's rows to their assignments' places in `output`, and writes those to `places`.
/// The first member also cuts the groups into `blocks`.
template <typename Config>
struct GroupTask {
  struct Shared {
    U32 totals[Config::kExperts];
    /// The place of the member's first assignment to each expert.
    U32 starts[Config::kExperts];
  };
  static constexpr U32 kSharedBytes = sizeof(Shared);

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    auto &shared = *reinterpret_cast<Shared *>(context.shared);
    bool hasExpert = context.thread < Config::kExperts;
    if (hasExpert)
      count(context, shared);
    ptx::syncWarp();
    ptx::syncBlock();
    if (hasExpert)
      place(context, shared);
    ptx::syncWarp();
    ptx::syncBlock();

    constexpr U32 kParts = divideUp(Config::kRowBytes, kPartBytes);
    Range rows = context.ownRows(context.step().rowCount);
#pragma unroll 1
    for (U32 item = rows.begin * kParts + context.warp(); item < rows.end * kParts; item += kWarps)
      copy(context, shared, item / kParts, item % kParts * kPartBytes);
    return true;
  }

private:
  static constexpr U32 kQuads = smaller(divideUp(Config::kRowBytes, 16 * kWarpSize), 4);
  /// What a warp loads of a row at once.
  static constexpr U32 kPartBytes = kQuads * 16 * kWarpSize;

  static MPK_DEVICE void count(const TaskContext &context, Shared &shared) {
    constexpr U32 kBatch = 16;
    const TeamWork &team = context.task.team;
    U32 total = 0;
    U32 before = 0;
#pragma unroll 1
    for (U32 first = 0; first < team.members; first += kBatch) {
      U32 counts[kBatch];
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i)
        counts[i] = loadBits<F32>(
            context.row(Config::kCounts, smaller(first + i, team.members - 1)), context.thread);
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i) {
        total += first + i < team.members ? counts[i] : 0;
        before += first + i < team.member ? counts[i] : 0;
      }
    }
    shared.totals[context.thread] = total;
    shared.starts[context.thread] = before;
  }

  static MPK_DEVICE void place(const TaskContext &context, Shared &shared) {
    U32 expert = context.thread;
    U32 blockRows =
        TiledLayout::blockRowsFor(context.step().rowCount * Config::kTopK, Config::kExperts);
    U32 shift = ptx::lowestBit(blockRows);
    U32 start = 0;
    U32 blocks = 0;
#pragma unroll 4
    for (U32 earlier = 0; earlier < expert; ++earlier) {
      start += shared.totals[earlier];
      blocks += (shared.totals[earlier] + blockRows - 1) >> shift;
    }
    shared.starts[expert] += start;
    if (context.task.team.member != 0)
      return;
#pragma unroll 1
    for (U32 done = 0; done < shared.totals[expert]; done += blockRows) {
      U32 rows = smaller(shared.totals[expert] - done, blockRows);
      const U32 entry[] = {start + done + rows, rows, expert, 0};
      ptx::storeQuad(context.row(Config::kBlocks, ++blocks), entry);
    }
    if (expert + 1 == Config::kExperts)
      ptx::storeWord(context.address(Config::kBlocks), blocks);
  }

  static MPK_DEVICE void copy(const TaskContext &context, const Shared &shared, U32 row,
                              U32 first) {
    U32 rank = smaller(context.lane(), Config::kTopK - 1);
    U32 choice = loadBits<F32>(context.row(Config::kChoices, row), 2 * rank);
    auto offsetOf = [&](U32 i) { return first + (i * kWarpSize + context.lane()) * 16; };
    Words<4> quads[kQuads];
#pragma unroll
    for (U32 i = 0; i < kQuads; ++i)
      quads[i] = ptx::loadQuad(context.row(Config::kInput, row) +
                               smaller(offsetOf(i), Config::kRowBytes - 16));
    U32 own = shared.starts[choice % Config::kExperts] + choice / Config::kExperts;
    if (first == 0 && context.lane() == rank)
      ptx::storeWord(context.row(Config::kPlaces, row) + rank * sizeof(U32), own);
#pragma unroll 1
    for (U32 other = 0; other < Config::kTopK; ++other) {
      ptx::syncWarp();
      U64 destination = context.row(Config::kOutput, ptx::valueOfLane(own, other));
#pragma unroll
      for (U32 i = 0; i < kQuads; ++i)
        if (offsetOf(i) < Config::kRowBytes)
          ptx::storeQuad(destination + offsetOf(i), quads[i].word);
    }
    ptx::syncWarp();
  }
};

/// output = residual + the weighted results of a row's assignments, summed in order of rank.
template <typename Config>
struct CombineTask {
  static constexpr U32 kSharedBytes = 0;

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    constexpr U32 kParts = divideUp(Config::kWidth, 4 * kWarpSize);
    Range rows = context.ownRows(context.step().rowCount);
#pragma unroll 1
    for (U32 item = rows.begin * kParts + context.warp(); item < rows.end * kParts; item += kWarps)
      combine(context, item / kParts, (item % kParts * kWarpSize + context.lane()) * 4);
    return true;
  }

private:
  using Four = Vector<F32, 4>;

  static MPK_DEVICE void combine(const TaskContext &context, U32 row, U32 column) {
    constexpr U32 kBatch = smaller(Config::kTopK, 8);
    U32 ownRank = smaller(context.lane(), Config::kTopK - 1);
    U32 place = loadBits<F32>(context.row(Config::kPlaces, row), ownRank);
    U32 weight = loadBits<F32>(context.row(Config::kChoices, row), 2 * ownRank + 1);
    Four residual = {};
    if constexpr (Config::kHasResidual)
      residual = Four::loadWithin<Config::kWidth>(context.row(Config::kResidual, row), column);
    float sums[4] = {};
#pragma unroll 1
    for (U32 first = 0; first < Config::kTopK; first += kBatch) {
      Four results[kBatch];
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i) {
        ptx::syncWarp();
        results[i] = Four::loadWithin<Config::kWidth>(
            context.row(Config::kInput, ptx::valueOfLane(place, first + i)), column);
      }
      ptx::syncWarp();
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i) {
        float factor = ptx::asFloat(ptx::valueOfLane(weight, first + i));
#pragma unroll
        for (U32 j = 0; j < 4; ++j)
          sums[j] = first + i < Config::kTopK ? ptx::fma(factor, results[i][j], sums[j]) : sums[j];
      }
    }
    Four output;
#pragma unroll
    for (U32 j = 0; j < 4; ++j)
      output.bits.word[j] = ptx::asBits(sums[j] + residual[j]);
    output.storeWithin<Config::kWidth>(context.row(Config::kOutput, row), column);
    ptx::syncWarp();
  }
};

} // namespace mpk::device

#endif
