#include "runtime/verify/Zone.h"

#include <algorithm>
#include <map>

namespace mpk::verify {
namespace {

using Kind = Schedule::BufferKind;
constexpr uint32_t kNoZone = UINT32_MAX;

Footprint footprintOf(const Schedule::Region &region, const Schedule::Buffer &buffer) {
  Footprint footprint{buffer.arenaOffset.value_or(0) + region.offset, region.size, region.repeat,
                      region.stride};
  if (region.repeat == 1 || region.size >= region.stride)
    return {footprint.begin, footprint.end() - footprint.begin};
  return footprint;
}

/// Adds empty zones to `zones`, and returns the one that each buffer is in.
std::vector<uint32_t> assignZones(const Schedule &schedule, std::vector<Zone> &zones) {
  std::vector<bool> written(schedule.buffers.size());
  for (const Schedule::Task &task : schedule.tasks)
    for (const Schedule::Region &region : task.writes)
      written[region.buffer] = true;

  std::vector<uint32_t> zoneOf(schedule.buffers.size(), kNoZone);
  std::vector<std::pair<int64_t, uint32_t>> arena;
  for (uint32_t index = 0; index < schedule.buffers.size(); ++index) {
    const Schedule::Buffer &buffer = schedule.buffers[index];
    if (buffer.arenaOffset) {
      arena.emplace_back(*buffer.arenaOffset, index);
    } else if (written[index] || buffer.kind == Kind::Scratch || buffer.kind == Kind::Output) {
      zoneOf[index] = zones.size();
      zones.emplace_back().firstBuffer = index;
      if (buffer.kind == Kind::Output)
        zones.back().footprints.push_back({0, buffer.bytes});
    }
  }

  std::ranges::sort(arena);
  int64_t zoneEnd = 0;
  for (auto [offset, index] : arena) {
    if (offset >= zoneEnd)
      zones.emplace_back().firstBuffer = index;
    zoneOf[index] = zones.size() - 1;
    zoneEnd = std::max(zoneEnd, offset + schedule.buffers[index].bytes);
  }
  return zoneOf;
}

} // namespace

int64_t Zone::pieces() const {
  int64_t total = 0;
  for (const Footprint &footprint : footprints)
    total += footprint.pieces;
  return total;
}

std::vector<Zone> findZones(const Schedule &schedule) {
  std::vector<Zone> zones;
  std::vector<uint32_t> zoneOf = assignZones(schedule, zones);
  std::vector<std::map<Footprint, uint32_t>> known(zones.size());
  auto add = [&](uint32_t task, const Schedule::Region &region, bool writes) {
    uint32_t index = zoneOf[region.buffer];
    if (index == kNoZone)
      return;
    Zone &zone = zones[index];
    auto [entry, isNew] = known[index].try_emplace(
        footprintOf(region, schedule.buffers[region.buffer]), zone.footprints.size());
    if (isNew)
      zone.footprints.push_back(entry->first);
    auto listed = static_cast<uint32_t>(zone.accesses.size());
    zone.accesses.push_back({task, region.buffer, entry->second, listed, writes});
  };
  for (uint32_t task = 0; task < schedule.tasks.size(); ++task) {
    for (const Schedule::Region &region : schedule.tasks[task].reads)
      add(task, region, false);
    for (const Schedule::Region &region : schedule.tasks[task].writes)
      add(task, region, true);
  }
  return zones;
}

} // namespace mpk::verify
