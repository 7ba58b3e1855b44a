#include "runtime/vgpu/check/Knowledge.h"

#include <algorithm>

namespace mpk::vgpu {

struct Knowledge::Contents {
  /// Sorted by `precedes`, with none that its block's own entry implies.
  std::vector<Moment> moments;
  /// For global memory, then for shared.
  std::array<Knowledge, 2> fenced;
};

namespace {

bool precedes(const Moment &a, const Moment &b) {
  return std::tie(a.block, a.group, a.lanes, b.time) < std::tie(b.block, b.group, b.lanes, a.time);
}

void dropImplied(std::vector<Moment> &sorted) {
  size_t kept = 0;
  Moment whole{};
  for (const Moment &moment : sorted) {
    const Moment &last = sorted[kept == 0 ? 0 : kept - 1];
    bool repeats = kept != 0 && last.block == moment.block && last.group == moment.group &&
                   last.lanes == moment.lanes;
    if (repeats || (whole.block == moment.block && whole.time >= moment.time))
      continue;
    if (moment.group == Moment::kWholeBlock)
      whole = moment;
    sorted[kept++] = moment;
  }
  sorted.resize(kept);
}

} // namespace

Knowledge::Knowledge(std::vector<Moment> moments) {
  std::ranges::sort(moments, precedes);
  dropImplied(moments);
  contents = std::make_shared<Contents>(Contents{std::move(moments), {}});
}

Mask Knowledge::unknownLanes(const Moment &access) const {
  Mask unknown = access.lanes;
  if (!contents)
    return unknown;
  const std::vector<Moment> &moments = contents->moments;
  for (auto known = std::ranges::lower_bound(moments, access.block, {}, &Moment::block);
       unknown && known != moments.end() && known->block == access.block; ++known)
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
  auto joined = std::make_shared<Contents>(Contents{{}, contents->fenced});
  joined->moments.resize(contents->moments.size() + other.contents->moments.size());
  std::ranges::merge(contents->moments, other.contents->moments, joined->moments.begin(), precedes);
  dropImplied(joined->moments);
  for (int space : {0, 1})
    joined->fenced[space].add(other.contents->fenced[space]);
  contents = std::move(joined);
}

void Knowledge::copyBlockTimes(std::span<U32> times) const {
  for (const Moment &moment : contents->moments)
    if (moment.group == Moment::kWholeBlock && moment.block < times.size())
      times[moment.block] = moment.time;
}

Knowledge Knowledge::fenced(Space space) const {
  return contents ? contents->fenced[space == Space::Shared] : Knowledge();
}

Knowledge Knowledge::afterProxyFence(Space space) const {
  auto after = std::make_shared<Contents>();
  if (contents)
    after->fenced[space == Space::Shared] = Knowledge(contents->moments);
  Knowledge result;
  result.contents = std::move(after);
  return result;
}

} // namespace mpk::vgpu
