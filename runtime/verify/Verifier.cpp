#include "runtime/verify/Verifier.h"

#include "runtime/verify/Deadlock.h"
#include "runtime/verify/Form.h"
#include "runtime/verify/HazardReport.h"
#include "runtime/verify/Wording.h"

#include <algorithm>

namespace mpk {
namespace verify {
namespace {

Finding checkLimits(const Schedule &schedule, const std::vector<Zone> &zones,
                    const VerifyOptions &options) {
  if (options.closingTask && *options.closingTask >= schedule.tasks.size())
    return {Verdict::Malformed,
            fmt::format("the step is closed by task number {}, which is not declared",
                        *options.closingTask),
            {}};
  for (const Zone &zone : zones)
    if (zone.pieces() > kMaxPiecesPerZone)
      return {Verdict::Malformed,
              fmt::format("the distinct regions of {} and of the buffers that overlap it have {} "
                          "separate pieces; the limit is {}",
                          Wording(schedule).buffer(zone.firstBuffer), zone.pieces(),
                          kMaxPiecesPerZone),
              {}};
  return {};
}

void sortAccesses(std::vector<Zone> &zones, const std::vector<uint32_t> &order) {
  std::vector<uint32_t> rank(order.size());
  for (uint32_t index = 0; index < order.size(); ++index)
    rank[order[index]] = index;
  for (Zone &zone : zones)
    std::ranges::sort(zone.accesses, {}, [&](const Access &access) {
      return std::pair(rank[access.task], access.listed);
    });
}

Finding checkOrdering(const Schedule &schedule, const std::vector<Zone> &zones,
                      const VerifyOptions &options, Replay &replay) {
  Precedence precedence(schedule, replay);
  // A race in any zone and any batch outranks it.
  std::optional<Hazard> uninitialized;
  do {
    precedence.stampNextBatch();
    for (const Zone &zone : zones) {
      std::optional<Hazard> hazard = findHazard(schedule, zone, precedence);
      if (hazard && hazard->verdict == Verdict::Race)
        return explainHazard(schedule, *hazard, replay);
      if (!uninitialized)
        uninitialized = hazard;
    }
    if (options.closingTask)
      for (uint32_t task = 0; task < schedule.tasks.size(); ++task)
        if (precedence.canOvertake(*options.closingTask, task))
          return explainOverrun(schedule, task, *options.closingTask, replay);
  } while (precedence.hasMoreBatches());
  return uninitialized ? explainHazard(schedule, *uninitialized, replay) : Finding();
}

} // namespace
} // namespace verify

std::string_view toString(Verdict verdict) {
  constexpr std::string_view kNames[] = {"malformed", "out-of-bounds", "deadlock",
                                         "race",      "uninitialized", "safe"};
  return kNames[static_cast<int>(verdict)];
}

Finding verifySchedule(const Schedule &schedule, const VerifyOptions &options) {
  using namespace verify;
  if (Finding finding = checkForm(schedule); !finding.isSafe())
    return finding;
  std::vector<Zone> zones = findZones(schedule);
  if (Finding finding = checkLimits(schedule, zones, options); !finding.isSafe())
    return finding;
  if (Finding finding = checkBounds(schedule); !finding.isSafe())
    return finding;

  Replay replay(schedule);
  std::vector<uint32_t> order = replay.runWithout();
  if (order.size() < schedule.tasks.size())
    return explainDeadlock(schedule, replay);
  sortAccesses(zones, order);
  if (Finding finding = checkOrdering(schedule, zones, options, replay); !finding.isSafe())
    return finding;
  return verifyBetweenGpus(schedule, schedule);
}

} // namespace mpk
