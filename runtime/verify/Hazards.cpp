#include "runtime/verify/Hazards.h"

#include <map>

namespace mpk::verify {
namespace {

using Kind = Schedule::BufferKind;

class HazardSearch {
public:
  HazardSearch(const Schedule &schedule, const Zone &zone, const Precedence &precedence)
      : zone(zone), kind(schedule.buffers[zone.firstBuffer].kind), precedence(precedence),
        map(zone) {
    std::map<std::tuple<uint32_t, uint32_t, uint32_t>, size_t> firstOfTeam;
    for (size_t index = 0; index < zone.accesses.size(); ++index) {
      const Access &access = zone.accesses[index];
      std::optional<uint32_t> team =
          access.writes ? schedule.tasks[access.task].team : std::nullopt;
      if (!team)
        continue;
      sharers.resize(zone.accesses.size());
      auto first = firstOfTeam.try_emplace({*team, access.buffer, access.footprint}, index).first;
      sharers[first->second].members.push_back(&access);
      sharers[index].follows = first->second != index;
    }
  }

  std::optional<Hazard> run() {
    if (std::optional<Hazard> race = sweepForwards())
      return race;
    if (kind == Kind::Output)
      checkInitialized(nullptr, 0, zone.firstBuffer);
    map.clear();
    std::optional<Hazard> race = sweepBackwards();
    return race ? race : uninitialized;
  }

private:
  /// A team's write counts as one access, in the place of its first member's.
  struct Sharers {
    bool follows = false;
    /// For the first, all members' accesses.
    std::vector<const Access *> members;
  };

  bool followsInTeam(const Access &access) const {
    return !sharers.empty() && sharers[&access - zone.accesses.data()].follows;
  }

  /// All that an access stands for.
  std::span<const Access *const> membersOf(const Access *const &access) const {
    if (!sharers.empty())
      if (const auto &team = sharers[access - zone.accesses.data()].members; !team.empty())
        return team;
    return {&access, 1};
  }

  /// With the recorded writers, which must all come before the access or all after it.
  std::optional<Hazard> findRace(const Access *access, bool writersComeFirst) {
    for (const WriterMap::Writer &writer : map.writersOf(access->footprint)) {
      if (!writer.access)
        continue;
      for (const Access *own : membersOf(access))
        for (const Access *write : membersOf(writer.access))
          if (writersComeFirst ? precedence.canOvertake(own->task, write->task)
                               : precedence.canOvertake(write->task, own->task))
            return Hazard{Verdict::Race, &zone, own, write, map.overlap(own->footprint, writer)};
    }
    return std::nullopt;
  }

  std::optional<Hazard> sweepForwards() {
    for (const Access &access : zone.accesses) {
      if (followsInTeam(access))
        continue;
      if (std::optional<Hazard> race = findRace(&access, /*writersComeFirst=*/true))
        return race;
      if (access.writes)
        map.record(access);
      else if (kind != Kind::State)
        checkInitialized(&access, access.footprint, access.buffer);
    }
    return std::nullopt;
  }

  std::optional<Hazard> sweepBackwards() {
    for (size_t index = zone.accesses.size(); index-- > 0;) {
      const Access &access = zone.accesses[index];
      if (!access.writes) {
        if (std::optional<Hazard> race = findRace(&access, /*writersComeFirst=*/false))
          return race;
      } else if (!followsInTeam(access)) {
        map.record(access);
      }
    }
    return std::nullopt;
  }

  /// Without a race, the last write in this execution is the last in every one.
  void checkInitialized(const Access *read, uint32_t footprint, uint32_t buffer) {
    for (const WriterMap::Writer &writer : map.writersOf(footprint))
      if ((!writer.access || writer.access->buffer != buffer) && !uninitialized)
        uninitialized = {Verdict::Uninitialized, &zone, read, writer.access,
                         map.overlap(footprint, writer)};
  }

  const Zone &zone;
  Kind kind;
  const Precedence &precedence;
  WriterMap map;
  /// For each access, or empty if the zone has no team's.
  std::vector<Sharers> sharers;
  std::optional<Hazard> uninitialized;
};

} // namespace

std::optional<Hazard> findHazard(const Schedule &schedule, const Zone &zone,
                                 const Precedence &precedence) {
  return HazardSearch(schedule, zone, precedence).run();
}

} // namespace mpk::verify
