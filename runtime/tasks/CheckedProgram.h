#ifndef MPK_RUNTIME_TASKS_CHECKEDPROGRAM_H
#define MPK_RUNTIME_TASKS_CHECKEDPROGRAM_H

#include "runtime/tasks/CheckedOperator.h"

namespace mpk {

class CheckedPlan;

/// Bad input that one operator of a plan is to blame for.
class BadOperator : public BadInput {
public:
  BadOperator(const CheckedPlan &checked, uint32_t index, std::string_view reason);

  uint32_t planIndex;
  uint32_t index;
};

/// A plan whose operators and tiles have all been checked. Its events, workers and offsets may
/// still be missing or wrong, and may change while this exists: verifyPlan judges those.
class CheckedPlan {
public:
  /// For a program whose buffers have been checked. Throws BadOperator.
  CheckedPlan(const Program &program, uint32_t index);

  const CheckedOperator &operator[](uint32_t source) const { return *operators[source]; }
  /// Without the rows that are past this plan's, and that none of its tasks writes. A member of a
  /// team has those of all rows.
  std::vector<Access> accesses(const Task &task) const;
  int64_t activeFrom(const Task &task) const {
    return operators[task.source]->activeFrom(task.tile);
  }
  /// A last position for each form that a step can take, in ascending order. Forms differ in
  /// which tasks are active.
  const std::vector<int64_t> &stepForms() const { return forms; }

  /// The first part of an operator that none of its tasks computes, in words, if there is one.
  std::optional<std::string> findGap() const;
  /// Throws BadOperator unless every task has a worker.
  void requireWorkers() const;
  /// What follows a message to say which plan it is about. It is empty for the main plan.
  std::string mention() const;

  const Program &program;
  const uint32_t index;
  const Plan &plan;
  BufferUsers users;

private:
  void checkTeams() const;

  std::vector<std::unique_ptr<CheckedOperator>> operators;
  std::vector<int64_t> forms;
  /// For each buffer that is written by rows of a step, the end of those, or of the plan's if that
  /// is later. Zero for the others.
  std::vector<int64_t> rowLimits;
};

/// A program whose buffers and plans have all been checked. The program must outlive it.
class CheckedProgram {
public:
  /// Throws BadInput, and BadOperator where it can.
  explicit CheckedProgram(const Program &program);

  std::span<const CheckedPlan> plans() const { return checkedPlans; }
  const CheckedPlan &mainPlan() const { return checkedPlans.front(); }
  const CheckedPlan &planFor(int64_t rows, bool isPrompt = false) const {
    return checkedPlans[program.planIndexFor(rows, isPrompt)];
  }

  const std::optional<RingLayout> &ring() const { return sharedRing; }
  int64_t threads() const {
    return device::kThreads + (sharedRing ? device::kLoaderWarps * device::kWarpSize : 0);
  }
  /// The dynamic shared memory of a block: the ring, and the most that a task or the code between
  /// steps needs.
  int64_t sharedBytes() const { return dynamicBytes; }
  /// Whether its kernel has `wgmma`, and so is for sm_90 alone.
  bool usesWarpgroups() const;

  const Program &program;

private:
  void findRing(const CheckedPlan &checked);
  void findSharedBytes(const CheckedPlan &checked);

  std::vector<CheckedPlan> checkedPlans;
  std::optional<RingLayout> sharedRing;
  int64_t dynamicBytes = 0;
};

/// The dynamic shared memory that a task may have on `target`.
int64_t taskSharedLimit(const Target &target);

} // namespace mpk

#endif
