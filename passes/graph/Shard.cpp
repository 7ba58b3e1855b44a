// Every GPU runs the same graph, on its own share of the weights. A product that feeds another is
// cut by its outputs and the second by its inputs, so the pair needs one sum over the GPUs. Any
// other product is cut by its outputs, which are then gathered. All else is computed on every GPU.

#include "passes/graph/Shard.h"

#include "passes/graph/Weights.h"
#include "runtime/quant/Packing.h"
#include "support/Arithmetic.h"
#include "support/Error.h"

#include <llvm/ADT/TypeSwitch.h>

using mlir::Value;

namespace mpk::graph {
namespace {

/// Where shares of a dense matrix start, if they cannot be equal. It keeps rows aligned.
constexpr int64_t kDenseUnit = 8;

/// How an axis is dealt out: each GPU has room for `size`, of which its range fills the start.
struct Cut {
  int64_t size = 0;
  /// The begin and the end of each GPU's range.
  std::vector<int64_t> bounds = {};

  void add(int64_t begin, int64_t end, int64_t limit) {
    bounds.insert(bounds.end(), {std::min(begin, limit), std::min(end, limit)});
  }

  Cut operator*(int64_t unit) const {
    Cut scaled{size * unit, bounds};
    for (int64_t &bound : scaled.bounds)
      bound *= unit;
    return scaled;
  }
};

class Sharder {
public:
  Sharder(ModelOp model, int64_t gpus, std::optional<quant::Code> rounding)
      : model(model), builder(model.getContext()), gpus(gpus), rounding(rounding) {}

  void run() {
    for (auto linear : llvm::to_vector(model.getOps<LinearOp>()))
      if (canCutInputs(linear) && (cutAttentionBefore(linear) || cutLinearBefore(linear)))
        sumOverGpus(linear);
    for (mlir::Operation *op : llvm::to_vector(llvm::make_pointer_range(*model.getBody())))
      llvm::TypeSwitch<mlir::Operation *>(op).Case<LinearOp, ExpertsOp, EmbeddingOp>(
          [&](auto typed) { cutAlone(typed); });
    if (!cutsProducts)
      throw BadInput("--tensor-parallel shares out a model's products, and this one has none");
  }

private:
  Cut evenly(int64_t extent, int64_t unit) const {
    Cut cut{divideUp(extent, gpus)};
    if (extent % gpus != 0 || unit != kDenseUnit)
      cut.size = std::min(roundUp(cut.size, unit), extent);
    for (int64_t gpu = 0; gpu < gpus; ++gpu)
      cut.add(gpu * cut.size, (gpu + 1) * cut.size, extent);
    return cut;
  }

  /// Whether its columns have scales in groups, so that a share must start at a group's edge.
  bool isGrouped(Value matrix) const {
    if (DequantizeOp stored = quantisedSourceOf(matrix))
      return quant::Packing::of(stored.getFormat().getValue()).scaleDepth != 0;
    return rounding && quant::Packing::ofRounded(*rounding).scaleDepth != 0;
  }

  Cut evenlyByColumns(Value matrix) const {
    return evenly(widthOf(matrix), isGrouped(matrix) ? quant::kGroupUnit : kDenseUnit);
  }

  void share(mlir::OpOperand &use, int64_t axis, const Cut &cut, int64_t blocks = 1) {
    Value whole = use.get();
    Value &made = shares[{whole.getAsOpaquePointer(), axis, cut.size, cut.bounds}];
    if (!made) {
      auto shape = llvm::to_vector(tensorTypeOf(whole).getShape());
      shape[axis] = blocks * cut.size;
      builder.setInsertionPointAfterValue(whole);
      made = ShareOp::create(builder, whole.getLoc(), tensorTypeOf(whole).clone(shape),
                             nameOf(whole.getDefiningOp()), whole, axis, cut.bounds, blocks);
    }
    use.set(made);
  }

  static void setWidth(Value rows, int64_t width) {
    rows.setType(tensorTypeOf(rows).clone({mlir::ShapedType::kDynamic, width}));
  }

  void cutOutputs(LinearOp linear, const Cut &cut) {
    share(linear.getWeightMutable(), 0, cut);
    for (mlir::MutableOperandRange optional :
         {linear.getBiasMutable(), linear.getGateMutable(), linear.getGateBiasMutable()})
      for (mlir::OpOperand &use : optional)
        share(use, 0, cut);
    setWidth(linear, cut.size);
    cutsProducts = true;
  }

  static bool isCut(LinearOp linear) { return linear.getWeight().getDefiningOp<ShareOp>(); }

  /// The product that gives these rows and nothing else, if there is one that is still whole.
  static LinearOp feeder(Value rows) {
    auto linear = rows.getDefiningOp<LinearOp>();
    return linear && rows.hasOneUse() && !linear.getResidual() && !isCut(linear) ? linear : nullptr;
  }

  bool canCutInputs(LinearOp linear) {
    DequantizeOp stored = quantisedSourceOf(linear.getWeight());
    // Each GPU can scale its own part of the sum, but a bias is added only after them all.
    bool isAdditive = !linear.getActivation() || (linear.getFactorAttr() && !linear.getBias());
    return !linear.getNorm() && !linear.getGate() && isAdditive &&
           !(stored && stored.getFormat().getValue().isReordered) && !isRouter(linear) &&
           linear.getResult() != model.getOutput().getLogits();
  }

