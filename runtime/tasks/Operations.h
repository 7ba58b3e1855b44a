#ifndef MPK_RUNTIME_TASKS_OPERATIONS_H
#define MPK_RUNTIME_TASKS_OPERATIONS_H

#include "runtime/tasks/Operation.h"

namespace mpk {

/// Bad input that one operator of a program is to blame for.
class BadOperator : public BadInput {
public:
  BadOperator(const Program &program, uint32_t index, std::string_view reason)
      : BadInput("operator '{}': {}", program.operators[index].name, reason), index(index) {}

  uint32_t index;
};

/// A program whose operators and tiles have all been checked. Its events, workers and offsets may
/// still be missing or wrong: verifyProgram judges those.
class Operations {
public:
  /// Throws BadInput, and BadOperator where it can.
  explicit Operations(const Program &program);

  const Operation &operator[](uint32_t index) const { return *operations[index]; }
  std::vector<Access> accesses(const Task &task) const {
    return operations[task.source]->accesses(task.tile);
  }
  int64_t activeFrom(const Task &task) const {
    return operations[task.source]->activeFrom(task.tile);
  }

  const std::optional<RingLayout> &ring() const { return sharedRing; }
  int64_t threads() const {
    return device::kThreads + (sharedRing ? device::kLoaderWarps * device::kWarpSize : 0);
  }
  /// The dynamic shared memory of a block: the ring, and the most that a task or the code between
  /// steps needs.
  int64_t sharedBytes() const;
  /// A last position for each form that a step can take, in ascending order. Forms differ in
  /// which tasks are active.
  const std::vector<int64_t> &stepForms() const { return forms; }

private:
  std::vector<std::unique_ptr<Operation>> operations;
  std::vector<int64_t> forms;
  std::optional<RingLayout> sharedRing;
};

BufferUsers usersOfBuffers(const Program &program);

/// The first part of an operator that none of its tasks computes, in words, if there is one.
std::optional<std::string> findGap(const Program &program, const Operations &operations);

/// Throws BadOperator unless every task has a worker.
void requireWorkers(const Program &program);

/// The dynamic shared memory that a task may have on `target`.
int64_t taskSharedLimit(const Target &target);

} // namespace mpk

#endif
