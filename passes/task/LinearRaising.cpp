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
  // The tiled product is faster for a smaller matrix, and for a shallower one.
  constexpr int64_t kFewestWeights = 1 << 12;
  constexpr int64_t kLeastDepthPerRow = 64;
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
  int64_t rows = volumeOf(kernel.shape) / column->extent;
  bool suits = rows <= device::kRowTile && depth->extent >= rows * kLeastDepthPerRow &&
               stored.volume() >= kFewestWeights &&
               std::max(column->extent, depth->extent) <= kLongestAxis &&
               tensorsOf(kernel.formula).size() < kMaxInputs;
  return isWhole && suits ? std::optional(RaisedLinear(tensors, kernel, *product, column))
                          : std::nullopt;
}

std::vector<std::optional<RaisedLinear>>
RaisedLinear::findAll(const TensorGraph &tensors, std::span<const FusedKernel> kernels) {
  std::vector<std::optional<RaisedLinear>> linears;
  // For each tensor, the names of the buffers that would hold it. Its own is empty.
  std::map<int64_t, std::set<std::string>> holders;
  for (const FusedKernel &kernel : kernels) {
    const std::optional<RaisedLinear> &linear = linears.emplace_back(find(tensors, kernel));
    for (Expr load : nodesOf(kernel.formula, Op::Load)) {
      bool readsCopy = linear && linear->copy && load == linear->product.weight;
      holders[load->number].insert(readsCopy ? linear->copy->name : "");
    }
  }
  for (std::optional<RaisedLinear> &linear : linears)
    if (linear && holders[linear->product.weight->number].size() > 1 && linear->copy)
      linear.reset();
  return linears;
}

std::optional<Buffer> RaisedLinear::findCopy() const {
  const Tensor &source = stored();
  Expr depth = product.sum[0];
  Shape shape = {column->extent, depth->extent};
  Exprs own = tensors.pool().axes(shape);
  Expr element = substitute(product.weight, {{column, own[0]}, {depth, own[1]}});
  bool isTransposed = llvm::find(element->operands, own[1]) < llvm::find(element->operands, own[0]);
  if (!isTransposed && source.shape.back() == shape[1] && shape[1] * bytesOf(source.type) % 16 == 0)
    return std::nullopt;
  return Buffer{.name = source.name + (isTransposed ? ".transposed" : ".rows"),
                .kind = BufferKind::Weight,
                .type = source.type,
                .shape = shape,
                .offset = std::nullopt,
                .derivation = Derivation{toText(element, tensorsOf(element)),
                                         {{source.name, source.type, source.shape}}}};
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

bool suitsRing(std::span<const FusedKernel> kernels,
               std::span<const std::optional<RaisedLinear>> linears,
               const CompileOptions &options) {
  // The loaders take registers, which the sums of more rows need, and so does the tiled product.
  constexpr int64_t kMostRows = 4;
  int64_t bytes = 0;
  for (auto [kernel, linear] : llvm::zip_equal(kernels, linears)) {
    if (linear ? linear->rows() > kMostRows : findProduct(kernel.formula, kernel.shape).has_value())
      return false;
    bytes += linear ? linear->stored().volume() * bytesOf(linear->stored().type) : 0;
  }
  // A stream slows every synchronisation, and makes up for that only if it is long.
  std::optional<RingLayout> ring = tuneRing(options);
  return ring &&
         (options.tuning.find("ring_kib") || bytes > 2 * options.workers * ring->sharedBytes());
}

} // namespace mpk
