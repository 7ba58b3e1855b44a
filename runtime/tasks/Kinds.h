#ifndef MPK_RUNTIME_TASKS_KINDS_H
#define MPK_RUNTIME_TASKS_KINDS_H

#include "runtime/tasks/CheckedOperator.h"

namespace mpk {

struct TaskKind {
  Signature signature;
  std::unique_ptr<CheckedOperator> (*make)(CheckedOperator::Subject);
  /// The others need a step's rows, and the padding of its buffers.
  bool suitsNetworks;
  PlanKinds planKinds;
};

/// Every kind of task, by its name in the IR.
class TaskKinds {
public:
  static const TaskKinds &all();

  /// Throws BadInput if there is no such kind.
  const TaskKind &operator[](const std::string &name) const;

  template <typename Kind>
  void add(const char *name) {
    Signature signature;
    typename Kind::Description recorder(signature);
    auto make = [](CheckedOperator::Subject subject) -> std::unique_ptr<CheckedOperator> {
      return std::make_unique<Kind>(subject);
    };
    add(name, {std::move(signature), make, Kind::kSuitsNetworks, Kind::kPlanKinds});
  }

private:
  void add(const char *name, TaskKind kind);

  std::map<std::string, TaskKind> byName;
};

// Each file kinds/NAME.cpp defines addNAMEKinds. The build lists the files.
#define MPK_FILE(Name) void add##Name##Kinds(TaskKinds &kinds);
#include "runtime/tasks/kinds.inc"
#undef MPK_FILE

} // namespace mpk

#endif
