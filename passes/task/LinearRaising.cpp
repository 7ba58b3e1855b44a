#include "passes/task/LinearRaising.h"

#include "passes/task/LinearTuning.h"
#include "passes/task/ProgramBuilder.h"
#include "passes/task/SharedMemory.h"
#include "runtime/formula/Text.h"
#include "runtime/formula/Walk.h"

namespace mpk {

using namespace formula;

std::optional<RaisedLinear> RaisedLinear::find(const TensorGraph &tensors,
                                               const FusedKernel &kernel) {
  /// With less, a product is all latency, and one kind of task serves many of them.
  constexpr int64_t kFewestWeights = 1 << 12;
  constexpr int64_t kLongestAxis = 1 << 24;
  Exprs axes = tensors.pool().axes(kernel.shape);
  std::erase_if(axes, [](Expr axis) { return axis.is(Op::Constant); });
  std::optional<WeightedSum> product =
      axes.empty() ? std::nullopt : WeightedSum::find(kernel.formula, axes.back());
  if (!product)
    return std::nullopt;
  Expr column = axes.back();
  Expr depth = product->sum[0];
  const Tensor &stored = tensors[product->weight->number];
  Exprs indices = product->weight->operands;
  std::erase_if(indices, [](Expr index) { return index.isConstant(0); });
  bool isWhole = stored.source == Tensor::Source::Weight &&
                 (indices == Exprs{column, depth} || indices == Exprs{depth, column}) &&
                 stored.volume() == column->extent * depth->extent;
  bool suits = volumeOf(kernel.shape) <= device::kRowTile * column->extent &&
               stored.volume() >= kFewestWeights &&
               std::max(column->extent, depth->extent) <= kLongestAxis &&
               tensorsOf(kernel.formula).size() < kMaxInputs;
  return isWhole && suits ? std::optional(RaisedLinear(tensors, kernel, *product, column))
                          : std::nullopt;
}

Buffer RaisedLinear::matrix() const {
  const Tensor &stored = tensors[product.weight->number];
  Expr depth = product.sum[0];
  Shape shape = {column->extent, depth->extent};
  Exprs own = tensors.pool().axes(shape);
  Expr element = substitute(product.weight, {{column, own[0]}, {depth, own[1]}});
  bool isTransposed = llvm::find(element->operands, own[1]) < llvm::find(element->operands, own[0]);
  return {.name = stored.name + (isTransposed ? ".transposed" : ".rows"),
          .kind = BufferKind::Weight,
          .type = stored.type,
          .shape = shape,
          .offset = std::nullopt,
          .derivation = Derivation{toText(element, tensorsOf(element)),
                                   {{stored.name, stored.type, stored.shape}}}};
}

FusedKernel RaisedLinear::kernelOver(uint32_t matrix) const {
  Expr element = tensors.load(matrix, {column, product.sum[0]});
  return {kernel.tensor, kernel.shape, substitute(kernel.formula, {{product.weight, element}})};
}

KernelChoice RaisedLinear::tune(const CompileOptions &options) const {
  int64_t columns = column->extent;
  LinearProblem problem{product.format(), columns, /*isGated=*/false};
  LinearChoice choice = tuneLinears({&problem, 1}, device::kRowTile, options).front();
  return {"formula_linear",
          {rows(), columns},
          choice.parameters,
          splitEvenly(columns, choice.tasks),
          {{0, 1}}};
}

bool suitsRing(const TensorGraph &tensors, std::span<const FusedKernel> kernels,
               const CompileOptions &options) {
  // The loaders take registers, which the sums of more rows need, and so does the tiled product.
  constexpr int64_t kMostRows = 4;
  int64_t bytes = 0;
  for (const FusedKernel &kernel : kernels) {
    std::optional<RaisedLinear> linear = RaisedLinear::find(tensors, kernel);
    if (linear ? linear->rows() > kMostRows : findProduct(kernel.formula, kernel.shape).has_value())
      return false;
    bytes += linear ? linear->matrix().bytes() : 0;
  }
  // A stream slows every synchronisation, and makes up for that only if it is long.
  std::optional<RingLayout> ring = tuneRing(options);
  return ring &&
         (options.tuning.find("ring_kib") || bytes > 2 * options.workers * ring->sharedBytes());
}

} // namespace mpk
