#ifndef MPK_RUNTIME_HOST_NUMBERING_H
#define MPK_RUNTIME_HOST_NUMBERING_H

#include "runtime/program/Program.h"

#include <algorithm>

namespace mpk {

/// The kernel numbers the tasks of all plans in one series, and so their counters. A plan has a
/// counter for each event, and then one by which workers join the end of its steps.
class Numbering {
public:
  /// A task or a counter, and its index within its plan.
  struct Place {
    uint32_t plan;
    uint32_t index;
  };

  explicit Numbering(const Program &program) {
    for (const Plan &plan : program.plans) {
      firstTasks.push_back(firstTasks.back() + plan.tasks.size());
      firstCounters.push_back(firstCounters.back() + plan.events.size() + 1);
    }
  }

  uint32_t task(uint32_t plan, uint32_t index) const { return firstTasks[plan] + index; }
  uint32_t counter(uint32_t plan, uint32_t event) const { return firstCounters[plan] + event; }
  uint32_t joinCounter(uint32_t plan) const { return firstCounters[plan + 1] - 1; }
  uint32_t taskCount() const { return firstTasks.back(); }
  uint32_t counterCount() const { return firstCounters.back(); }

  // For numbers below those counts.
  Place placeOfTask(uint32_t number) const { return find(firstTasks, number); }
  Place placeOfCounter(uint32_t number) const { return find(firstCounters, number); }

private:
  static Place find(const std::vector<uint32_t> &firsts, uint32_t number) {
    uint32_t plan = std::ranges::upper_bound(firsts, number) - firsts.begin() - 1;
    return {plan, number - firsts[plan]};
  }

  std::vector<uint32_t> firstTasks = {0};
  std::vector<uint32_t> firstCounters = {0};
};

} // namespace mpk

#endif
