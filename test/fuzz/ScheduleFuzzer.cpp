#include "runtime/verify/ScheduleJson.h"
#include "runtime/verify/Verifier.h"
#include "support/Error.h"
#include "test/fuzz/Fuzzer.h"

namespace mpk::fuzz {
namespace {

/// More are within the limits, but take minutes under the sanitizers.
constexpr int64_t kMostPieces = 1 << 14;

void read(std::string_view bytes) {
  Schedule schedule = readSchedule(JsonValue::parse(bytes, "schedule.json"));
  int64_t pieces = 0;
  for (const Schedule::Task &task : schedule.tasks)
    for (const auto *regions : {&task.reads, &task.writes})
      for (const Schedule::Region &region : *regions)
        pieces += region.repeat;
  if (pieces > kMostPieces)
    return;
  if (Finding finding = verifySchedule(schedule); finding.isSafe() != finding.message.empty())
    throw Failure("the verdict {} has the message '{}'", toString(finding.verdict),
                  finding.message);
}

} // namespace

const Target kTarget = {read, &kJsonText};

} // namespace mpk::fuzz
