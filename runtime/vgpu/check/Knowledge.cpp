#include "runtime/vgpu/check/Knowledge.h"

#include <algorithm>
#include <bit>
#include <optional>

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
  return a.block == b.block &&
         (a.group == Moment::kWarps
              ? a.covers(b)
              : a.group == b.group && (b.lanes & ~a.lanes) == 0 && a.time >= b.time);
}

void dropImplied(std::vector<Moment> &sorted) {
  size_t kept = 0;
  Moment wholeBlock{};
  Moment someWarps{};
  Moment wholeWarp{};
  for (const Moment &moment : sorted) {
    if (implies(wholeBlock, moment) || implies(someWarps, moment) || implies(wholeWarp, moment) ||
        (kept != 0 && implies(sorted[kept - 1], moment)))
      continue;
    if (moment.group == Moment::kWarps)
      (moment.lanes == kAllLanes ? wholeBlock : someWarps) = moment;
    else if (moment.lanes == kAllLanes)
      wholeWarp = moment;
    sorted[kept++] = moment;
  }
  sorted.resize(kept);
}

/// Blocks learn each other's news many times over, and their own only once.
enum class Repeats { Often, Seldom };

Leaf joined(const Leaf &a, const Leaf &b, Repeats /*repeats*/) {
  Leaf both(a.size() + b.size());
  std::ranges::merge(a, b, both.begin(), precedes);
  dropImplied(both);
  return both;
}

template <typename Child>
using Children = std::array<Shared<Child>, kFanOut>;

template <typename Child>
Children<Child> joined(const Children<Child> &a, const Children<Child> &b, Repeats repeats);

/// An entry keeps its nodes alive, so that no others can have their addresses.
template <typename Node, int Bits>
struct RecentJoin {
  Shared<Node> a;
  Shared<Node> b;
  Shared<Node> both;

  static RecentJoin &placeFor(const Node *a, const Node *b) {
    constexpr U64 kMix = 0x9e3779b97f4a7c15;
    thread_local std::vector<RecentJoin> table(1 << Bits);
    return table[(std::bit_cast<U64>(a) * kMix + std::bit_cast<U64>(b)) * kMix >> (64 - Bits)];
  }
};

/// One of the two if it knows all that the other does, so that they go on being shared.
template <typename Node>
Shared<Node> joined(const Shared<Node> &a, const Shared<Node> &b, Repeats repeats) {
  if (!a || !b || a == b)
    return a ? a : b;
  auto join = [&] {
    Node both = joined(*a, *b, repeats);
    return both == *b ? b : both == *a ? a : std::make_shared<Node>(std::move(both));
  };
  if (repeats == Repeats::Seldom)
    return join();
  auto &recent = RecentJoin<Node, 13>::placeFor(a.get(), b.get());
  if (recent.a != a || recent.b != b)
    recent = {a, b, join()};
  return recent.both;
}

template <typename Child>
Children<Child> joined(const Children<Child> &a, const Children<Child> &b, Repeats repeats) {
  Children<Child> both;
  for (U32 i = 0; i < kFanOut; ++i)
    if (a[i] || b[i])
      both[i] = joined(a[i], b[i], repeats);
  return both;
}

} // namespace

struct Knowledge::Contents {
  Root moments;
  /// For global memory, then for shared.
  std::array<Knowledge, 2> fenced;
  /// The block that all of it is about, if there is one.
  std::optional<U32> onlyBlock = {};

  static Shared<Contents> ofLeaf(U32 block, Shared<Leaf> leaf) {
    auto branch = std::make_shared<Branch>();
    (*branch)[leafOf(block)] = std::move(leaf);
    auto made = std::make_shared<Contents>();
    made->moments[branchOf(block)] = std::move(branch);
    made->onlyBlock = keyOf(block);
    return made;
  }
};

Knowledge::Knowledge(std::vector<Moment> moments) {
  U32 block = moments.front().block;
  std::ranges::sort(moments, precedes);
  dropImplied(moments);
  contents = Contents::ofLeaf(block, std::make_shared<Leaf>(std::move(moments)));
}

Mask Knowledge::unknownLanes(const Moment &access) const {
  Mask unknown = access.lanes;
  const Branch *branch = contents ? contents->moments[branchOf(access.block)].get() : nullptr;
  const Leaf *leaf = branch ? (*branch)[leafOf(access.block)].get() : nullptr;
  if (!leaf)
    return unknown;
  for (auto known = std::ranges::lower_bound(*leaf, access.block, {}, &Moment::block);
       unknown && known != leaf->end() && known->block == access.block; ++known)
    if (known->group == Moment::kWarps && known->covers(access))
      return 0;
    else if (known->group == access.group && known->time >= access.time)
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
  // The lanes of a warp mostly make the same join.
  auto &recent = RecentJoin<Contents, 7>::placeFor(contents.get(), other.contents.get());
  if (recent.a != contents || recent.b != other.contents) {
    Shared<Contents> before = contents;
    join(other);
    recent = {std::move(before), other.contents, contents};
  }
  contents = recent.both;
}

void Knowledge::join(const Knowledge &other) {
  std::optional<U32> only = contents->onlyBlock;
  bool isLocal = only || other.contents->onlyBlock;
  Contents both{joined(contents->moments, other.contents->moments,
                       isLocal ? Repeats::Seldom : Repeats::Often),
                contents->fenced, only == other.contents->onlyBlock ? only : std::nullopt};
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

void Knowledge::copyLatest(std::span<Moment> byBlock) const {
  for (const Shared<Branch> &branch : contents->moments)
    for (U32 i = 0; branch && i < kFanOut; ++i)
      if (const Shared<Leaf> &leaf = (*branch)[i])
        for (const Moment &moment : *leaf) {
          if (moment.group != Moment::kWarps || moment.block >= byBlock.size())
            break;
          if (moment.time >= byBlock[moment.block].time)
            byBlock[moment.block] = moment;
        }
}

Knowledge Knowledge::fenced(Space space) const {
  return contents ? contents->fenced[space == Space::Shared] : Knowledge();
}

Knowledge Knowledge::afterProxyFence(Space space) const {
  auto after = std::make_shared<Contents>();
  if (contents) {
    after->fenced[space == Space::Shared].contents =
        std::make_shared<Contents>(Contents{contents->moments, {}, contents->onlyBlock});
    after->onlyBlock = contents->onlyBlock;
  }
  Knowledge result;
  result.contents = std::move(after);
  return result;
}

} // namespace mpk::vgpu
