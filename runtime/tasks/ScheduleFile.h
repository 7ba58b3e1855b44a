#ifndef MPK_RUNTIME_TASKS_SCHEDULEFILE_H
#define MPK_RUNTIME_TASKS_SCHEDULEFILE_H

#include "runtime/program/Program.h"
#include "support/Json.h"

namespace mpk {

/// What writeScheduleJson wrote, after any edits.
class ScheduleFile {
public:
  /// Throws BadInput if it is malformed.
  explicit ScheduleFile(JsonValue json);

  /// The workers to tile a model for, so that it has this file's tasks. `asked` is `--workers`.
  /// Throws BadInput if the two disagree.
  int64_t tiledFor(std::optional<int64_t> asked) const;

  /// Whether it has exactly the tasks of the program's main plan.
  bool hasTasksOf(const Program &program) const;

  /// `program` with this file's workers, order, events and arena offsets, ready to launch. The file
  /// describes the main plan, and if it changes anything, then every plan takes its tasks. Its
  /// regions are never looked at. Throws BadInput if the file does not fit the program, and Failure
  /// if the result is not safe.
  Program applyTo(const Program &program) const;

private:
  void takeOffsets(Program &program) const;
  void takeTasks(Plan &plan) const;

  JsonValue document;
  Schedule schedule;
};

} // namespace mpk

#endif
