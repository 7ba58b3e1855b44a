// What follows a reduction is fused into it for as long as each result needs only its own row of
// it: so a product gets its bias, activation and residual, and a norm or a softmax becomes one
// kernel. Everything else is fused into its users, unless that would repeat real work.

#include "passes/task/KernelFusion.h"

#include "runtime/formula/Terms.h"
#include "runtime/formula/Walk.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace mpk {
namespace {

using namespace formula;

constexpr size_t kMostInGroup = 48;
/// Well below the limit on a formula, which its addressing adds to.
constexpr size_t kMostNodes = 300;
/// One team takes a whole row, so a few long ones would leave most SMs idle.
constexpr int64_t kLongRow = 1 << 14;
constexpr int64_t kManyRows = 32;

constexpr uint32_t kNobody = ~0U;
constexpr uint32_t kSeveral = ~1U;

class Fusion {
public:
  Fusion(const TensorGraph &tensors, bool keepsShapes)
      : tensors(tensors), pool(tensors.pool()), keepsShapes(keepsShapes),
        decisions(tensors.size()) {
    std::vector<bool> isLive = tensors.findLive();
    for (uint32_t t = 0; t < tensors.size(); ++t) {
      decisions[t].isOfWeights = tensors[t].source != Tensor::Source::Input;
      if (!isLive[t] || !tensors[t].formula)
        continue;
      computed.push_back(t);
      for (uint32_t operand : tensorsOf(tensors[t].formula)) {
        decisions[operand].users.push_back(t);
        decisions[t].isOfWeights &= decisions[operand].isOfWeights;
      }
    }
    for (const TensorGraph::Output &output : tensors.outputs)
      decisions[output.tensor].isOutput = true;
  }

  std::vector<FusedKernel> run() {
    for (uint32_t t : computed)
      if (tensors[t].reduces() && !decisions[t].group)
        growGroup(t);
    for (uint32_t t : std::views::reverse(computed))
      decide(t);
    for (uint32_t t : computed)
      inlineOperands(t);
    return collect();
  }

private:
  struct Decision {
    std::vector<uint32_t> users;
    bool isOutput = false;
    bool isOfWeights = false;
    bool isStored = false;
    /// The reduction that it is fused into.
    std::optional<uint32_t> group;
    /// The kernel that it is part of.
    uint32_t owner = kNobody;
    /// Its kernel computes each element many times.
    bool isRepeated = false;
    Expr fused;
  };

  bool isProduct(uint32_t t) const {
    return !keepsShapes && findProduct(tensors[t].formula, tensors[t].shape);
  }

  Expr rowOf(std::span<const Expr> indices, uint32_t t, int64_t rows) const {
    return flatten(pool, indices, tensors[t].shape) / (tensors[t].volume() / rows);
  }

  bool canJoin(uint32_t t, uint32_t first, const std::vector<uint32_t> &members) const {
    const Tensor &tensor = tensors[t];
    int64_t rows = tensors[first].volume();
    int64_t length = tensor.volume() / rows;
    if (decisions[t].group || length == 0 || tensor.volume() % rows != 0)
      return false;
    if (tensor.reduces()
            ? length != 1 || isProduct(first) || isProduct(t)
            : length != 1 && (isProduct(first) || (length > kLongRow && rows < kManyRows)))
      return false;
    Expr own = rowOf(pool.axes(tensor.shape), t, rows);
    return std::ranges::all_of(nodesOf(tensor.formula, Op::Load), [&](Expr load) {
      return std::ranges::count(members, load->number) == 0 ||
             rowOf(load->operands, load->number, rows) == own;
    });
  }

  /// The group ends at the last tensor through which all its uses pass.
  void growGroup(uint32_t first) {
    std::vector<uint32_t> members = {first};
    std::set<uint32_t> pending;
    size_t whole = 1;
    while (!decisions[members.back()].isOutput && members.size() < kMostInGroup) {
      pending.insert(decisions[members.back()].users.begin(),
                     decisions[members.back()].users.end());
      if (pending.empty() || !canJoin(*pending.begin(), first, members))
        break;
      members.push_back(pending.extract(pending.begin()).value());
      // A broadcast is better left to its users than stored.
      bool isBroadcast =
          isView(members.back()) && tensors[members.back()].volume() != tensors[first].volume();
      if (pending.empty() && !isBroadcast)
        whole = members.size();
    }
    members.resize(whole);
    for (uint32_t member : members)
      decisions[member].group = first;
    decisions[members.back()].isStored = true;
  }

  /// It only moves data, whatever it does with indices.
  bool isView(uint32_t t) const { return isView(tensors[t].formula); }

  static bool isView(Expr value) {
    if (value.is(Op::Select))
      return !value[0]->loads && isView(value[1]) && isView(value[2]);
    return value.is(Op::Cast) ? isView(value[0])
           : value.is(Op::Load)
               ? std::ranges::none_of(value->operands, [](Expr index) { return index->loads; })
               : value.is(Op::Constant);
  }

