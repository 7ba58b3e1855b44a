#include "runtime/vgpu/decode/RegisterAllocator.h"

#include <algorithm>
#include <queue>

namespace mpk::vgpu {
namespace {

/// The ranks between which a virtual register may be live.
struct Lifetime {
  U32 first = ~U32(0);
  U32 last = 0;
  bool isPredicate = false;
  /// Blocks that read what they did not write, and blocks that overwrite it.
  std::vector<int> readers;
  std::vector<int> writers;

  void cover(U32 rank) {
    first = std::min(first, rank);
    last = std::max(last, rank);
  }
};

bool endsWith(const std::vector<int> &blocks, int block) {
  return !blocks.empty() && blocks.back() == block;
}

std::vector<Lifetime> collectMentions(const Draft &draft, const ControlFlow &flow) {
  std::vector<Lifetime> lifetimes(draft.virtualCount);
  for (int block : flow.order) {
    for (size_t index = flow.blocks[block].begin; index < flow.blocks[block].end; ++index) {
      const DraftOp &op = draft.ops[index];
      auto mention = [&](Slot slot) -> Lifetime & {
        Lifetime &lifetime = lifetimes[slot.id];
        lifetime.isPredicate = slot.isPredicate();
        lifetime.cover(op.op.rank);
        return lifetime;
      };
      auto read = [&](Slot slot) {
        if (!slot.isVirtual())
          return;
        Lifetime &lifetime = mention(slot);
        if (!endsWith(lifetime.writers, block) && !endsWith(lifetime.readers, block))
          lifetime.readers.push_back(block);
      };
      read(op.guard);
      std::ranges::for_each(op.sources(), read);
      for (Slot slot : op.results()) {
        Lifetime &lifetime = mention(slot);
        if (!op.guard.isVirtual() || slot.isTemporary)
          lifetime.writers.push_back(block);
      }
    }
  }
  return lifetimes;
}

/// Extends each lifetime back from its readers to its writers.
void extendAcrossBlocks(std::vector<Lifetime> &lifetimes, const Draft &draft,
                        const ControlFlow &flow) {
  std::vector<bool> isReachable(flow.blocks.size());
  for (int block : flow.order)
    isReachable[block] = true;
  // For each block, the last lifetime whose walk need not go on above it.
  std::vector<const Lifetime *> settled(flow.blocks.size());
  for (Lifetime &lifetime : lifetimes) {
    std::vector<int> liveIn = std::move(lifetime.readers);
    for (int block : lifetime.writers)
      settled[block] = &lifetime;
    for (int block : liveIn)
      settled[block] = &lifetime;
    while (!liveIn.empty()) {
      const BasicBlock &block = flow.blocks[liveIn.back()];
      liveIn.pop_back();
      lifetime.cover(draft.ops[block.begin].op.rank);
      for (int predecessor : block.predecessors) {
        if (!isReachable[predecessor])
          continue;
        lifetime.cover(draft.ops[flow.blocks[predecessor].end - 1].op.rank);
        if (settled[predecessor] != &lifetime) {
          settled[predecessor] = &lifetime;
          liveIn.push_back(predecessor);
        }
      }
    }
  }
}

/// Linear scan. The place freed last is taken first, since it is the likeliest to be in the cache.
class Pool {
public:
  explicit Pool(int &count) : count(count) {}

  int take(const Lifetime &lifetime) {
    for (; !taken.empty() && taken.top().first < lifetime.first; taken.pop())
      freed.push_back(taken.top().second);
    if (freed.empty())
      freed.push_back(count++);
    int number = freed.back();
    freed.pop_back();
    taken.emplace(lifetime.last, number);
    return number;
  }

private:
  using Lease = std::pair<U32, int>;

  int &count;
  std::priority_queue<Lease, std::vector<Lease>, std::greater<>> taken;
  std::vector<int> freed;
};

} // namespace

RegisterAssignment allocateRegisters(const Draft &draft, const ControlFlow &flow) {
  std::vector<Lifetime> lifetimes = collectMentions(draft, flow);
  extendAcrossBlocks(lifetimes, draft, flow);

  std::vector<U32> used;
  for (U32 id = 0; id < lifetimes.size(); ++id)
    if (lifetimes[id].first <= lifetimes[id].last)
      used.push_back(id);
  std::ranges::sort(used, {}, [&](U32 id) { return std::pair(lifetimes[id].first, id); });

  RegisterAssignment assignment;
  assignment.numbers.resize(lifetimes.size());
  Pool rows(assignment.rowCount);
  Pool predicates(assignment.predicateCount);
  for (U32 id : used)
    assignment.numbers[id] = (lifetimes[id].isPredicate ? predicates : rows).take(lifetimes[id]);
  return assignment;
}

} // namespace mpk::vgpu
