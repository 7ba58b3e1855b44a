#include "runtime/tasks/Product.h"

#include "runtime/formula/Semantics.h"
#include "runtime/tasks/FormulaOperator.h"
#include "runtime/tasks/Kinds.h"
#include "support/Arithmetic.h"

#include <algorithm>

namespace mpk {
namespace {

using namespace formula;

/// Whether each of its values has at most TF32's 11 bits, as in a network of halves.
bool fitsTf32(Expr factor) {
  if (factor.is(Op::Select))
    return fitsTf32(factor[1]) && fitsTf32(factor[2]);
  if (factor.is(Op::Cast))
    return isHalf(factor[0]->type) || bytesOf(factor[0]->type) == 1;
  return factor.isConstant(0) || factor.isConstant(1);
}

struct ProductArguments : FormulaArguments {
  using FormulaArguments::FormulaArguments;
  int64_t rows = required("rows", between(1, kMaxVolume));
  int64_t rowsInBlock = required("rows_in_block", between(1, 128));
  ProductLayout layout = {.rowWarps = required("row_warps", powerOfTwo(1, 4)),
                          .columnWarps = required("column_warps", powerOfTwo(1, 8)),
                          .rowFragments = required("row_fragments", between(1, 2)),
                          .columnFragments = required("column_fragments", between(1, 4)),
                          .chunk = required("chunk", powerOfTwo(8, 512))};
};

/// Its formula's axes are a batch, a row within it, and a column. The output has the rows of one
/// batch after another.
class Product : ProductArguments, public FormulaOperator {
public:
  using Description = ProductArguments;

  explicit Product(Subject subject)
      : ProductArguments(subject.program, subject.op), FormulaOperator(subject, *this) {
    if (rowsInBlock > layout.blockRows())
      throw BadInput("'rows_in_block' must be 1 to {}, found {}", layout.blockRows(), rowsInBlock);
    if (output->rows() % rows != 0 || !program.isNetwork)
      throw BadInput("it needs a network, and an output of whole batches of {} rows", rows);
    if (layout.slices() == 0)
      throw BadInput("its rows and columns take more than {} warps", device::kWarps);
    if (layout.chunk % (8 * layout.slices()) != 0)
      throw BadInput("'chunk' must be a multiple of {}, found {}", 8 * layout.slices(),
                     layout.chunk);
    parse({output->rows() / rows, rows, output->columns()});
    Exprs sums = nodesOf(body, Op::Reduce);
    if (sums.size() != 1 || sums[0]->combiner != Op::Add || sums[0]->type != ElementType::F32 ||
        !sums[0][1].is(Op::Mul))
      throw BadInput("its formula must have one reduction, a sum of products of f32");
    sum = sums[0];
    left = sum[1][0];
    right = sum[1][1];
    if (left.dependsOn(axes[2]) || right.dependsOn(axes[1]))
      std::swap(left, right);
    if (left.dependsOn(axes[2]) || right.dependsOn(axes[1]))
      throw BadInput("one factor must not depend on the column, nor the other on the row");
    leftAlongDepth = spreadOf(left, sum[0]) <= spreadOf(left, axes[1]);
    rightAlongDepth = spreadOf(right, sum[0]) < spreadOf(right, axes[2]);
    splitsFactors = program.options.matmul == Matmul::F32 && !(fitsTf32(left) && fitsTf32(right));
    // A step of bf16 terms is twice as deep as one of TF32.
    if (splitsFactors)
      layout.chunk = std::max<int64_t>(layout.chunk, 16);
  }

  Tile extent() const override {
    return {{{0, output->rows() / rows * blocksInBatch()},
             {0, divideUp(output->columns(), layout.blockColumns())}}};
  }

  std::vector<Access> accesses(const Tile &tile) const override {
    auto firstRowOf = [&](int64_t block) {
      return block / blocksInBatch() * rows + block % blocksInBatch() * rowsInBlock;
    };
    Range written = {firstRowOf(tile[0].begin), firstRowOf(tile[0].end)};
    Range batches = {written.begin / rows, divideUp(written.end, rows)};
    Range within = batches.size() > 1 ? Range{0, rows}
                                      : Range{written.begin % rows, (written.end - 1) % rows + 1};
    Range columns = tile[1] * layout.blockColumns();
    columns.end = std::min(columns.end, output->columns());
    return accessesOf(std::array{batches, within, columns}, {written, columns});
  }

  int64_t sharedBytes() const override {
    int64_t words = splitsFactors ? layout.chunk / 2 : layout.chunk;
    int64_t terms = splitsFactors ? 3 : 1;
    auto stage = [&](int64_t lines, bool alongDepth) {
      return terms * (alongDepth ? lines * (words + 4) : words * (lines | 8));
    };
    return 4 * std::max(stage(layout.blockRows(), leftAlongDepth) +
                            stage(layout.blockColumns(), rightAlongDepth),
                        layout.slices() * layout.blockRows() * (layout.blockColumns() | 8));
  }

  Specialisation specialise() const override {
    Specialisation result = startSpecialisation("Product.cuh", "ProductTask");
    result.config.insert(result.config.end(), {{"kRows", rows},
                                               {"kRowsInBlock", rowsInBlock},
                                               {"kColumns", output->columns()},
                                               {"kDepth", sum[0]->extent},
                                               {"kRowWarps", layout.rowWarps},
                                               {"kColumnWarps", layout.columnWarps},
                                               {"kRowFragments", layout.rowFragments},
                                               {"kColumnFragments", layout.columnFragments},
                                               {"kChunk", layout.chunk},
                                               {"kLeftAlongDepth", leftAlongDepth},
                                               {"kRightAlongDepth", rightAlongDepth},
                                               {"kSplitsFactors", splitsFactors}});
    Expr total = sumVariable();
    result.code = ProductFormula{.batch = axes[0],
                                 .row = axes[1],
                                 .column = axes[2],
                                 .depth = sum[0],
                                 .sum = total,
                                 .left = addressed(left),
                                 .right = addressed(right),
                                 .finish = addressed(substitute(body, {{sum, total}}))};
    return result;
  }

private:
  int64_t blocksInBatch() const { return divideUp(rows, rowsInBlock); }

  /// How far apart in memory a factor's elements are along an index.
  int64_t spreadOf(Expr factor, Expr index) const {
    return factor.dependsOn(index) ? formula::spreadOf(addressed(factor), index) : INT64_MAX;
  }

  Expr sum;
  Expr left;
  Expr right;
  bool leftAlongDepth;
  bool rightAlongDepth;
  bool splitsFactors;
};

} // namespace

void addProductKinds(TaskKinds &kinds) { kinds.add<Product>("product"); }

} // namespace mpk
