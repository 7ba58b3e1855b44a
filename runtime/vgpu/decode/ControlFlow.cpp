#include "runtime/vgpu/decode/ControlFlow.h"

#include "runtime/vgpu/Fault.h"

#include <algorithm>

namespace mpk::vgpu {
namespace {

std::vector<BasicBlock> findBlocks(const std::vector<DraftOp> &ops) {
  std::vector<bool> isLeader(ops.size() + 1);
  isLeader[0] = true;
  for (size_t index = 0; index < ops.size(); ++index) {
    for (size_t target : ops[index].targets)
      isLeader[target] = true;
    if (ops[index].endsPath)
      isLeader[index + 1] = true;
  }

  std::vector<BasicBlock> blocks;
  std::vector<int> blockOf(ops.size());
  for (size_t index = 0; index < ops.size(); ++index) {
    if (isLeader[index])
      blocks.emplace_back().begin = index;
    blocks.back().end = index + 1;
    blockOf[index] = int(blocks.size()) - 1;
  }

  for (int block = 0; block < int(blocks.size()); ++block) {
    auto connect = [&](int successor) {
      blocks[block].successors.push_back(successor);
      blocks[successor].predecessors.push_back(block);
    };
    const DraftOp &last = ops[blocks[block].end - 1];
    for (size_t target : last.targets)
      connect(blockOf[target]);
    if (!last.endsPath || last.guard.isVirtual())
      connect(block + 1);
  }
  return blocks;
}

std::vector<int> reversePostorder(const std::vector<BasicBlock> &blocks) {
  std::vector<int> order;
  std::vector<bool> seen(blocks.size());
  std::vector<std::pair<int, size_t>> stack = {{0, 0}};
  seen[0] = true;
  while (!stack.empty()) {
    auto &[block, next] = stack.back();
    if (next == blocks[block].successors.size()) {
      order.push_back(block);
      stack.pop_back();
    } else if (int successor = blocks[block].successors[next++]; !seen[successor]) {
      seen[successor] = true;
      stack.emplace_back(successor, 0);
    }
  }
  std::ranges::reverse(order);
  return order;
}

/// Kosaraju's algorithm gives strongly connected components in topological order. Applied again to
/// each component without its head, it gives the loops inside.
class LoopOrder {
public:
  explicit LoopOrder(const std::vector<BasicBlock> &blocks)
      : blocks(blocks), place(blocks.size()), region(blocks.size(), kNoRegion) {
    std::vector<int> reachable = reversePostorder(blocks);
    for (size_t index = 0; index < reachable.size(); ++index)
      place[reachable[index]] = index;
    append(reachable, 0);
  }

  std::vector<int> order;

private:
  static constexpr int kNoRegion = -1;
  static constexpr int kMaxNesting = 256;

  void append(const std::vector<int> &members, int depth) {
    if (depth > kMaxNesting && !members.empty())
      throw Fault(CUDA_ERROR_INVALID_PTX, "PTX loops nest more than {} deep", kMaxNesting);
    int current = regionCount++;
    for (int block : members)
      region[block] = current;
    for (int head : members) {
      if (region[head] != current)
        continue;
      order.push_back(head);
      std::vector<int> body = takeLoopBody(head, current);
      std::ranges::sort(body, {}, [&](int block) { return place[block]; });
      append(body, depth + 1);
    }
  }

  /// Takes `head` out of the region, with the blocks that lead back to it.
  std::vector<int> takeLoopBody(int head, int current) {
    std::vector<int> found = {head};
    region[head] = kNoRegion;
    for (size_t next = 0; next < found.size(); ++next) {
      for (int predecessor : blocks[found[next]].predecessors) {
        if (region[predecessor] == current) {
          region[predecessor] = kNoRegion;
          found.push_back(predecessor);
        }
      }
    }
    found.erase(found.begin());
    return found;
  }

  const std::vector<BasicBlock> &blocks;
  std::vector<size_t> place;
  std::vector<int> region;
  int regionCount = 0;
};

} // namespace

ControlFlow::ControlFlow(const Draft &draft)
    : blocks(findBlocks(draft.ops)), order(LoopOrder(blocks).order) {}

} // namespace mpk::vgpu
