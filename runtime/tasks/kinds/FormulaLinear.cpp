#include "runtime/tasks/FormulaOperator.h"
#include "runtime/tasks/Kinds.h"
#include "runtime/tasks/Linear.h"

#include <algorithm>

namespace mpk {
namespace {

using namespace formula;

Expr withoutWidening(Expr factor) {
  return factor.is(Op::Cast) && isHalf(factor[0]->type) ? factor[0] : factor;
}

struct FormulaLinearArguments : WithRing<FormulaArguments> {
  using WithRing::WithRing;
  int64_t slices = required("slices", powerOfTwo(1, device::kWarps));
  int64_t stepsAhead = required("steps_ahead", between(1, 8));
  int64_t chunk = required("chunk", between(LinearLayout::kSpanDepth, kMaxChunkDepth));
};

/// The linear task, with formulas before and after it. Its formula's axes are the rows and the
/// columns of its output, and tile 0 is a range of columns.
class FormulaLinear : FormulaLinearArguments, public FormulaOperator {
public:
  using Description = FormulaLinearArguments;

  explicit FormulaLinear(Subject subject)
      : FormulaLinearArguments(subject.program, subject.op), FormulaOperator(subject, *this) {
    if (!program.isNetwork || output->rows() > device::kRowTile)
      throw BadInput("it needs a network, and an output of at most {} rows", device::kRowTile);
    parse({output->rows(), output->columns()});
    std::optional<WeightedSum> found = WeightedSum::find(body, axes[1]);
    if (!found || found->weight->operands != Exprs{axes[1], found->sum[0]})
      throw BadInput(
          "its formula must have one reduction, a sum over k of products of f32 in which "
          "only one factor depends on the column, and is a matrix at [column, k]");
    product = *found;
    const Operand &matrix = inputs[product.weight->number];
    if (matrix->kind != BufferKind::Weight)
      throw BadInput("'{}' must be a matrix of weights", matrix.role);
    expectShape(matrix, {output->columns(), product.sum[0]->extent});
    for (Expr load : nodesOf(body, Op::Load))
      if (load != product.weight && !inputs[load->number]->dimensions)
        throw BadInput("'{}' must have dimensions", inputs[load->number].role);

    source = ringParameters.checked(program, op, product.format(), slices);
    layout = linearLayoutFor(product.format(), false, false);
    layout.slices = slices;
    layout.stepsAhead = stepsAhead;
    layout.chunkDepth = chunk;
    checkLinearLayout(layout, product.format(), source, "");
  }

  Tile extent() const override { return {{{0, output->columns()}, {0, 1}}}; }

  std::vector<Access> accesses(const Tile &tile) const override {
    Tile written = {{{0, output->rows()}, tile[0]}};
    return accessesOf(written, written);
  }

  int64_t sharedBytes() const override { return layout.sharedBytes(); }
  std::optional<RingLayout> ring() const override { return source; }
  WeightLayout layoutOf(unsigned slot) const override {
    return slot == matrixSlot() ? WeightLayout::Any : WeightLayout::DenseRows;
  }

  Specialisation specialise() const override {
    MatrixFormat format = product.format();
    Expr total = sumVariable();
    Expr finish = substitute(body, {{product.sum, total}});
    bool readsOnlyConstants = std::ranges::none_of(tensorsOf(finish), [&](uint32_t input) {
      return inputs[input]->kind == BufferKind::Scratch ||
             inputs[input]->kind == BufferKind::Output;
    });
    Specialisation result = startSpecialisation("FormulaLinear.cuh", "FormulaLinearTask");
    result.config.insert(result.config.end(), {{"Row", Specialisation::TypeName{format.rowType()}},
                                               {"Operand", typeOf(format.operand)},
                                               {"Input", typeOf(format.activation())},
                                               {"Ring", typeOf(source)},
                                               {"kWeight", int64_t(matrixSlot())},
                                               {"kFinishesWithConstants", readsOnlyConstants},
                                               {"kFixedRows", output->rows()},
                                               {"kDepth", format.depth},
                                               {"kSlices", slices},
                                               {"kStepsAhead", stepsAhead},
                                               {"kChunkDepth", chunk}});
    result.code = LinearFormula{.row = axes[0],
                                .column = axes[1],
                                .depth = product.sum[0],
                                .sum = total,
                                .left = addressed(product.left),
                                .finish = addressed(finish)};
    return result;
  }

private:
  unsigned matrixSlot() const { return inputs[product.weight->number].slot; }

  WeightedSum product;
  std::optional<RingLayout> source;
  LinearLayout layout{};
};

} // namespace

std::optional<WeightedSum> WeightedSum::find(Expr formula, Expr column) {
  Exprs sums = nodesOf(formula, Op::Reduce);
  if (sums.size() != 1 || sums[0]->combiner != Op::Add || sums[0]->type != ElementType::F32 ||
      !sums[0][1].is(Op::Mul))
    return std::nullopt;
  for (int side : {0, 1})
    if (Expr left = sums[0][1][side], weight = withoutWidening(sums[0][1][1 - side]);
        weight.is(Op::Load) && isTunedType(weight->type) && weight.dependsOn(column) &&
        !left.dependsOn(column))
      return WeightedSum{sums[0], left, weight};
  return std::nullopt;
}

MatrixFormat WeightedSum::format() const {
  bool areAlikeHalves = isHalf(weight->type) && withoutWidening(left)->type == weight->type;
  return {weight->type, std::nullopt, sum[0]->extent, weight->type, 1, !areAlikeHalves};
}

void addFormulaLinearKinds(TaskKinds &kinds) { kinds.add<FormulaLinear>("formula_linear"); }

} // namespace mpk
