#include "runtime/vgpu/timed/Scheduler.h"

#include <algorithm>
#include <set>
#include <unordered_map>

namespace mpk::vgpu {
namespace {

// What the scheduler assumes, in cycles.
constexpr U64 kGlobalLatency = 400;
constexpr U64 kSharedLatency = 30;

/// Memory and the order of exchanges are tracked as registers with these numbers.
enum Hidden : U32 { GlobalMemory = ~U32(2), SharedMemory, Exchanges };

/// For a virtual register, one that it is moved into.
using Moves = std::unordered_map<U32, U32>;

bool isMovable(const Cost &cost) {
  return cost.kind <= Cost::Copy && cost.kind != Cost::Control && cost.kind != Cost::Atomic &&
         cost.semantics.scope == Scope::None;
}

/// A list scheduler for a run of movable ops.
class Region {
public:
  Region(std::span<DraftOp> ops, std::span<Cost> costs, const Moves &moves)
      : ops(ops), costs(costs), moves(moves), nodes(ops.size()) {
    for (size_t index = 0; index < ops.size(); ++index)
      connect(index);
    for (size_t index = ops.size(); index-- > 0;) {
      Node &node = nodes[index];
      node.isUrgent = readsGlobal(index);
      for (size_t user : node.users)
        node.isUrgent |= nodes[user].isUrgent;
      node.usesLeft = node.users.size();
    }
  }

  void schedule(int spareRegisters) {
    std::vector<DraftOp> orderedOps;
    std::vector<Cost> orderedCosts;
    for (size_t index = 0; index < nodes.size(); ++index)
      if (nodes[index].waitsFor == 0)
        ready.insert(index);
    while (!ready.empty()) {
      size_t next = liveRegisters >= spareRegisters ? *ready.begin() : soonest();
      issue(next);
      orderedOps.push_back(ops[next]);
      orderedCosts.push_back(costs[next]);
    }
    std::ranges::move(orderedOps, ops.begin());
    std::ranges::copy(orderedCosts, costs.begin());
  }

private:
  struct Node {
    std::vector<size_t> producers;
    /// Ops that need its results, and others that must merely follow it.
    std::vector<size_t> users;
    std::vector<size_t> followers;
    size_t waitsFor = 0;
    size_t usesLeft = 0;
    U64 earliest = 0;
    /// It is a global load, or leads to one.
    bool isUrgent = false;
  };

  struct Use {
    std::optional<size_t> writer;
    std::vector<size_t> readers;
  };

  bool readsGlobal(size_t index) const {
    Cost::Kind kind = costs[index].kind;
    return kind == Cost::Copy || kind == Cost::Prefetch ||
           (kind == Cost::Load && ops[index].op.space <= Space::Global);
  }

  U64 latencyOf(size_t index) const {
    Cost::Kind kind = costs[index].kind;
    if (kind == Cost::Free)
      return 0;
    return readsGlobal(index)       ? kGlobalLatency
           : kind >= Cost::Exchange ? kSharedLatency
                                    : costs[index].latency;
  }

  void order(size_t earlier, size_t later) {
    if (earlier == later)
      return;
    nodes[earlier].followers.push_back(later);
    ++nodes[later].waitsFor;
  }

  void read(size_t index, U32 id) {
    Use &use = uses[id];
    use.readers.push_back(index);
    if (!use.writer)
      return;
    if (id >= GlobalMemory)
      return order(*use.writer, index);
    nodes[*use.writer].users.push_back(index);
    nodes[index].producers.push_back(*use.writer);
    ++nodes[index].waitsFor;
  }

  void write(size_t index, U32 id) {
    Use &use = uses[id];
    for (size_t reader : use.readers)
      order(reader, index);
    if (use.writer)
      order(*use.writer, index);
    use = {index, {}};
  }

  void connect(size_t index) {
    const DraftOp &op = ops[index];
    for (const Slot &slot : op.sources())
      if (slot.isVirtual())
        read(index, slot.id);
    if (op.guard.isVirtual())
      read(index, op.guard.id);
    for (const Slot &slot : op.results()) {
      write(index, slot.id);
      // A load that refills a loop's variable lands in its register, so it follows its last use.
      if (auto move = moves.find(slot.id); move != moves.end() && readsGlobal(index))
        for (size_t reader : uses[move->second].readers)
          order(reader, index);
    }
    connectMemory(index);
  }

  void connectMemory(size_t index) {
    const Cost &cost = costs[index];
    Space space = ops[index].op.space;
    if (cost.kind == Cost::Exchange)
      write(index, Exchanges);
    if (cost.kind == Cost::Copy) {
      read(index, GlobalMemory);
      write(index, SharedMemory);
    }
    bool loads = cost.kind == Cost::LoadMatrices ||
                 (cost.kind == Cost::Load && !cost.semantics.isNonCoherent);
    if (!loads && cost.kind != Cost::Store)
      return;
    for (Hidden memory : {GlobalMemory, SharedMemory})
      if (space == Space::Generic || (space == Space::Global) == (memory == GlobalMemory))
        loads ? read(index, memory) : write(index, memory);
  }

  size_t soonest() const {
    return std::ranges::min(ready, {}, [&](size_t index) {
      return std::pair(std::max(nodes[index].earliest, now), !nodes[index].isUrgent);
    });
  }

  void issue(size_t index) {
    Node &node = nodes[index];
    ready.erase(index);
    U64 start = std::max(now, node.earliest);
    if (costs[index].kind != Cost::Free)
      now = start + costs[index].issueSlots;
    liveRegisters += registersOf(index);
    for (size_t producer : node.producers)
      if (--nodes[producer].usesLeft == 0)
        liveRegisters -= registersOf(producer);
    auto release = [&](size_t successor, U64 at) {
      nodes[successor].earliest = std::max(nodes[successor].earliest, at);
      if (--nodes[successor].waitsFor == 0)
        ready.insert(successor);
    };
    for (size_t user : node.users)
      release(user, start + latencyOf(index));
    for (size_t follower : node.followers)
      release(follower, start);
  }

  int registersOf(size_t index) const {
    return costs[index].kind == Cost::Free ? 0 : int(ops[index].resultCount);
  }

  std::span<DraftOp> ops;
  std::span<Cost> costs;
  const Moves &moves;
  std::vector<Node> nodes;
  std::unordered_map<U32, Use> uses;
  std::set<size_t> ready;
  U64 now = 0;
  int liveRegisters = 0;
};

} // namespace

void scheduleOps(Draft &draft, const ControlFlow &flow, std::vector<Cost> &costs,
                 int registersPerThread) {
  Moves moves;
  for (const DraftOp &op : draft.ops)
    if (op.isPlainMove())
      for (size_t slot = 0; slot < op.resultCount; ++slot)
        if (op.sources()[slot].isVirtual())
          moves[op.sources()[slot].id] = op.results()[slot].id;

  for (const BasicBlock &block : flow.blocks) {
    for (size_t begin = block.begin, end = begin; begin < block.end; begin = ++end) {
      while (end < block.end && isMovable(costs[end]) && !draft.ops[end].isAppendix)
        ++end;
      // The other half is taken to hold what is live across the region.
      Region(std::span(draft.ops).subspan(begin, end - begin),
             std::span(costs).subspan(begin, end - begin), moves)
          .schedule(registersPerThread / 2);
    }
  }
}

} // namespace mpk::vgpu
