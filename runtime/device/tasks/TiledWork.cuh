#ifndef MPK_RUNTIME_DEVICE_TASKS_TILEDWORK_CUH
#define MPK_RUNTIME_DEVICE_TASKS_TILEDWORK_CUH

#include "runtime/device/SwizzledTile.cuh"

namespace mpk::device {

/// The tiled product's sizes and shared memory, and the tiles that are one member's.
template <typename TaskConfig>
struct TiledWork {
  using Config = TaskConfig;
  using Operand = typename Config::Operand;
  using Stage = SwizzledTile<Operand>;

  static MPK_DEVICE constexpr TiledLayout layout() {
    return {.stageBytes = Config::kStageBytes,
            .lineCycles = Config::kLineCycles,
            .isGated = Config::kHasGate,
            .isConverted = Config::kIsConverted,
            .fewestHalfRows = Config::kFewestHalfRows,
            .mostHalfRows = Config::kMostHalfRows,
            .usesWarpgroups = Config::kUsesWarpgroups};
  }

  /// Each line of K takes a stage for each of these: every term of the activations with the
  /// weights' first, and then their first with the weights' second, if they have one.
  static constexpr U32 kTermPairs = Config::kTerms + Config::kWeightTerms - 1;

  static MPK_DEVICE char *stages(const TaskContext &context) {
    return swizzledMemory<Config>(context);
  }
  static MPK_DEVICE TiledControl &control(const TaskContext &context) {
    return *reinterpret_cast<TiledControl *>(stages(context) + Config::kStageBytes);
  }

  static MPK_DEVICE U32 linesOf(const TaskContext &context) {
    return divideUp(context.task.team.depth, Stage::kLineDepth);
  }
  static MPK_DEVICE U32 weightColumn(U32 step) { return step / kTermPairs * Stage::kLineDepth; }
  static MPK_DEVICE U32 activationColumn(const TaskContext &context, U32 step) {
    U32 term = step % kTermPairs < Config::kTerms ? step % kTermPairs : 0;
    return term * linesOf(context) * Stage::kLineDepth + weightColumn(step);
  }

  /// The output column of a half's first row. `half` counts through the tile.
  static MPK_DEVICE U32 columnOf(const ListedTile &tile, U32 half) {
    return tile.firstColumn + (Config::kHasGate ? half / 2 : half) * tile.halfRows;
  }
  /// Whether the warpgroups of that half have any column.
  static MPK_DEVICE bool isUsed(const TaskContext &context, const ListedTile &tile, TileShape shape,
                                U32 half) {
    return half < 2 * shape.across && columnOf(tile, half & ~1U) < context.task.team.width;
  }
  static MPK_DEVICE bool isGate(U32 half) { return Config::kHasGate && half % 2 == 0; }
  /// An expert has its gate's rows and then its up projection's in one matrix.
  static MPK_DEVICE U32 operandOf(U32 half) {
    return isGate(half) && !Config::kIsGrouped ? Config::kGate : Config::kWeight;
  }
  static MPK_DEVICE U32 weightRowOf(const TaskContext &context, const ListedTile &tile, U32 half,
                                    U32 column) {
    if constexpr (!Config::kIsGrouped)
      return column;
    return (Config::kHasGate ? 2 * tile.matrix + half % 2 : tile.matrix) * context.task.team.width +
           column;
  }

  /// For one warp, in which a lane weighs each shape.
  static MPK_DEVICE void chooseShape(const TaskContext &context) {
    const TeamWork &team = context.task.team;
    TileShape shape = TiledLayout::shapeOf(context.lane() % TiledLayout::kShapes);
    U32 rows = context.rowCount<Config>();
    bool suits = layout().suits(shape);
    if constexpr (Config::kIsGrouped) {
      rows *= Config::kTopK;
      suits &= shape.rows() == TiledLayout::blockRowsFor(rows, Config::kExperts);
    }
    U32 blocks = blocksOf(context, shape);
    ColumnCut cut = layout().cutFor(shape, blocks, team.width, team.members);
    // Experts' tiles are dealt row by row, so no round would be narrower.
    if constexpr (Config::kIsGrouped)
      cut.wideBlocks = cut.blocks = divideUp(team.width, shape.columns(Config::kHasGate));
    U32 cycles = ptx::asBits(layout().cyclesFor(shape, cut, rows, blocks, team.members));
    int merit = suits ? -int(cycles / kWarpSize * kWarpSize + context.lane()) : -0x7fffffff;
    if (ptx::greatestOfLanes(merit) == merit) {
      control(context).shape = shape;
      control(context).cut = cut;
      control(context).count = control(context).earlier = 0;
    }
    ptx::syncWarp();
  }

  /// For one warp. Lists as many of the member's next tiles as there is room for.
  static MPK_DEVICE void listTiles(const TaskContext &context) {
    U32 first = control(context).earlier + control(context).count;
    const TeamWork &team = context.task.team;
    TileShape shape = control(context).shape;
    U32 blocks = blocksOf(context, shape);
    auto [wideBlocks, columnBlocks] = control(context).cut;
    U32 index = (first + context.lane()) * team.members + team.member;
    bool exists = index < blocks * columnBlocks;
    if (exists) {
      // Members that run side by side share the larger operand's lines in L2.
      U32 block = Config::kIsGrouped ? index / columnBlocks : index % blocks;
      U32 place = Config::kIsGrouped ? index % columnBlocks : index / blocks;
      ListedTile tile = rowsOf(context, shape, block);
      tile.firstColumn = place * shape.columns(Config::kHasGate) -
                         (place - smaller(wideBlocks, place)) *
                             TileShape{1, shape.across, kBoxUnit}.columns(Config::kHasGate);
      tile.halfRows = shape.halfRows - (place < wideBlocks ? 0 : kBoxUnit);
      control(context).tiles[context.lane()] = tile;
    }
    ptx::syncWarp();
    U32 count = ptx::countBits(ptx::ballot(exists));
    if (context.lane() == 0) {
      control(context).count = count;
      control(context).earlier = first;
    }
    ptx::syncWarp();
  }

private:
  // Experts have a table of blocks, whose first row has their number.

  static MPK_DEVICE U32 blocksOf(const TaskContext &context, TileShape shape) {
    if constexpr (Config::kIsGrouped)
      return ptx::loadWord(context.address(Config::kBlocks));
    return divideUp(context.rowCount<Config>(), shape.rows());
  }

  static MPK_DEVICE ListedTile rowsOf(const TaskContext &context, TileShape shape, U32 block) {
    using Short = unsigned short;
    if constexpr (Config::kIsGrouped) {
      Words<4> entry = ptx::loadQuad(context.row(Config::kBlocks, 1 + block));
      return {entry.word[0], Short(entry.word[1]), Short(entry.word[2]), 0, 0};
    }
    U32 end = smaller((block + 1) * shape.rows(), context.rowCount<Config>());
    return {end, Short(end - block * shape.rows()), 0, 0, 0};
  }
};

} // namespace mpk::device

#endif