  /// Computing it again costs less than a pass through memory would.
  bool isCheap(uint32_t t) const {
    Expr value = tensors[t].formula;
    if (!isReal(value->type))
      return true;
    auto isDear = [](Expr node) {
      return isFunction(node->op) || node.is(Op::Pow) || node.is(Op::Checked);
    };
    return tensorsOf(value).size() <= 1 && std::ranges::none_of(nodesOf(value), isDear);
  }

  void decide(uint32_t t) {
    Decision &decision = decisions[t];
    for (uint32_t user : decision.users) {
      const Decision &its = decisions[user];
      uint32_t owner = its.isStored ? user : its.owner;
      decision.owner = decision.owner == kNobody || decision.owner == owner ? owner : kSeveral;
      decision.isRepeated |=
          (!its.isStored && its.isRepeated) ||
          (tensors[user].reduces() &&
           tensors[user].volume() * tensors[user].formula[0]->extent > tensors[t].volume());
    }
    bool isFree = decision.group || decision.isOfWeights || isView(t) || isCheap(t);
    decision.isStored |=
        decision.isOutput || (!isFree && (decision.owner == kSeveral || decision.isRepeated));
  }

  bool isInlined(uint32_t t) const { return tensors[t].formula && !decisions[t].isStored; }

  /// Operands are stored after all, the largest first, until the formula fits a task.
  void inlineOperands(uint32_t t) {
    for (;;) {
      Expr fused = decisions[t].fused = replaceLoads(tensors[t].formula, [&](Expr load) {
        return isInlined(load->number)
                   ? substituteAxes(decisions[load->number].fused, load->operands)
                   : load;
      });
      std::vector<uint32_t> inlined = tensorsOf(tensors[t].formula);
      std::erase_if(inlined, [&](uint32_t operand) { return !isInlined(operand); });
      if (inlined.empty() ||
          (nodesOf(fused).size() <= kMostNodes && tensorsOf(fused).size() <= formula::kMaxInputs))
        return;
      decisions[std::ranges::max(inlined, {}, [&](uint32_t operand) {
        return nodesOf(decisions[operand].fused).size();
      })].isStored = true;
    }
  }

  FusedKernel kernelOf(uint32_t t) const {
    const Tensor &tensor = tensors[t];
    Shape shape = tensor.shape;
    if (std::optional<uint32_t> first = decisions[t].group; first && !keepsShapes) {
      int64_t rows = tensors[*first].volume();
      shape = rows == tensor.volume() ? tensors[*first].shape : Shape{rows, tensor.volume() / rows};
    }
    Expr place = flatten(pool, pool.axes(shape), shape);
    return {t, shape, substituteAxes(decisions[t].fused, unflatten(place, tensor.shape))};
  }

  std::vector<FusedKernel> collect() const {
    std::vector<FusedKernel> kernels;
    std::vector<bool> isRead(tensors.size());
    for (uint32_t t : std::views::reverse(computed)) {
      if ((!isRead[t] && !decisions[t].isOutput) || tensors[t].volume() == 0)
        continue;
      kernels.push_back(kernelOf(t));
      for (uint32_t operand : tensorsOf(kernels.back().formula))
        isRead[operand] = true;
    }
    std::ranges::reverse(kernels);
    return kernels;
  }

  const TensorGraph &tensors;
  Pool &pool;
  bool keepsShapes;
  std::vector<Decision> decisions;
  /// The live tensors that have a formula.
  std::vector<uint32_t> computed;
};

/// The first of the axes before `end` from which on `value` depends on none.
size_t firstFreeAxis(Expr value, const Exprs &axes, size_t end) {
  while (end > 0 && !value.dependsOn(axes[end - 1]))
    --end;
  return end;
}

} // namespace

std::vector<FusedKernel> fuseKernels(const TensorGraph &tensors, bool keepsShapes) {
  return Fusion(tensors, keepsShapes).run();
}

std::optional<ProductAxes> findProduct(Expr formula, const Shape &shape) {
  constexpr int64_t kDeepEnough = 32;
  Exprs sums = nodesOf(formula, Op::Reduce);
  if (sums.size() != 1 || sums[0]->combiner != Op::Add || sums[0]->type != ElementType::F32 ||
      !sums[0][1].is(Op::Mul))
    return std::nullopt;
  Exprs axes = formula->pool->axes(shape);
  std::optional<ProductAxes> best;
  int64_t bestArea = 1;
  for (int side : {0, 1}) {
    size_t firstColumn = firstFreeAxis(sums[0][1][side], axes, axes.size());
    size_t firstRow = firstFreeAxis(sums[0][1][1 - side], axes, firstColumn);
    int64_t area = volumeOf(std::span(shape).subspan(firstRow));
    int64_t columns = volumeOf(std::span(shape).subspan(firstColumn));
    // Many small products with a vector, as in a depthwise convolution, would be mostly padding.
    bool isWorthIt = (columns > 1 && area > columns) || area == volumeOf(shape) ||
                     sums[0][0]->extent >= kDeepEnough;
    if (isWorthIt && area > bestArea) {
      best = {firstRow, firstColumn, sums[0][0]->extent};
      bestArea = area;
    }
  }
  return best;
}

} // namespace mpk
