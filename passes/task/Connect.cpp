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
  Connector(Program &program, const Operations &operations)
      : program(program), operations(operations), histories(program.buffers.size()),
        isAwaited(program.tasks.size()), eventCounts(program.operators.size()) {}

  void connect() {
    program.events.clear();
    program.systemEvents.clear();
    for (uint32_t task = 0; task < program.tasks.size(); ++task) {
      program.tasks[task].waits.clear();
      program.tasks[task].signals.clear();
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
    std::vector<Access> accesses = operations.accesses(program.tasks[task]);
    std::map<uint32_t, Tasks> byOperator;
    std::set<uint32_t> senders;
    auto collect = [&](const Access &access, const Uses &uses) {
      for (const auto &[earlier, use] : uses)
        if (use.rows.overlaps(access.rows) && use.columns.overlaps(access.columns)) {
          byOperator[program.tasks[earlier].source].push_back(earlier);
          if (program.buffers[access.buffer].kind == BufferKind::Inbox)
            senders.insert(program.tasks[earlier].source);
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

    bool alwaysWaits = operations.activeFrom(program.tasks[task]) == 0;
    for (auto &[source, earlier] : byOperator) {
      llvm::sort(earlier);
      earlier.erase(llvm::unique(earlier), earlier.end());
      auto [entry, isNew] = eventOf.try_emplace(earlier, program.events.size());
      if (isNew)
        addEvent(fmt::format("{}.done{}", program.operators[source].name, eventCounts[source]++),
                 earlier);
      if (senders.contains(source))
        program.systemEvents.insert(entry->second);
      program.tasks[task].waits.push_back({entry->second, static_cast<uint32_t>(earlier.size())});
      if (alwaysWaits)
        for (uint32_t signaller : earlier)
          isAwaited[signaller] = true;
    }
  }

  /// The next step starts when the last task ends, so that must follow all others.
  void closeStep() {
    Tasks sinks;
    for (uint32_t task = 0; task + 1 < program.tasks.size(); ++task)
      if (!isAwaited[task])
        sinks.push_back(task);
    if (sinks.empty())
      return;
    program.tasks.back().waits.push_back(
        {static_cast<uint32_t>(program.events.size()), static_cast<uint32_t>(sinks.size())});
    addEvent("step.done", sinks);
  }

  void addEvent(std::string name, const Tasks &signallers) {
    for (uint32_t task : signallers)
      program.tasks[task].signals.push_back(program.events.size());
    program.events.push_back(std::move(name));
  }

  Program &program;
  const Operations &operations;
  std::vector<History> histories;
  std::vector<bool> isAwaited;
  std::vector<uint32_t> eventCounts;
  std::map<Tasks, uint32_t> eventOf;
};

struct Connect : impl::ConnectBase<Connect> {
  void runOnOperation() override {
    auto connect = [](LocatedProgram &located, const Operations &operations) {
      Connector(located.program, operations).connect();
    };
    if (failed(rewriteProgram(getOperation(), connect)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mpk
