// Every wait costs a poll and every signal an atomic. This removes those that order nothing new,
// and never adds an ordering: each task starts after exactly the tasks that it did before.

#include "passes/Passes.h"
#include "passes/task/Ordering.h"
#include "passes/task/ProgramIr.h"

namespace mpk {

#define GEN_PASS_DEF_MERGEEVENTS
#include "passes/Passes.h.inc"

namespace {

class EventMerger {
public:
  EventMerger(Plan &plan, const CheckedPlan &checked)
      : plan(plan), orderings(Ordering::ofAllForms(checked)) {}

  void merge() {
    for (uint32_t task = 0; task < plan.tasks.size(); ++task)
      dropImpliedWaits(task);
    collectEvents();
    joinEvents(&Event::waiters, &Event::signallers);
    for (Event &event : events)
      dropImpliedSignals(event);
    joinEvents(&Event::signallers, &Event::waiters);
    storeEvents();
  }

private:
  using Tasks = std::vector<uint32_t>;

  struct Event {
    uint32_t index;
    Tasks signallers;
    Tasks waiters;
  };

  bool isImplied(const Ordering &ordering, uint32_t task, size_t which) const {
    if (ordering.skipsWaits(task))
      return true;
    const auto &waits = plan.tasks[task].waits;
    const Ordering::Clock *needed = ordering.afterWait(task, waits[which]);
    Ordering::Clock known = ordering.whenReached(task);
    for (size_t other = 0; other < waits.size(); ++other)
      if (const auto *awaited = ordering.afterWait(task, waits[other]); awaited && other != which)
        Ordering::join(known, *awaited);
    return needed && Ordering::isWithin(*needed, known);
  }

  void dropImpliedWaits(uint32_t task) {
    auto &waits = plan.tasks[task].waits;
    for (size_t which = waits.size(); which-- > 0;)
      if (!plan.systemEvents.contains(waits[which].event) &&
          llvm::all_of(orderings,
                       [&](const Ordering &form) { return isImplied(form, task, which); }))
        waits.erase(waits.begin() + which);
  }

  /// Takes events out of the tasks, but for those that some task waits for only a part of, and
  /// those that other GPUs signal.
  void collectEvents() {
    std::vector<Tasks> signallers = plan.signallers();
    std::vector<Tasks> waiters(plan.events.size());
    std::vector<bool> isFixed(plan.events.size());
    for (uint32_t task = 0; task < plan.tasks.size(); ++task)
      for (Schedule::Wait wait : plan.tasks[task].waits) {
        waiters[wait.event].push_back(task);
        if (wait.count != signallers[wait.event].size() || plan.systemEvents.contains(wait.event))
          isFixed[wait.event] = true;
      }
    for (Task &task : plan.tasks) {
      std::erase_if(task.waits, [&](Schedule::Wait wait) { return !isFixed[wait.event]; });
      std::erase_if(task.signals, [&](uint32_t event) { return !isFixed[event]; });
    }
    for (uint32_t event = 0; event < plan.events.size(); ++event)
      if (!isFixed[event] && !waiters[event].empty())
        events.push_back({event, std::move(signallers[event]), std::move(waiters[event])});
  }

  /// Events that agree on one side become the first of them.
  void joinEvents(Tasks Event::*same, Tasks Event::*united) {
    std::map<Tasks, size_t> places;
    std::vector<Event> joined;
    for (Event &event : events) {
      auto [place, isNew] = places.try_emplace(event.*same, joined.size());
      if (isNew) {
        joined.push_back(std::move(event));
        continue;
      }
      Tasks &into = joined[place->second].*united;
      llvm::append_range(into, event.*united);
      llvm::sort(into);
      into.erase(llvm::unique(into), into.end());
    }
    events = std::move(joined);
  }

  /// A signaller that precedes another says nothing that the other does not.
  void dropImpliedSignals(Event &event) const {
    std::set<uint32_t> needed;
    for (const Ordering &ordering : orderings) {
      Ordering::Clock beforeSome = ordering.zero();
      for (uint32_t task : event.signallers)
        Ordering::join(beforeSome, ordering.atStart(task));
      for (uint32_t task : event.signallers)
        if (!ordering.hasEnded(task, beforeSome))
          needed.insert(task);
    }
    event.signallers.assign(needed.begin(), needed.end());
  }

  void storeEvents() {
    for (const Event &event : events) {
      for (uint32_t task : event.signallers)
        plan.tasks[task].signals.push_back(event.index);
      for (uint32_t task : event.waiters)
        plan.tasks[task].waits.push_back(
            {event.index, static_cast<uint32_t>(event.signallers.size())});
    }
  }

  Plan &plan;
  std::vector<Ordering> orderings;
  std::vector<Event> events;
};

struct MergeEvents : impl::MergeEventsBase<MergeEvents> {
  void runOnOperation() override {
    auto merge = [](Plan &plan, PlanOrigins &, const CheckedPlan &checked) {
      EventMerger(plan, checked).merge();
    };
    if (failed(rewritePlans(getOperation(), merge)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mpk