  bool cutLinearBefore(LinearOp second) {
    LinearOp first = feeder(second.getInput());
    if (!first)
      return false;
    Cut cut = evenlyByColumns(second.getWeight());
    cutOutputs(first, cut);
    share(second.getWeightMutable(), 1, cut);
    return true;
  }

  /// In heads: the queries' cut, and that of keys and values. With fewer KV heads than GPUs, each
  /// goes to several, which share its queries.
  std::pair<Cut, Cut> cutHeads(int64_t kvHeads, int64_t group) const {
    int64_t copies = std::max<int64_t>(gpus / kvHeads, 1);
    Cut keys{divideUp(kvHeads, gpus)};
    Cut queries{keys.size * divideUp(group, copies)};
    for (int64_t gpu = 0; gpu < gpus; ++gpu) {
      int64_t head = gpu / copies * keys.size;
      int64_t first = head * group + gpu % copies * queries.size;
      int64_t end = std::min(head + keys.size, kvHeads);
      queries.add(first, first + queries.size, end * group);
      keys.add(head, first < end * group ? end : head, kvHeads);
    }
    return {queries, keys};
  }

  bool cutAttentionBefore(LinearOp projection) {
    auto attention = projection.getInput().getDefiningOp<AttentionOp>();
    if (!attention || !attention->hasOneUse())
      return false;
    LinearOp query = feeder(attention.getQuery());
    LinearOp key = feeder(attention.getKey());
    LinearOp value = feeder(attention.getValue());
    if (!query || !key || !value)
      return false;
    auto size = static_cast<int64_t>(attention.getHeadSize());
    auto [queries, keys] = cutHeads(widthOf(key) / size, widthOf(query) / widthOf(key));
    for (size_t begin = 0; begin < queries.bounds.size(); begin += 2)
      if (queries.bounds[begin] != queries.bounds[begin + 1] &&
          queries.bounds[begin] * size % quant::kGroupUnit != 0 &&
          isGrouped(projection.getWeight()))
        return false;
    cutOutputs(query, queries * size);
    cutOutputs(key, keys * size);
    cutOutputs(value, keys * size);
    setWidth(attention, queries.size * size);
    share(projection.getWeightMutable(), 1, queries * size);
    return true;
  }

  static Value takeFrom(mlir::MutableOperandRange optional) {
    Value taken = optional.empty() ? Value() : optional[0].get();
    optional.clear();
    return taken;
  }

  template <typename Exchange, typename... Addends>
  void exchange(Value own, mlir::Type whole, Addends... addends) {
    builder.setInsertionPointAfterValue(own);
    auto op = Exchange::create(builder, own.getLoc(), whole, own, addends...);
    own.replaceAllUsesExcept(op, op);
  }

  void sumOverGpus(LinearOp linear) {
    Value bias = takeFrom(linear.getBiasMutable());
    exchange<AllReduceOp>(linear, linear.getType(), bias, takeFrom(linear.getResidualMutable()));
  }

  void cutAlone(LinearOp linear) {
    // A router is small, and waiting for its result would take longer than computing it.
    if (isCut(linear) || isRouter(linear))
      return;
    mlir::Type whole = linear.getType();
    Value residual = takeFrom(linear.getResidualMutable());
    cutOutputs(linear, evenly(widthOf(linear), kDenseUnit));
    exchange<AllGatherOp>(linear, whole, residual);
  }

  void cutAlone(ExpertsOp experts) {
    Cut cut = evenlyByColumns(experts.getDown());
    share(experts.getGateUpMutable(), 0, cut, 2 * widthOf(experts.getRouter()));
    share(experts.getDownMutable(), 1, cut);
    cutsProducts = true;
    exchange<AllReduceOp>(experts, experts.getType(), Value(),
                          takeFrom(experts.getResidualMutable()));
  }

  void cutAlone(EmbeddingOp embedding) {
    share(embedding.getTableMutable(), 0,
          evenly(tensorTypeOf(embedding.getTable()).getDimSize(0), kDenseUnit));
    exchange<AllReduceOp>(embedding, embedding.getType(), Value(), Value());
  }

  ModelOp model;
  mlir::OpBuilder builder;
  int64_t gpus;
  std::optional<quant::Code> rounding;
  /// So that a table and its tied head stay one weight.
  std::map<std::tuple<const void *, int64_t, int64_t, std::vector<int64_t>>, Value> shares;
  bool cutsProducts = false;
};

} // namespace

void refuseLowered(ModelOp model) {
  for (mlir::Operation &op : model.getOps()) {
    if (mlir::isa<ShareOp, AllReduceOp, AllGatherOp>(op))
      throw BadInput("the graph is sharded already; give the whole one, with --tensor-parallel");
    if (mlir::isa<StateOp>(op))
      throw BadInput("the graph has its states already; give it as it was before mpk-add-states");
  }
}

void shard(ModelOp model, int64_t gpus, std::optional<quant::Code> rounding) {
  Sharder(model, gpus, rounding).run();
}

} // namespace mpk::graph
