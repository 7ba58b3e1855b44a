#include "runtime/tasks/Proof.h"

#include "runtime/tasks/Attention.h"

#include <algorithm>
#include <future>

namespace mpk {
namespace {

Schedule::Region regionOf(const Buffer &buffer, const Access &access) {
  // In a cache, one byte stands for all the positions of one head in one split.
  bool isLogical = buffer.kind == BufferKind::Cache;
  int64_t pitch = isLogical ? kMaxSplits : buffer.pitch();
  Range bytes = isLogical ? access.columns : buffer.bytesOfColumns(access.columns);
  int64_t offset = access.rows.begin * pitch + bytes.begin;
  // Nothing writes a constant, so including the gaps between its rows loses nothing.
  bool isConstant = !buffer.isPlanned() && buffer.kind != BufferKind::Output && !isLogical;
  if (isConstant || bytes.size() == pitch || access.rows.size() == 1)
    return {access.buffer, offset, (access.rows.size() - 1) * pitch + bytes.size()};
  return {access.buffer, offset, bytes.size(), access.rows.size(), pitch};
}

/// The sampler runs after the last task, and reads what the greedy choice read and wrote.
void checkChoice(const Program &program, const Plan &plan) {
  uint32_t token = program.tokenBuffer();
  const Operator &parts = plan.candidatesOperator();
  const Operator &last = plan.operators[plan.tasks.back().source];
  if (parts.operand("input") != program.logitsBuffer() || last.kind != "argmax" ||
      last.operand("input") != parts.operand("output") || last.operand("output") != token)
    throw BadInput("the last task must be an argmax of the logits' candidates");
  if (signatureOf(parts.kind).findDifference(parts, program.mainPlan().candidatesOperator()))
    throw BadInput("all plans must leave the same candidates in the same buffer");
}

/// Each plan has inboxes of its own. A GPU can then run ahead into a step of another plan, and that
/// step's exchange keeps it from coming back to these inboxes too soon.
void requireExchange(const Plan &plan) {
  auto awaitsPeers = [&](const Task &task) {
    return std::ranges::any_of(
        task.waits, [&](Schedule::Wait wait) { return plan.systemEvents.contains(wait.event); });
  };
  if (std::ranges::none_of(plan.tasks, awaitsPeers))
    throw BadInput("the plan for {} rows never waits for the other GPUs", plan.rows);
}

Finding verifyForms(const CheckedPlan &checked) {
  VerifyOptions options;
  if (!checked.plan.tasks.empty())
    options.closingTask = checked.plan.tasks.size() - 1;
  const std::vector<int64_t> &forms = checked.stepForms();
  for (size_t i = forms.size(); i-- > 0;) {
    Finding finding = verifySchedule(scheduleOf(checked, forms[i]), options);
    if (finding.isSafe())
      continue;
    if (i + 1 < forms.size())
      finding.message += fmt::format(" (in steps that end before position {})", forms[i + 1]);
    return finding;
  }
  for (int64_t earlier : forms)
    for (int64_t later : forms)
      if (checked.program.options.gpus > 1 && earlier != later)
        if (Finding finding =
                verifyBetweenGpus(scheduleOf(checked, earlier), scheduleOf(checked, later));
            !finding.isSafe())
          return finding;
  // Regions say what a task may write, not what it must, so they cannot show every gap.
  if (std::optional<std::string> gap = checked.findGap())
    return {Verdict::Uninitialized, *gap, {}};
  return {};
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

Schedule outlineOf(const Program &program, const Plan &plan) {
  Schedule schedule;
  schedule.workers = program.options.workers;
  schedule.events = plan.events;
  schedule.gpus = program.options.gpus;
  schedule.systemEvents = plan.systemEvents;
  std::vector<std::string> names = plan.taskNames();
  for (size_t i = 0; i < plan.tasks.size(); ++i) {
    const Task &task = plan.tasks[i];
    Schedule::Task &skeleton = schedule.tasks.emplace_back();
    skeleton.name = std::move(names[i]);
    skeleton.worker = task.worker;
    skeleton.waits = task.waits;
    skeleton.signals = task.signals;
  }
  return schedule;
}

Schedule scheduleOf(const CheckedPlan &checked, int64_t lastPosition) {
  const Program &program = checked.program;
  const Plan &plan = checked.plan;
  Schedule schedule = outlineOf(program, plan);
  for (const Buffer &buffer : program.buffers)
    schedule.buffers.push_back(skeletonOf(buffer));
  for (size_t i = 0; i < plan.tasks.size(); ++i) {
    const Task &task = plan.tasks[i];
    Schedule::Task &skeleton = schedule.tasks[i];
    if (checked[task.source].isTeam())
      skeleton.team = task.source;
    bool isActive = checked.activeFrom(task) <= lastPosition;
    if (!isActive && !plan.idleTasksWait)
      skeleton.waits.clear();
    if (!isActive)
      continue;
    for (const Access &access : checked.accesses(task))
      (access.writes ? skeleton.writes : skeleton.reads)
          .push_back(regionOf(program.buffers[access.buffer], access));
  }
  return schedule;
}

Finding verifyPlan(const CheckedPlan &checked) {
  Finding finding = verifyForms(checked);
  if (!finding.isSafe())
    finding.message += checked.mention();
  return finding;
}

Finding verifyProgram(const CheckedProgram &checked) {
  std::vector<std::future<Finding>> others;
  for (const CheckedPlan &plan : checked.plans().subspan(1))
    others.push_back(std::async(std::launch::async, verifyPlan, std::cref(plan)));
  Finding finding = verifyPlan(checked.mainPlan());
  for (std::future<Finding> &other : others)
    if (finding.isSafe())
      finding = other.get();
  return finding;
}

void requireSafe(const Finding &finding) {
  if (finding.verdict == Verdict::Malformed)
    throw BadInput("the schedule is malformed: {}", finding.message);
  if (!finding.isSafe())
    throw Failure("the schedule is not safe: {}: {}", toString(finding.verdict), finding.message);
}

CheckedProgram proveRunnable(const Program &program) {
  CheckedProgram checked(program);
  for (const CheckedPlan &plan : checked.plans())
    plan.requireWorkers();
  for (const Buffer &buffer : program.buffers)
    if (buffer.isPlanned() && !buffer.offset)
      throw BadInput("buffer '{}' has no offset; mpk-plan-memory gives it one", buffer.name);
  for (const CheckedPlan &plan : checked.plans()) {
    if (plan.plan.tasks.empty())
      throw BadInput("the program has no tasks{}", plan.mention());
    if (program.choosesTokens())
      checkChoice(program, plan.plan);
  }
  for (const Buffer &buffer : program.buffers)
    if (!program.choosesTokens() && buffer.kind == BufferKind::Output && !buffer.isPort())
      throw BadInput("buffer '{}' needs a port, since the program gives no logits", buffer.name);
  requireSafe(verifyProgram(checked));
  if (program.options.gpus > 1)
    std::ranges::for_each(program.plans, requireExchange);
  return checked;
}

} // namespace mpk
