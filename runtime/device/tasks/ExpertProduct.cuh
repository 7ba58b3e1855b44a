#ifndef MPK_RUNTIME_DEVICE_TASKS_EXPERTPRODUCT_CUH
#define MPK_RUNTIME_DEVICE_TASKS_EXPERTPRODUCT_CUH

#include "runtime/device/tasks/ExpertRouting.cuh"
#include "runtime/device/tasks/WeightRows.cuh"

namespace mpk::device {

/// How the experts' task divides its work, in LinearShape's words. A *unit* is one slice of one of
/// a pass's tiles, and a warp takes one unit of one expert at a time.
template <typename Config>
struct ExpertsShape {
  static constexpr U32 kTileColumns = Config::kCombines ? 16 : 8;
  static constexpr U32 kUnits = Config::kTiles * Config::kSlices;
  static constexpr U32 kPassColumns = Config::kTiles * kTileColumns;
  /// From one rank's hidden columns to the next's.
  static constexpr U32 kRankPitch = roundUp(Config::kCombines ? Config::kDepth : Config::kWidth, 8);

  static constexpr U32 kSumsOffset = sizeof(typename Routing<Config>::State);
  static constexpr U32 kSharedBytes = kSumsOffset + kUnits * Routing<Config>::kChoices * 16 * 4;

  static MPK_DEVICE float &sum(const TaskContext &context, U32 unit, U32 choice, U32 weightRow) {
    return reinterpret_cast<float *>(context.shared +
                                     kSumsOffset)[(choice * kUnits + unit) * 16 + weightRow];
  }

  /// An expert's gate comes before its up projection.
  static MPK_DEVICE U64 weightRow(const TaskContext &context, U32 expert, U32 column, bool isUp) {
    return context.row(ExpertsOperands::kWeight,
                       (Config::kCombines ? expert : 2 * expert + isUp) * Config::kWidth + column);
  }
};

/// One warp's product of one unit of an expert with all the rows that chose it, its *members*, so
/// that they share one reading of its weights. Those differ from warp to warp, so they are not
/// staged: a round loads them beside its weights. Between rounds their sums wait in shared memory.
template <typename Config>
class ExpertProduct : ExpertsOperands {
  using Shape = ExpertsShape<Config>;
  using Row = typename Config::Row;
  using Operand = typename Config::Operand;

  static constexpr U32 kSteps = Config::kSteps;
  static constexpr U32 kStepDepth = 4 * Row::kLaneDepth;
  static constexpr U32 kCycleDepth = Config::kSlices * kStepDepth;
  static constexpr bool kHasTail = Config::kDepth % (kSteps * kCycleDepth) != 0;
  static constexpr U32 kLaneColumns = 16 / Operand::kBytes;
  using Input = Vector<typename Config::Input, kLaneColumns>;
  /// Wider activations are loaded as they are needed, for want of registers.
  static constexpr bool kLoadsAhead = Input::kWords == 4;

public:
  MPK_DEVICE ExpertProduct(const TaskContext &context, U32 expert, U32 unit)
      : context(context), routing(context), expert(expert), unit(unit),
        members(routing.listMembers(expert)) {}

  MPK_DEVICE void run(U32 tileColumn) const {
    U64 address[2];
    bool wanted[2];
#pragma unroll
    for (U32 half = 0; half < 2; ++half) {
      U32 column = tileColumn + context.lane() / 4 + (Config::kCombines ? 8 * half : 0);
      wanted[half] = column < context.task.tile[0].end;
      address[half] = Shape::weightRow(context, expert, column, half != 0);
    }
    Row weights[kSteps][2] = {};
#pragma unroll 1
    for (U32 depth = unit % Config::kSlices * kStepDepth; depth < Config::kDepth;
         depth += kSteps * kCycleDepth) {
      U32 own = depth + context.lane() % 4 * Row::kLaneDepth;
#pragma unroll
      for (U32 step = 0; step < kSteps; ++step)
#pragma unroll
        for (U32 half = 0; half < 2; ++half)
          weights[step][half].template request<kHasTail>(wanted[half],
                                                         address[half] + own * Row::kColumnBytes +
                                                             step * kCycleDepth * Row::kColumnBytes,
                                                         own + step * kCycleDepth);
#pragma unroll 1
      for (U32 first = 0; first < members; first += kRowTile)
        addRound(weights, depth, first);
    }
  }

private:
  static_assert((Config::kSlices - 1) * kStepDepth < Config::kDepth, "every slice leaves sums");

