#include "ir/graph/ElementTypes.h"
#include "passes/Passes.h"
#include "passes/task/ModelLowering.h"

namespace mpk {

#define GEN_PASS_DEF_ADDSTATES
#include "passes/Passes.h.inc"

namespace {

/// A cache is as exact as the product that fills it.
ElementType cacheTypeFor(const ModelLowering &lowering, graph::AttentionOp attention) {
  mlir::Value source = attention.getNarrowCache() ? attention.getValue() : attention.getKey();
  if (auto gather = source.getDefiningOp<graph::AllGatherOp>())
    source = gather.getInput();
  auto projection = source.getDefiningOp<graph::LinearOp>();
  return projection && !lowering.options.precise
             ? lowering.formatOf(projection.getWeightMutable()).operand
             : ElementType::F32;
}

/// Layers with the same window form a group. If there are too many, the last has all the rest.
int64_t groupFor(int64_t window, std::vector<int64_t> &windows) {
  int64_t index = std::ranges::find(windows, window) - windows.begin();
  if (index == std::ssize(windows))
    windows.push_back(window);
  return std::min<int64_t>(index, device::kMaxCacheGroups - 1);
}

void addStates(graph::ModelOp model, const CompileOptions &options) {
  ModelLowering lowering(model, options);
  std::vector<int64_t> windows;
  int64_t layers = 0;
  for (mlir::Operation *op : lowering.ops) {
    auto attention = mlir::dyn_cast<graph::AttentionOp>(op);
    if (!attention)
      continue;
    int64_t layer = layers++;
    int64_t group = groupFor(lowering.windowOf(attention), windows);
    if (attention.getKeyCache())
      continue;
    int64_t size = attention.getHeadSizeAttr().getInt();
    auto type = graph::PagedType::get(
        op->getContext(), mlir::RankedTensorType::get(
                              {graph::widthOf(attention.getKey()) / size, size},
                              graph::typeOf(op->getContext(), cacheTypeFor(lowering, attention))));
    mlir::OpBuilder builder(op);
    auto state = [&](std::string_view role) -> mlir::Value {
      return graph::StateOp::create(builder, op->getLoc(), type,
                                    fmt::format("attention.{}.{}", layer, role), group);
    };
    attention.getKeyCacheMutable().assign(state("key_cache"));
    attention.getValueCacheMutable().assign(state("value_cache"));
  }
}

struct AddStates : impl::AddStatesBase<AddStates> {
  void runOnOperation() override {
    if (failed(withModel(getOperation(), addStates)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mpk
