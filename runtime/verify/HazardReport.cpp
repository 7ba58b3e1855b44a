#include "runtime/verify/HazardReport.h"

#include "runtime/verify/Wording.h"

#include <algorithm>

namespace mpk::verify {
namespace {

std::string describeBytes(const Schedule &schedule, uint32_t buffer, AddressRange addresses) {
  int64_t base = schedule.buffers[buffer].arenaOffset.value_or(0);
  return fmt::format("bytes [{}, {}) of {}", addresses.begin - base, addresses.end - base,
                     Wording(schedule).buffer(buffer));
}

std::string describeAccess(const Schedule &schedule, const Access &access, AddressRange addresses) {
  return (access.writes ? "writes " : "reads ") + describeBytes(schedule, access.buffer, addresses);
}

/// A wait after which `first` precedes `second`, and which cannot deadlock: the event is complete
/// in the run that holds `second` back.
std::string suggestWait(const Schedule &schedule, uint32_t first, uint32_t second, Replay &replay) {
  Wording say(schedule);
  replay.runWithout(second);
  for (uint32_t event : schedule.tasks[first].signals)
    if (replay.counter(event) == replay.signallers(event))
      return fmt::format("let {} wait for {} to reach {}", say.task(second), say.event(event),
                         replay.signallers(event));
  return fmt::format("let {} signal a new event, and {} wait for it to reach 1", say.task(first),
                     say.task(second));
}

bool covers(const Footprint &footprint, int64_t address) {
  return address >= footprint.begin && address < footprint.end() &&
         (footprint.pieces == 1 || (address - footprint.begin) % footprint.stride < footprint.size);
}

/// Either order would end a race. A read is meant to follow the only write that can initialize it;
/// otherwise the order of the list is the best guess.
bool writeBelongsFirst(const Schedule &schedule, const Hazard &race) {
  auto initializesRead = [&](const Access &other) {
    return other.writes && other.buffer == race.access->buffer &&
           covers(race.zone->footprints[other.footprint], race.addresses.begin);
  };
  bool isOnlySource = !race.access->writes && initializesRead(*race.write) &&
                      schedule.buffers[race.write->buffer].kind != Schedule::BufferKind::State &&
                      std::ranges::count_if(race.zone->accesses, initializesRead) == 1;
  return isOnlySource || race.write->task < race.access->task;
}

Finding explainRace(const Schedule &schedule, const Hazard &race, Replay &replay) {
  const Access *first = race.write;
  const Access *second = race.access;
  if (!writeBelongsFirst(schedule, race))
    std::swap(first, second);
  Wording say(schedule);
  std::string firstAction = describeAccess(schedule, *first, race.addresses);
  std::string secondAction = describeAccess(schedule, *second, race.addresses);
  std::string sharing = first->buffer == second->buffer
                            ? ""
                            : fmt::format(" (both at arena offset {})", race.addresses.begin);
  return {Verdict::Race,
          fmt::format("task {} {} and task {} {}{}, and neither precedes the other; to order "
                      "them, {}",
                      say.task(first->task), firstAction, say.task(second->task), secondAction,
                      sharing, suggestWait(schedule, first->task, second->task, replay)),
          {{second->task, secondAction}, {first->task, firstAction}}};
}

Finding explainUninitialized(const Schedule &schedule, const Hazard &hazard) {
  if (!hazard.access)
    return {Verdict::Uninitialized,
            fmt::format("no task writes {}; every byte of an output must be written",
                        describeBytes(schedule, hazard.zone->firstBuffer, hazard.addresses)),
            {}};
  Wording say(schedule);
  std::string read = describeAccess(schedule, *hazard.access, hazard.addresses);
  if (!hazard.write)
    return say.blame(Verdict::Uninitialized, hazard.access->task,
                     read + ", which no preceding task wrote");
  Finding finding = say.blame(
      Verdict::Uninitialized, hazard.access->task,
      fmt::format("{}, which task {} last wrote through {}; the two buffers overlap in the arena, "
                  "so move one, or write the bytes again before they are read",
                  read, say.task(hazard.write->task), say.buffer(hazard.write->buffer)));
  finding.notes.push_back(
      {hazard.write->task, describeAccess(schedule, *hazard.write, hazard.addresses)});
  return finding;
}

} // namespace

Finding explainHazard(const Schedule &schedule, const Hazard &hazard, Replay &replay) {
  return hazard.verdict == Verdict::Race ? explainRace(schedule, hazard, replay)
                                         : explainUninitialized(schedule, hazard);
}

Finding explainOverrun(const Schedule &schedule, uint32_t task, uint32_t closing, Replay &replay) {
  Wording say(schedule);
  std::vector<uint32_t> ranWithoutClosing = replay.runWithout(closing);
  std::string remedy = std::ranges::count(ranWithoutClosing, task)
                           ? "to order them, " + suggestWait(schedule, task, closing, replay)
                           : "it starts only afterwards, so move it or drop its wait";
  Finding finding = say.blame(Verdict::Race, task,
                              fmt::format("does not precede {}, which closes the step, so it may "
                                          "run into the next step; {}",
                                          say.task(closing), remedy));
  finding.notes.push_back({closing, "closes the step"});
  return finding;
}

} // namespace mpk::verify