  /// For the eight members from `first` on.
  MPK_DEVICE void addRound(Row (&weights)[kSteps][2], U32 depth, U32 first) const {
    U64 row = inputRow(first);
    Input ahead[kSteps * Row::kParts];
    if constexpr (kLoadsAhead)
#pragma unroll
      for (U32 i = 0; i < kSteps * Row::kParts; ++i)
        ahead[i] = loadInput(row, depth, i / Row::kParts, i % Row::kParts);
    float sum[4] = {};
    if (depth >= kCycleDepth)
      forEachSum(first, [&](U32 i, float &kept) { sum[i] = kept; });
#pragma unroll
    for (U32 step = 0; step < kSteps; ++step) {
      if (kHasTail && depth + step * kCycleDepth >= Config::kDepth)
        break;
      for (Row &half : weights[step])
        half.renew();
      TilePart<Config>::template forEach<kLoadsAhead ? Row::kParts : 1>(
          weights[step], context.lane(), [&](const TilePart<Config> &part, U32 index) {
            if constexpr (kLoadsAhead)
              multiply(sum, part, ahead[step * Row::kParts + index]);
            else
              multiply(sum, part, loadInput(row, depth, step, index));
          });
    }
    forEachSum(first, [&](U32 i, float &kept) { kept = sum[i]; });
  }

  template <typename Visit>
  MPK_DEVICE void forEachSum(U32 first, Visit visit) const {
#pragma unroll
    for (U32 i = 0; i < 2; ++i)
      if (U32 index = first + context.lane() % 4 * 2 + i; index < members) {
        float *upper = &Shape::sum(context, unit, routing.member(index), context.lane() / 4);
        visit(i, upper[0]);
        visit(i + 2, upper[8]);
      }
    ptx::syncWarp();
  }

  /// Lanes past the last member repeat it, into sums that are never stored.
  MPK_DEVICE U64 inputRow(U32 first) const {
    U32 choice = routing.member(smaller(first + context.lane() / 4, members - 1));
    U32 rank = Config::kCombines ? choice % Config::kTopK : 0;
    return context.row(kInput, choice / Config::kTopK) +
           rank * Shape::kRankPitch * Config::Input::kBytes;
  }

  MPK_DEVICE Input loadInput(U64 row, U32 depth, U32 step, U32 part) const {
    U32 first = depth + context.lane() % 4 * kLaneColumns;
    U32 offset = step * kCycleDepth + part * 4 * kLaneColumns;
    if constexpr (kHasTail) {
      Input input = Input::template loadWithin<Config::kDepth>(row, first + offset);
      ptx::syncWarp();
      return input;
    } else {
      return Input::load(row + first * Config::Input::kBytes + offset * Config::Input::kBytes);
    }
  }

  static MPK_DEVICE void multiply(float (&sum)[4], const TilePart<Config> &weights,
                                  const Input &input) {
    float rest[kLaneColumns];
#pragma unroll
    for (U32 i = 0; i < kLaneColumns; ++i)
      rest[i] = input[i];
    weights.multiply(sum, [&](U32 /*term*/) {
      if constexpr (Config::Input::kBytes == 2)
        return input.bits;
      else
        return Vector<Operand, kLaneColumns>::takeTerm(rest).bits;
    });
  }

  TaskContext context;
  Routing<Config> routing;
  U32 expert;
  U32 unit;
  U32 members;
};

} // namespace mpk::device

#endif
