#include "runtime/vgpu/check/Knowledge.h"

#include <algorithm>
#include <bit>

namespace mpk::vgpu {

namespace {

template <typename T>
using Shared = std::shared_ptr<const T>;

/// Moments are kept in a small tree by block. Most of what two values know is then the same
/// subtree, and joining them costs only what differs.
constexpr U32 kFanOut = 16;
/// Sorted by `precedes`, with none that the entry of its block or its warp implies.
using Leaf = std::vector<Moment>;
using Branch = std::array<Shared<Leaf>, kFanOut>;
using Root = std::array<Shared<Branch>, kFanOut>;

/// A block's mbarriers count as a block of the complementary number, and change along with it.
U32 keyOf(U32 block) { return std::min(block, ~block); }
U32 branchOf(U32 block) { return keyOf(block) / kFanOut % kFanOut; }
U32 leafOf(U32 block) { return keyOf(block) % kFanOut; }

/// Each moment comes after those that could imply it.
bool precedes(const Moment &a, const Moment &b) {
  return std::tie(a.block, a.group, b.lanes, b.time) < std::tie(b.block, b.group, a.lanes, a.time);
}

bool implies(const Moment &a, const Moment &b) {
  return a.block == b.block && (a.group == Moment::kWholeBlock || a.group == b.group) &&
         (b.lanes & ~a.lanes) == 0 && a.time >= b.time;
}

void dropImplied(std::vector<Moment> &sorted) {
  size_t kept = 0;
  Moment wholeBlock{};
  Moment wholeWarp{};
  for (const Moment &moment : sorted) {
    if (implies(wholeBlock, moment) || implies(wholeWarp, moment) ||
        (kept != 0 && implies(sorted[kept - 1], moment)))
      continue;
    if (moment.lanes == kAllLanes)
      (moment.group == Moment::kWholeBlock ? wholeBlock : wholeWarp) = moment;
    sorted[kept++] = moment;
  }
  sorted.resize(kept);
}

Leaf joined(const Leaf &a, const Leaf &b) {
  Leaf both(a.size() + b.size());
  std::ranges::merge(a, b, both.begin(), precedes);
  dropImplied(both);
  return both;
}

template <typename Child>
std::array<Shared<Child>, kFanOut> joined(const std::array<Shared<Child>, kFanOut> &a,
                                          const std::array<Shared<Child>, kFanOut> &b);

/// Many warps and blocks learn the same news, so most joins repeat a recent one. An entry keeps its
/// nodes alive, so that no others can have their addresses.
template <typename Node>
struct RecentJoin {
  Shared<Node> a;
  Shared<Node> b;
  Shared<Node> both;

  static RecentJoin &placeFor(const Node *a, const Node *b) {
    constexpr int kBits = 13;
    constexpr U64 kMix = 0x9e3779b97f4a7c15;
    thread_local std::vector<RecentJoin> table(1 << kBits);
    return table[(std::bit_cast<U64>(a) * kMix + std::bit_cast<U64>(b)) * kMix >> (64 - kBits)];
  }
};

/// One of the two if it knows all that the other does, so that they go on being shared.
template <typename Node>
Shared<Node> joined(const Shared<Node> &a, const Shared<Node> &b) {
  if (!a || !b || a == b)
    return a ? a : b;
  RecentJoin<Node> &recent = RecentJoin<Node>::placeFor(a.get(), b.get());
  if (recent.a != a || recent.b != b) {
    Node both = joined(*a, *b);
    recent = {a, b, both == *b ? b : both == *a ? a : std::make_shared<Node>(std::move(both))};
  }
  return recent.both;
}

template <typename Child>
std::array<Shared<Child>, kFanOut> joined(const std::array<Shared<Child>, kFanOut> &a,
                                          const std::array<Shared<Child>, kFanOut> &b) {
  std::array<Shared<Child>, kFanOut> both;
  for (U32 i = 0; i < kFanOut; ++i)
    both[i] = joined(a[i], b[i]);
  return both;
}

} // namespace

struct Knowledge::Contents {
  Root moments;
  /// For global memory, then for shared.
  std::array<Knowledge, 2> fenced;
};

Knowledge::Knowledge(std::vector<Moment> moments) {
  U32 block = moments.front().block;
  std::ranges::sort(moments, precedes);
  dropImplied(moments);
  auto branch = std::make_shared<Branch>();
  (*branch)[leafOf(block)] = std::make_shared<Leaf>(std::move(moments));
  auto made = std::make_shared<Contents>();
  made->moments[branchOf(block)] = std::move(branch);
  contents = std::move(made);
}

Mask Knowledge::unknownLanes(const Moment &access) const {
  Mask unknown = access.lanes;
  const Branch *branch = contents ? contents->moments[branchOf(access.block)].get() : nullptr;
  const Leaf *leaf = branch ? (*branch)[leafOf(access.block)].get() : nullptr;
  if (!leaf)
    return unknown;
  for (auto known = std::ranges::lower_bound(*leaf, access.block, {}, &Moment::block);
       unknown && known != leaf->end() && known->block == access.block; ++known)
    if (known->time >= access.time &&
        (known->group == Moment::kWholeBlock || known->group == access.group))
      unknown &= ~known->lanes;
  return unknown;
}

void Knowledge::add(const Knowledge &other) {
  if (!other.contents || other.contents == contents)
    return;
  if (!contents) {
    contents = other.contents;
    return;
  }
  Contents both{joined(contents->moments, other.contents->moments), contents->fenced};
  for (int space : {0, 1})
    both.fenced[space].add(other.contents->fenced[space]);
  auto isAllIn = [&](const Contents &one) {
    return both.moments == one.moments && both.fenced[0].isSameAs(one.fenced[0]) &&
           both.fenced[1].isSameAs(one.fenced[1]);
  };
  if (isAllIn(*other.contents))
    contents = other.contents;
  else if (!isAllIn(*contents))
    contents = std::make_shared<Contents>(std::move(both));
}

void Knowledge::copyBlockTimes(std::span<U32> times) const {
  for (const Shared<Branch> &branch : contents->moments)
    for (U32 i = 0; branch && i < kFanOut; ++i)
      if (const Shared<Leaf> &leaf = (*branch)[i])
        for (const Moment &moment : *leaf)
          if (moment.group == Moment::kWholeBlock && moment.block < times.size())
            times[moment.block] = moment.time;
}

Knowledge Knowledge::fenced(Space space) const {
  return contents ? contents->fenced[space == Space::Shared] : Knowledge();
}

Knowledge Knowledge::afterProxyFence(Space space) const {
  auto after = std::make_shared<Contents>();
  if (contents)
    after->fenced[space == Space::Shared].contents =
        std::make_shared<Contents>(Contents{contents->moments, {}});
  Knowledge result;
  result.contents = std::move(after);
  return result;
}

} // namespace mpk::vgpu
