#include "runtime/verify/Hazards.h"

namespace mpk::verify {
namespace {

using Kind = Schedule::BufferKind;

class HazardSearch {
public:
  HazardSearch(const Schedule &schedule, const Zone &zone, const Precedence &precedence)
      : zone(zone), kind(schedule.buffers[zone.firstBuffer].kind), precedence(precedence),
        map(zone) {}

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
  std::optional<Hazard> sweepForwards() {
    for (const Access &access : zone.accesses) {
      for (const WriterMap::Writer &writer : map.writersOf(access.footprint))
        if (writer.access && precedence.canOvertake(access.task, writer.access->task))
          return raceOf(access, writer);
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
      if (access.writes) {
        map.record(access);
        continue;
      }
      for (const WriterMap::Writer &writer : map.writersOf(access.footprint))
        if (writer.access && precedence.canOvertake(writer.access->task, access.task))
          return raceOf(access, writer);
    }
    return std::nullopt;
  }

  Hazard raceOf(const Access &access, const WriterMap::Writer &writer) const {
    return {Verdict::Race, &zone, &access, writer.access, map.overlap(access.footprint, writer)};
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
  std::optional<Hazard> uninitialized;
};

} // namespace

std::optional<Hazard> findHazard(const Schedule &schedule, const Zone &zone,
                                 const Precedence &precedence) {
  return HazardSearch(schedule, zone, precedence).run();
}

} // namespace mpk::verify
