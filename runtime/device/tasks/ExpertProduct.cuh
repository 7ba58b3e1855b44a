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

/// One warp's product of one unit of an expert with all the rows that chose it, so that they share
/// one reading of its weights. The rows differ from warp to warp, so they are not staged: a round
/// loads them beside its weights.
template <typename Config, U32 RowTiles, U32 Steps>
class ExpertProduct : ExpertsOperands {
  using Shape = ExpertsShape<Config>;
  using Row = typename Config::Row;
  using Operand = typename Config::Operand;

  static constexpr U32 kStepDepth = 4 * Row::kLaneDepth;
  static constexpr U32 kCycleDepth = Config::kSlices * kStepDepth;
  static constexpr bool kHasTail = Config::kDepth % (Steps * kCycleDepth) != 0;
  static constexpr U32 kLaneColumns = 16 / Operand::kBytes;
  using Input = Vector<typename Config::Input, kLaneColumns>;
  /// Wider activations are loaded as they are needed, for want of registers.
  static constexpr bool kLoadsAhead = Input::kWords == 4;

public:
  MPK_DEVICE ExpertProduct(const TaskContext &context, U32 expert, U32 unit)
      : context(context), routing(context), expert(expert), unit(unit),
        members(routing.listMembers(expert)) {}

  /// Leaves the sums in shared memory.
  MPK_DEVICE void run(U32 tileColumn) const {
    U64 address[2];
    bool wanted[2];
#pragma unroll
    for (U32 half = 0; half < 2; ++half) {
      U32 column = tileColumn + context.lane() / 4 + (Config::kCombines ? 8 * half : 0);
      wanted[half] = column < context.task.tile[0].end;
      address[half] = Shape::weightRow(context, expert, column, half != 0);
    }
    float sums[RowTiles][4] = {};
    Row weights[Steps][2] = {};
#pragma unroll 1
    for (U32 depth = unit % Config::kSlices * kStepDepth; depth < Config::kDepth;
         depth += Steps * kCycleDepth) {
      U32 own = depth + context.lane() % 4 * Row::kLaneDepth;
#pragma unroll
      for (U32 step = 0; step < Steps; ++step)
#pragma unroll
        for (U32 half = 0; half < 2; ++half)
          weights[step][half].template request<kHasTail>(wanted[half],
                                                         address[half] + own * Row::kColumnBytes +
                                                             step * kCycleDepth * Row::kColumnBytes,
                                                         own + step * kCycleDepth);
#pragma unroll
      for (U32 rowTile = 0; rowTile < RowTiles; ++rowTile)
        if (rowTile == 0 || rowTile * kRowTile < members)
          multiplyRound(sums[rowTile], weights, inputRow(rowTile), depth);
    }
    share(sums);
  }

private:
  /// Lanes past the last member repeat it, into sums that are never stored.
  MPK_DEVICE U64 inputRow(U32 rowTile) const {
    U32 choice = routing.member(smaller(rowTile * kRowTile + context.lane() / 4, members - 1));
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

  MPK_DEVICE void multiplyRound(float (&sum)[4], const Row (&weights)[Steps][2], U64 row,
                                U32 depth) const {
    Input inputs[Steps][Row::kParts];
    if constexpr (kLoadsAhead)
#pragma unroll
      for (U32 step = 0; step < Steps; ++step)
#pragma unroll
        for (U32 part = 0; part < Row::kParts; ++part)
          inputs[step][part] = loadInput(row, depth, step, part);
#pragma unroll
    for (U32 step = 0; step < Steps; ++step) {
      if (kHasTail && depth + step * kCycleDepth >= Config::kDepth)
        break;
#pragma unroll
      for (U32 part = 0; part < Row::kParts; ++part)
        multiply(sum, TilePart<Config>(weights[step], part, context.lane()),
                 kLoadsAhead ? inputs[step][part] : loadInput(row, depth, step, part));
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

  MPK_DEVICE void share(const float (&sums)[RowTiles][4]) const {
#pragma unroll
    for (U32 rowTile = 0; rowTile < RowTiles; ++rowTile)
#pragma unroll
      for (U32 i = 0; i < 4; ++i)
        if (U32 index = rowTile * kRowTile + context.lane() % 4 * 2 + i % 2; index < members)
          Shape::sum(context, unit, routing.member(index), context.lane() / 4 + i / 2 * 8) =
              sums[rowTile][i];
    ptx::syncWarp();
  }

  TaskContext context;
  Routing<Config> routing;
  U32 expert;
  U32 unit;
  U32 members;
};

} // namespace mpk::device

#endif
