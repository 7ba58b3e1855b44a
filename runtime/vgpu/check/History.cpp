#include "runtime/vgpu/check/History.h"

#include <algorithm>

namespace mpk::vgpu {
namespace {

bool areMorallyStrong(const Record &a, const Record &b) {
  Scope needed = a.moment.block == b.moment.block ? Scope::Block
                 : a.gpu == b.gpu                 ? Scope::Gpu
                                                  : Scope::System;
  return a.scope >= needed && b.scope >= needed && a.elementBytes == b.elementBytes;
}

} // namespace

inline Mask GranuleAccess::unordered(const Record &earlier) const {
  if (!record.isBulk && order.isCommonlyKnown(warp, earlier.moment))
    return 0;
  if (earlier.moment.time >= Record::kInFlight)
    return earlier.moment.lanes;
  if (record.isBulk && !earlier.isBulk)
    return order.unfenced(warp, lane, earlier.moment, space) |
           order.unordered(warp, record.moment.lanes, earlier.moment);
  return order.unordered(warp, record.moment.lanes, earlier.moment);
}

/// A write precedes whatever follows a read that saw it, even with no release or acquire.
bool GranuleAccess::wasObserved(const Record &write) const {
  if (&write != latestWrite())
    return false;
  return std::ranges::any_of(granule.reads, [&](const Record &read) {
    return read.sawLatest && (read.bytes & write.bytes) && areMorallyStrong(read, write) &&
           unordered(read) != read.moment.lanes;
  });
}

std::optional<Conflict> GranuleAccess::findConflict(bool writes) const {
  auto racingLanes = [&](const Record &earlier) {
    return (earlier.bytes & record.bytes) && !areMorallyStrong(record, earlier) ? unordered(earlier)
                                                                                : 0;
  };
  auto conflictWith = [&](Record earlier, Mask lanes, bool earlierWrites) {
    earlier.moment.lanes = lanes;
    bool happensBefore = earlier.moment.time < Record::kInFlight &&
                         !order.unordered(warp, record.moment.lanes, earlier.moment);
    return Conflict{earlier, earlierWrites, happensBefore};
  };
  for (const Record &earlier : granule.writes)
    if (Mask lanes = racingLanes(earlier); lanes && !wasObserved(earlier))
      return conflictWith(earlier, lanes, true);
  if (writes)
    for (const Record &earlier : granule.reads)
      if (Mask lanes = racingLanes(earlier))
        return conflictWith(earlier, lanes, false);
  return std::nullopt;
}

WriteRecord *GranuleAccess::latestWrite() const {
  auto latest = std::find_if(granule.writes.rbegin(), granule.writes.rend(),
                             [&](const Record &write) { return write.bytes & record.bytes; });
  return latest == granule.writes.rend() ? nullptr : &*latest;
}

WriteRecord *GranuleAccess::latestStrongWrite() const {
  WriteRecord *write = latestWrite();
  return write && areMorallyStrong(record, *write) ? write : nullptr;
}

void GranuleAccess::addRead() const {
  std::vector<Record> &reads = granule.reads;
  if (!reads.empty()) {
    Record &last = reads.back();
    if (last.op == record.op && last.bytes == record.bytes &&
        last.moment.time == record.moment.time && last.moment.block == record.moment.block &&
        last.moment.group == record.moment.group) {
      last.moment.lanes |= record.moment.lanes;
      last.sawLatest = record.sawLatest;
      return;
    }
  }
  // Whatever would race with a read that precedes this one races with this one too. Looking only
  // when the list is full keeps the cost constant where every block reads.
  if (reads.size() == reads.capacity()) {
    std::erase_if(reads, [&](const Record &earlier) {
      bool isCovered =
          (earlier.bytes & ~record.bytes) == 0 && earlier.isBulk == record.isBulk &&
          ((record.scope == Scope::None && !earlier.sawLatest) || record.op == earlier.op);
      return isCovered && !unordered(earlier);
    });
    reads.reserve(2 * reads.size());
  }
  reads.push_back(record);
}

WriteRecord &GranuleAccess::addWrite(bool modifies) const {
  // A weak write that has no conflict follows all that it overlaps. A strong one may not.
  auto supersede = [&](Record &earlier, bool isObserved) {
    if ((earlier.bytes & record.bytes) == 0)
      return;
    earlier.sawLatest = false;
    if (record.scope == Scope::None || isObserved ||
        (earlier.scope == record.scope && !unordered(earlier)))
      earlier.bytes &= ~record.bytes;
  };
  const Record *observed = modifies ? latestStrongWrite() : nullptr;
  auto prune = [&](auto &records) {
    auto kept = records.begin();
    for (auto earlier = kept; earlier != records.end(); ++earlier) {
      supersede(*earlier, &*earlier == observed && earlier->scope == record.scope);
      if (earlier->bytes != 0 && kept++ != earlier)
        kept[-1] = std::move(*earlier);
    }
    records.erase(kept, records.end());
  };
  prune(granule.writes);
  prune(granule.reads);
  return granule.writes.emplace_back(WriteRecord{record, nullptr});
}

} // namespace mpk::vgpu
