#include "passes/task/GenericTuning.h"

#include "passes/task/ProgramBuilder.h"
#include "runtime/formula/Semantics.h"
#include "runtime/formula/Terms.h"
#include "runtime/formula/Walk.h"
#include "runtime/tasks/Product.h"
#include "support/Arithmetic.h"

namespace mpk {
namespace {

using namespace formula;

constexpr int64_t kWarp = device::kWarpSize;
constexpr int64_t kThreads = device::kThreads;
/// A smaller task would spend more on its wait than on its work.
constexpr int64_t kFewestTerms = 1024;
/// A thread of a product holds at most 16 elements of the next chunk.
constexpr int64_t kMostStaged = 16 * kThreads;

struct ProductProblem {
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

struct ProductTiling {
  ProductLayout layout;
  int64_t rowsInBlock;
  int64_t blocksDown;
  int64_t blocksAcross;
  int64_t partsDown = 1;
  int64_t partsAcross = 1;
  double cost = HUGE_VAL;

  int64_t tasks() const { return partsDown * partsAcross; }
};

/// Of the busiest worker, in the time that an SM takes to stage one element. It ignores
/// --matmul, so that one schedule serves for each.
ProductTiling tileProduct(ProductProblem problem, ProductLayout layout,
                          const CompileOptions &options) {
  constexpr double kRoundTrip = 4000;
  constexpr double kMultipliesPerElement = 32;
  int64_t lines = layout.blockRows() + layout.blockColumns();
  layout.chunk = std::max(8 * layout.slices(), std::min(powerOfTwoBelow(kMostStaged / lines),
                                                        powerOfTwoAbove(problem.depth)));
  int64_t blocksAcross = divideUp(problem.columns, layout.blockColumns());
  // Workers that would have no block take some rows from each of the others.
  int64_t room = std::max<int64_t>(options.workers / (problem.batches * blocksAcross), 1);
  int64_t rows =
      std::clamp(divideUp(problem.rows, room), layout.blockRows() / 2, layout.blockRows());
  ProductTiling tiling{layout, rows, problem.batches * divideUp(problem.rows, rows), blocksAcross};
  if (lines * layout.chunk > kMostStaged)
    return tiling;
  int64_t blocks = INT64_MAX;
  for (int64_t down = 1; down <= std::min(tiling.blocksDown, options.workers); ++down) {
    int64_t across = std::min(tiling.blocksAcross, options.workers / down);
    if (int64_t most = divideUp(tiling.blocksDown, down) * divideUp(tiling.blocksAcross, across);
        most <= blocks) {
      blocks = most;
      tiling.partsDown = down;
      tiling.partsAcross = across;
    }
  }
  auto area = double(layout.blockRows() * layout.blockColumns());
  double chunk =
      kRoundTrip + double(layout.chunk) *
                       (double(lines) + area * (options.precise ? 3 : 1) / kMultipliesPerElement);
  tiling.cost = double(blocks) * (double(divideUp(problem.depth, layout.chunk)) * chunk +
                                  kRoundTrip + area * double(2 + layout.slices()));
  return tiling;
}

KernelChoice tuneProduct(ProductProblem problem, const CompileOptions &options) {
  ProductTiling best{};
  for (int64_t rowWarps : {1, 2, 4})
    for (int64_t columnWarps = 1; columnWarps <= std::min<int64_t>(8, device::kWarps / rowWarps);
         columnWarps *= 2)
      for (int64_t rowFragments : {2, 1})
        for (int64_t columnFragments : {4, 3, 2, 1}) {
          ProductTiling tiling = tileProduct(
              problem, {rowWarps, columnWarps, rowFragments, columnFragments, 0}, options);
          if (std::pair(tiling.cost, -tiling.tasks()) < std::pair(best.cost, -best.tasks()))
            best = tiling;
        }
  return {"product",
          {problem.batches, problem.rows, problem.columns},
          {{"rows", problem.rows},
           {"rows_in_block", best.rowsInBlock},
           {"row_warps", best.layout.rowWarps},
           {"column_warps", best.layout.columnWarps},
           {"row_fragments", best.layout.rowFragments},
           {"column_fragments", best.layout.columnFragments},
           {"chunk", best.layout.chunk}},
          splitEvenly(best.blocksDown, best.partsDown),
          splitEvenly(best.blocksAcross, best.partsAcross)};
}

std::map<std::string, Parameter> teamFor(int64_t length, int64_t columns, int64_t rowsInTask) {
  constexpr int64_t kBatch = 4;
  int64_t whole = std::min(powerOfTwoAbove(length), kThreads);
  int64_t team = std::min(whole, std::max(kWarp, kThreads / powerOfTwoAbove(rowsInTask)));
  // Each lane then has several loads in flight, and a team that fits a warp needs no barrier.
  team = std::min(team, std::max(kWarp, powerOfTwoAbove(divideUp(length, kBatch))));
  return {{"team", team}, {"batch", std::min(kBatch, divideUp(columns, team))}};
}

/// Teams share out the reductions of whole rows.
KernelChoice tuneRows(int64_t rows, int64_t columns, int64_t terms, int64_t workers) {
  int64_t length = std::max(terms, columns);
  int64_t tasks = std::min({workers, rows, divideUp(rows * length, kFewestTerms)});
  return {"generic",
          {rows, columns},
          teamFor(length, columns, divideUp(rows, tasks)),
          splitEvenly(rows, tasks),
          {{0, columns}}};
}

std::vector<Range> splitColumns(int64_t columns, int64_t parts) {
  std::vector<Range> ranges = splitEvenly(divideUp(columns, kWarp), parts);
  for (Range &range : ranges)
    range = {range.begin * kWarp, std::min(range.end * kWarp, columns)};
  return ranges;
}

/// Each thread computes whole elements, of `terms` terms.
KernelChoice tuneElements(const Shape &shape, int64_t terms, int64_t workers) {
  int64_t columns = 1;
  for (size_t axis = shape.size(); axis-- > 0 && columns < 4 * kWarp;)
    columns *= shape[axis];
  int64_t rows = volumeOf(shape) / columns;
  int64_t tasks =
      std::min(workers, divideUp(rows * columns, std::max(kFewestTerms / terms, kWarp)));
  std::vector<Range> down = splitEvenly(rows, tasks);
  std::vector<Range> across = splitColumns(columns, tasks / std::ssize(down));
  int64_t width = divideUp(columns, std::ssize(across));
  KernelChoice choice{"generic",
                      {rows, columns},
                      teamFor(width, width, divideUp(rows, std::ssize(down))),
                      down,
                      across};
  if (terms > 1)
    choice.parameters = {{"team", std::min(powerOfTwoAbove(width), kThreads)}, {"batch", 1}};
  return choice;
}

/// Decode has only the first rows, so a task takes few of them, or a part of each. Only the tiles
/// depend on `stepRows`, so that all plans run the same code.
KernelChoice tuneStepRows(int64_t rows, int64_t columns, int64_t stepRows, int64_t terms,
                          int64_t workers) {
  if (terms > 1)
    return {"generic",
            {rows, columns},
            teamFor(std::max(terms, columns), columns, 1),
            splitEvenly(stepRows, std::min(workers, std::max<int64_t>(stepRows / device::kRowTile,
                                                                      device::kRowTile))),
            {{0, columns}}};
  std::vector<Range> across =
      splitColumns(columns, std::min(workers, divideUp(columns, 4 * kWarp)));
  int64_t width = divideUp(columns, std::ssize(across));
  return {"generic", {rows, columns}, teamFor(width, width, rows), {{0, stepRows}}, across};
}

} // namespace

KernelChoice tuneKernel(const TensorGraph &tensors, const FusedKernel &kernel,
                        const CompileOptions &options, std::optional<int64_t> stepRows) {
  std::span<const int64_t> shape = kernel.shape;
  Pool &pool = tensors.pool();
  Exprs axes = pool.axes(kernel.shape);
  int64_t terms = 1;
  int64_t spread = 0;
  // Reductions depend on no axis from here on.
  size_t rowAxes = 0;
  for (Expr reduction : nodesOf(kernel.formula, Op::Reduce)) {
    terms = std::max(terms, reduction[0]->extent);
    for (size_t axis = rowAxes; axis < axes.size(); ++axis)
      if (reduction.dependsOn(axes[axis]))
        rowAxes = axis + 1;
    Expr inMemory = replaceLoads(reduction[1], [&](Expr load) {
      const Tensor &tensor = tensors[load->number];
      return pool.load(load->number, tensor.type, {tensor.volume()},
                       {flatten(pool, load->operands, tensor.shape)});
    });
    spread = std::max(spread, spreadOf(inMemory, reduction[0]));
  }
  if (stepRows)
    return tuneStepRows(shape[0], shape[1], *stepRows, terms, options.workers);
  if (std::optional<ProductAxes> product = findProduct(kernel.formula, kernel.shape)) {
    auto [firstRow, firstColumn, depth] = *product;
    return tuneProduct({volumeOf(shape.first(firstRow)),
                        volumeOf(shape.subspan(firstRow, firstColumn - firstRow)),
                        volumeOf(shape.subspan(firstColumn)), depth},
                       options);
  }
  int64_t rows = volumeOf(shape.first(rowAxes));
  int64_t columns = volumeOf(shape.subspan(rowAxes));
  // Where a row's terms lie far apart and there are rows for all, a thread for each reads better.
  bool sharesRows =
      columns > 1 || (terms >= kWarp && (spread <= 2 || rows < options.workers * kWarp));
  return terms > 1 && sharesRows ? tuneRows(rows, columns, terms, options.workers)
                                 : tuneElements(kernel.shape, terms, options.workers);
}

} // namespace mpk
