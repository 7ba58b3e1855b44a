#ifndef MPK_RUNTIME_VERIFY_WORDING_H
#define MPK_RUNTIME_VERIFY_WORDING_H

#include "runtime/verify/Verifier.h"
#include "support/Json.h"

#include <fmt/core.h>

namespace mpk::verify {

/// Names come from files, so messages give them quoted and escaped.
class Wording {
public:
  explicit Wording(const Schedule &schedule) : schedule(schedule) {}

  std::string task(uint32_t index) const { return quoteJson(schedule.tasks[index].name); }
  std::string event(uint32_t index) const { return quoteJson(schedule.events[index]); }
  std::string buffer(uint32_t index) const { return quoteJson(schedule.buffers[index].name); }

  /// A finding about one task. `predicate` continues a sentence that starts with the task's name.
  Finding blame(Verdict verdict, uint32_t index, const std::string &predicate) const {
    return {verdict, fmt::format("task {} {}", task(index), predicate), {{index, predicate}}};
  }

private:
  const Schedule &schedule;
};

} // namespace mpk::verify

#endif
