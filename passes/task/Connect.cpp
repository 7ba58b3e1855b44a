// Dependencies are never written by hand: two tasks are ordered exactly when their regions overlap
// and one of them writes. The task written first goes first.

#include "passes/Passes.h"
#include "passes/task/ProgramIr.h"

namespace mpk {

#define GEN_PASS_DEF_CONNECT
#include "passes/Passes.h.inc"

namespace {

class Connector {
public:
  Connector(Plan &plan, const CheckedPlan &checked)
      : program(checked.program), plan(plan), checked(checked), histories(program.buffers.size()),
        isAwaited(plan.tasks.size()), eventCounts(plan.operators.size()) {}

  void connect() {
    plan.events.clear();
    plan.systemEvents.clear();
    for (uint32_t task = 0; task < plan.tasks.size(); ++task) {
      plan.tasks[task].waits.clear();
      plan.tasks[task].signals.clear();
      connect(task);
    }
    closeStep();
  }

private:
  using Tasks = std::vector<uint32_t>;
  using Uses = std::vector<std::pair<uint32_t, Access>>;

  struct History {
    Uses reads;
    Uses writes;
  };

  /// One event for each operator that the task depends on, shared with tasks that need the same.
  void connect(uint32_t task) {
    std::vector<Access> accesses = checked.accesses(plan.tasks[task]);
    std::map<uint32_t, Tasks> byOperator;
    std::set<uint32_t> senders;
    uint32_t own = plan.tasks[task].source;
    bool isTeam = checked[own].isTeam();
    auto collect = [&](const Access &access, const Uses &uses) {
      for (const auto &[earlier, use] : uses)
        if (!(isTeam && plan.tasks[earlier].source == own) && use.rows.overlaps(access.rows) &&
            use.columns.overlaps(access.columns)) {
          byOperator[plan.tasks[earlier].source].push_back(earlier);
          if (program.buffers[access.buffer].kind == BufferKind::Inbox)
            senders.insert(plan.tasks[earlier].source);
        }
    };
    for (const Access &access : accesses) {
      collect(access, histories[access.buffer].writes);
      if (access.writes)
        collect(access, histories[access.buffer].reads);
    }
    for (const Access &access : accesses) {
      History &history = histories[access.buffer];
      (access.writes ? history.writes : history.reads).emplace_back(task, access);
    }

    bool alwaysWaits = checked.activeFrom(plan.tasks[task]) == 0;
    for (auto &[source, earlier] : byOperator) {
      llvm::sort(earlier);
      earlier.erase(llvm::unique(earlier), earlier.end());
      auto [entry, isNew] = eventOf.try_emplace(earlier, plan.events.size());
      if (isNew)
        addEvent(fmt::format("{}.done{}", plan.operators[source].name, eventCounts[source]++),
                 earlier);
      if (senders.contains(source))
        plan.systemEvents.insert(entry->second);
      plan.tasks[task].waits.push_back({entry->second, static_cast<uint32_t>(earlier.size())});
      if (alwaysWaits)
        for (uint32_t signaller : earlier)
          isAwaited[signaller] = true;
    }
  }

  /// The next step starts when the last task ends, so that must follow all others.
  void closeStep() {
    Tasks sinks;
    for (uint32_t task = 0; task + 1 < plan.tasks.size(); ++task)
      if (!isAwaited[task])
        sinks.push_back(task);
    if (sinks.empty())
      return;
    plan.tasks.back().waits.push_back(
        {static_cast<uint32_t>(plan.events.size()), static_cast<uint32_t>(sinks.size())});
    addEvent("step.done", sinks);
  }

  void addEvent(std::string name, const Tasks &signallers) {
    for (uint32_t task : signallers)
      plan.tasks[task].signals.push_back(plan.events.size());
    plan.events.push_back(std::move(name));
  }

  const Program &program;
  Plan &plan;
  const CheckedPlan &checked;
  std::vector<History> histories;
  std::vector<bool> isAwaited;
  std::vector<uint32_t> eventCounts;
  std::map<Tasks, uint32_t> eventOf;
};

struct Connect : impl::ConnectBase<Connect> {
  void runOnOperation() override {
    auto connect = [](Plan &plan, PlanOrigins &, const CheckedPlan &checked) {
      Connector(plan, checked).connect();
    };
    if (failed(rewritePlans(getOperation(), connect)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mpk
