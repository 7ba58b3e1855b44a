#include "runtime/tasks/Proof.h"

#include "runtime/tasks/Attention.h"

namespace mpk {
namespace {

Schedule::Region regionOf(const Buffer &buffer, const Access &access) {
  // In a cache, one byte stands for all the positions of one head in one split.
  bool isLogical = buffer.kind == BufferKind::Cache;
  int64_t pitch = isLogical ? kMaxSplits : buffer.pitch();
  Range bytes = isLogical ? access.columns : buffer.bytesOfColumns(access.columns);
  int64_t offset = access.rows.begin * pitch + bytes.begin;
  // Nothing writes a constant, so claiming the gaps between its rows loses nothing.
  bool isConstant = !buffer.isPlanned() && buffer.kind != BufferKind::Output && !isLogical;
  if (isConstant || bytes.size() == pitch || access.rows.size() == 1)
    return {access.buffer, offset, (access.rows.size() - 1) * pitch + bytes.size()};
  return {access.buffer, offset, bytes.size(), access.rows.size(), pitch};
}

/// The sampler runs after the last task, and reads what the greedy choice read and wrote.
void checkChoice(const Program &program) {
  uint32_t token = program.tokenBuffer();
  const Operator &parts = program.candidatesOperator();
  const Operator *last =
      program.tasks.empty() ? nullptr : &program.operators[program.tasks.back().source];
  if (parts.operand("input") != program.resultBuffer() || !last || last->kind != "argmax" ||
      last->operand("input") != parts.operand("output") || last->operand("output") != token)
    throw BadInput("the last task must be an argmax of the logits' candidates");
}

} // namespace

Schedule::Buffer skeletonOf(const Buffer &buffer) {
  using Kind = Schedule::BufferKind;
  switch (buffer.isEmpty() ? BufferKind::Input : buffer.kind) {
  case BufferKind::Input:
    return {buffer.name, Kind::Input, buffer.bytes(), std::nullopt};
  case BufferKind::Weight:
  case BufferKind::Constant:
  case BufferKind::Rotary:
    return {buffer.name, Kind::Weight, buffer.bytes(), std::nullopt};
  case BufferKind::Cache:
    return {buffer.name, Kind::State, buffer.rows() * kMaxSplits, std::nullopt};
  case BufferKind::Scratch:
  case BufferKind::Inbox:
    return {buffer.name, Kind::Scratch, buffer.bytes(), buffer.offset,
            buffer.kind == BufferKind::Inbox};
  case BufferKind::Output:
    break;
  }
  return {buffer.name, Kind::Output, buffer.bytes(), std::nullopt};
}

Schedule outlineOf(const Program &program) {
  Schedule schedule;
  schedule.workers = program.options.workers;
  schedule.events = program.events;
  schedule.gpus = program.options.gpus;
  schedule.systemEvents = program.systemEvents;
  std::vector<std::string> names = program.taskNames();
  for (size_t i = 0; i < program.tasks.size(); ++i) {
    const Task &task = program.tasks[i];
    Schedule::Task &skeleton = schedule.tasks.emplace_back();
    skeleton.name = std::move(names[i]);
    skeleton.worker = task.worker;
    skeleton.waits = task.waits;
    skeleton.signals = task.signals;
  }
  return schedule;
}

Schedule scheduleOf(const Program &program, const Operations &operations, int64_t lastPosition) {
  Schedule schedule = outlineOf(program);
  for (const Buffer &buffer : program.buffers)
    schedule.buffers.push_back(skeletonOf(buffer));
  for (size_t i = 0; i < program.tasks.size(); ++i) {
    const Task &task = program.tasks[i];
    Schedule::Task &skeleton = schedule.tasks[i];
    bool isActive = operations.activeFrom(task) <= lastPosition;
    if (!isActive && !program.idleTasksWait)
      skeleton.waits.clear();
    if (!isActive)
      continue;
    for (const Access &access : operations.accesses(task))
      (access.writes ? skeleton.writes : skeleton.reads)
          .push_back(regionOf(program.buffers[access.buffer], access));
  }
  return schedule;
}

Finding verifyProgram(const Program &program, const Operations &operations) {
  VerifyOptions options;
  if (!program.tasks.empty())
    options.closingTask = program.tasks.size() - 1;
  const std::vector<int64_t> &forms = operations.stepForms();
  for (size_t i = forms.size(); i-- > 0;) {
    Finding finding = verifySchedule(scheduleOf(program, operations, forms[i]), options);
    if (finding.isSafe())
      continue;
    if (i + 1 < forms.size())
      finding.message += fmt::format(" (in steps that end before position {})", forms[i + 1]);
    return finding;
  }
  for (int64_t earlier : forms)
    for (int64_t later : forms)
      if (program.options.gpus > 1 && earlier != later)
        if (Finding finding = verifyBetweenGpus(scheduleOf(program, operations, earlier),
                                                scheduleOf(program, operations, later));
            !finding.isSafe())
          return finding;
  // Regions say what a task may write, not what it must, so they cannot show every gap.
  if (std::optional<std::string> gap = findGap(program, operations))
    return {Verdict::Uninitialized, *gap, {}};
  return {};
}

void requireSafe(const Finding &finding) {
  if (finding.verdict == Verdict::Malformed)
    throw BadInput("the schedule is malformed: {}", finding.message);
  if (!finding.isSafe())
    throw Failure("the schedule is not safe: {}: {}", toString(finding.verdict), finding.message);
}

Operations proveRunnable(const Program &program) {
  Operations operations(program);
  requireWorkers(program);
  for (const Buffer &buffer : program.buffers)
    if (buffer.isPlanned() && !buffer.offset)
      throw BadInput("buffer '{}' has no offset; mpk-plan-memory gives it one", buffer.name);
  if (program.tasks.empty())
    throw BadInput("the program has no tasks");
  if (!program.isNetwork)
    program.resultBuffer();
  if (program.choosesTokens())
    checkChoice(program);
  requireSafe(verifyProgram(program, operations));
  return operations;
}

} // namespace mpk
