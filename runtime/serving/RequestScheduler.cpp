#include "runtime/serving/RequestScheduler.h"

#include "support/Arithmetic.h"

#include <algorithm>

namespace mpk {
namespace {

/// Each grant costs the kernel a few trips across the bus, so small pages are granted together.
constexpr int64_t kPositionsPerGrant = 16;

/// In a group with a window, a prompt has pages for so many positions ahead. A long step leaves the
/// host more time to grant the next. Most of a small pool is left to other requests.
int64_t promptLookahead(int64_t chunk, int64_t poolPositions) {
  return std::max(std::min(2 * chunk, poolPositions / 4), std::min<int64_t>(8 * chunk, 512));
}

} // namespace

RequestScheduler::RequestScheduler(Options given)
    : options(std::move(given)), running(options.slots) {
  for (const CacheGroup &group : options.groups)
    groupPools.emplace_back(group.pages);
}

void RequestScheduler::add(int64_t id, int64_t length, int64_t positions, int64_t cached) {
  sequences.emplace(id, Sequence{length, positions, cached});
}

bool RequestScheduler::cancel(int64_t id) {
  auto found = sequences.find(id);
  if (found == sequences.end())
    return false;
  Sequence &sequence = found->second;
  if (!sequence.slot) {
    sequences.erase(found);
    return true;
  }
  sequence.isCancelled = true;
  running[*sequence.slot]->isRecalled = true;
  return false;
}

void RequestScheduler::advance(size_t slot, int64_t position) {
  RequestSlot &taken = *running[slot];
  Sequence &sequence = sequences.at(taken.request);
  taken.position = position;
  sequence.length = std::max(sequence.length, position + 1);
  for (size_t group = 0; group < groupPools.size(); ++group)
    giveBack(group, taken.tables[group], firstSeenPage(group, position));
  if (position == taken.end && position < sequence.positions)
    taken.isRecalled = true;
}

void RequestScheduler::finish(size_t slot) {
  sequences.erase(running[slot]->request);
  clear(slot);
}

bool RequestScheduler::vacate(size_t slot) {
  Sequence &sequence = sequences.at(running[slot]->request);
  if (sequence.isCancelled) {
    finish(slot);
    return true;
  }
  sequence.slot.reset();
  sequence.cached = 0;
  clear(slot);
  return false;
}

void RequestScheduler::plan() {
  // Nothing goes to a request while an older one lacks something, so none is passed over for ever.
  for (auto &[id, sequence] : sequences) {
    if (!sequence.slot && !tryToStart(id, sequence))
      return makeRoomFor(id);
    RequestSlot &slot = *running[*sequence.slot];
    if (slot.isRecalled || grant(slot, sequence))
      continue;
    if (slot.limit - slot.position <= kLeastHeadroom)
      makeRoomFor(id);
    return;
  }
}

int64_t RequestScheduler::firstSeenPage(size_t group, int64_t position) const {
  int64_t window = options.groups[group].window;
  return window == 0 ? 0 : std::max<int64_t>(position + 1 - window, 0) / options.pageSize;
}

int64_t RequestScheduler::wantedEntries(size_t group, const RequestSlot &slot,
                                        const Sequence &sequence) const {
  int64_t length = sequence.length;
  // It takes a whole window from the start, so that what admits it also sees its prompt through.
  if (int64_t window = options.groups[group].window; window != 0)
    length = std::min(length, std::max(slot.position, window) +
                                  promptLookahead(options.prefillChunk,
                                                  groupPools[group].size() * options.pageSize));
  return divideUp(std::min(slot.end, roundUp(length + kLookahead, kPositionsPerGrant)),
                  options.pageSize);
}

bool RequestScheduler::tryToStart(int64_t id, Sequence &sequence) {
  auto vacant = std::ranges::find(running, false, &std::optional<RequestSlot>::has_value);
  if (vacant == running.end())
    return false;
  RequestSlot slot{.request = id, .position = sequence.cached, .end = sequence.positions};
  if (auto next = options.restartLengths.lower_bound(sequence.length);
      next != options.restartLengths.end())
    slot.end = std::min(slot.end, *next);
  for (size_t group = 0; group < groupPools.size(); ++group) {
    const PagePool &pool = groupPools[group];
    int64_t first = firstSeenPage(group, slot.position);
    if (pool.freePages() < std::min(wantedEntries(group, slot, sequence) - first, pool.size()))
      return false;
    slot.tables.push_back({first, std::vector<uint32_t>(first)});
  }
  *vacant = std::move(slot);
  sequence.slot = vacant - running.begin();
  return true;
}

bool RequestScheduler::grant(RequestSlot &slot, const Sequence &sequence) {
  bool hasAll = true;
  slot.limit = slot.end;
  for (size_t group = 0; group < groupPools.size(); ++group) {
    std::vector<uint32_t> &pages = slot.tables[group].pages;
    int64_t wanted = wantedEntries(group, slot, sequence);
    while (std::ssize(pages) < wanted && groupPools[group].freePages() != 0)
      pages.push_back(groupPools[group].take());
    hasAll &= std::ssize(pages) >= wanted;
    slot.limit = std::min(slot.limit, std::ssize(pages) * options.pageSize);
  }
  return hasAll;
}

void RequestScheduler::makeRoomFor(int64_t id) {
  RequestSlot *youngest = nullptr;
  for (std::optional<RequestSlot> &slot : running) {
    // The pages that are on their way back may be enough.
    if (slot && slot->isRecalled)
      return;
    if (slot && slot->request > (youngest ? youngest->request : id))
      youngest = &*slot;
  }
  if (youngest) {
    youngest->isRecalled = true;
    ++putAside;
  }
}

void RequestScheduler::giveBack(size_t group, BlockTable &table, int64_t end) {
  for (int64_t entry = end; entry > table.firstHeld; --entry)
    groupPools[group].giveBack(table.pages[entry - 1]);
  table.firstHeld = std::max(table.firstHeld, end);
}

void RequestScheduler::clear(size_t slot) {
  for (size_t group = 0; group < groupPools.size(); ++group) {
    BlockTable &table = running[slot]->tables[group];
    giveBack(group, table, std::ssize(table.pages));
  }
  running[slot].reset();
}

} // namespace mpk
