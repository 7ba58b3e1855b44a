#include "runtime/tasks/ScheduleFile.h"

#include "runtime/tasks/Proof.h"
#include "runtime/tasks/ScheduleWriter.h"
#include "runtime/tasks/StaticSchedule.h"
#include "runtime/verify/Form.h"
#include "runtime/verify/ScheduleJson.h"
#include "support/Arithmetic.h"

#include <nlohmann/json.hpp>

namespace mpk {
namespace {

constexpr std::string_view kAdvice =
    "start from `--emit schedule-json` of the same model, with the same options";

/// For what a file may repeat but cannot change.
void expectUnchanged(const JsonValue &object, std::string_view key, const nlohmann::json &actual) {
  if (std::optional<JsonValue> given = object.find(key); given && given->raw() != actual)
    given->refuse(fmt::format("found {}, but in the model {} has {}, which a schedule cannot "
                              "change; {}",
                              given->excerpt(), object.at("name").excerpt(), actual.dump(),
                              kAdvice));
}

/// All plans have the same operators, and tiles mean the same in each. Those past a plan's rows
/// have no work there.
void follow(const Plan &main, Plan &plan) {
  std::map<std::string_view, uint32_t> byName;
  for (uint32_t source = 0; source < plan.operators.size(); ++source)
    byName[plan.operators[source].name] = source;
  plan.events = main.events;
  plan.systemEvents = main.systemEvents;
  plan.idleTasksWait = main.idleTasksWait;
  plan.tasks = main.tasks;
  for (Task &task : plan.tasks)
    task.source = byName.at(main.operators[task.source].name);
}

/// A file has only decode's tasks and buffers. The prompt plan's buffers move to follow those, and
/// queues that are joined in the order of its tasks keep every ordering.
void keepPromptPlan(const Program &original, Program &edited) {
  if (!edited.promptPlan())
    return;
  for (Task &task : edited.plans.back().tasks)
    if (task.worker)
      *task.worker %= edited.options.workers;
  std::vector<bool> isMoved = original.promptBuffers();
  int64_t first = INT64_MAX;
  for (size_t index = 0; index < isMoved.size(); ++index)
    if (isMoved[index])
      first = std::min(first, original.buffers[index].offset.value_or(first));
  int64_t start = roundUp(std::max(edited.arenaBytes(), edited.spanOf(BufferKind::Inbox).end),
                          kScratchAlignment);
  for (size_t index = 0; index < isMoved.size(); ++index)
    if (std::optional<int64_t> offset = original.buffers[index].offset; offset && isMoved[index])
      edited.buffers[index].offset = start + *offset - first;
}

} // namespace

ScheduleFile::ScheduleFile(JsonValue json)
    : document(std::move(json)), schedule(readSchedule(document)) {}

int64_t ScheduleFile::tiledFor(std::optional<int64_t> asked) const {
  std::optional<JsonValue> stated = document.find("tiled_for");
  if (!stated)
    return asked.value_or(schedule.workers);
  int64_t workers = stated->integer(1, verify::kMaxWorkers);
  if (asked && *asked != workers && *asked != schedule.workers)
    document.refuse(fmt::format("it has {} workers and is tiled for {}, but --workers is {}; leave "
                                "that out",
                                schedule.workers, workers, *asked));
  return workers;
}

bool ScheduleFile::hasTasksOf(const Program &program) const {
  Plan copy = program.mainPlan();
  try {
    takeTasks(copy);
    return true;
  } catch (const BadInput &) {
    return false;
  }
}

Program ScheduleFile::applyTo(const Program &program) const {
  if (const Target &target = program.options.target; schedule.workers > target.smCount)
    document.at("workers").refuse(
        fmt::format("found {}, but each needs an SM of its own; {} takes 1 to {}", schedule.workers,
                    target.name, target.smCount));
  if (schedule.gpus != program.options.gpus)
    document.refuse(fmt::format("it has \"gpus\": {}, and --tensor-parallel is {}; {}",
                                schedule.gpus, program.options.gpus, kAdvice));
  Program edited = program;
  edited.options.workers = schedule.workers;
  edited.tiledFor = program.tiledFor.value_or(program.options.workers);
  if (edited.tiledFor == edited.options.workers)
    edited.tiledFor.reset();
  Plan &main = edited.mainPlan();
  main.events = schedule.events;
  main.systemEvents = schedule.systemEvents;
  takeTasks(main);
  // It is checked without the file's offsets, so that the verifier is first to judge those.
  CheckedProgram checked(edited);
  takeOffsets(edited);
  try {
    makeStatic(main, checked.mainPlan());
    appendToArena(edited);
    keepPromptPlan(program, edited);
    if (writeScheduleOutline(edited) != writeScheduleOutline(program))
      for (Plan &plan : std::span(edited.plans).subspan(1))
        if (!plan.isPrompt)
          follow(main, plan);
    proveRunnable(edited);
  } catch (const BadInput &error) {
    document.refuse(error.what());
  } catch (const Failure &error) {
    throw Failure("{}: {}", document.place(), error.what());
  }
  return edited;
}

void ScheduleFile::takeOffsets(Program &program) const {
  std::map<std::string_view, Buffer *> byName;
  std::vector<bool> isPrompts = program.promptBuffers();
  for (Buffer &buffer : program.buffers) {
    buffer.offset.reset();
    if (!isPrompts[&buffer - program.buffers.data()])
      byName[buffer.name] = &buffer;
  }
  std::vector<JsonValue> entries = document.at("buffers").elements();
  for (size_t i = 0; i < entries.size(); ++i) {
    const Schedule::Buffer &given = schedule.buffers[i];
    auto found = byName.find(given.name);
    if (found == byName.end())
      entries[i].refuse(
          fmt::format("the model has no buffer {}; {}", quoteJson(given.name), kAdvice));
    Schedule::Buffer actual = skeletonOf(*found->second);
    expectUnchanged(entries[i], "kind", toString(actual.kind));
    expectUnchanged(entries[i], "bytes", actual.bytes);
    found->second->offset = given.arenaOffset;
  }
}

void ScheduleFile::takeTasks(Plan &plan) const {
  std::vector<std::string> names = plan.taskNames();
  std::map<std::string_view, const Task *> unlisted;
  for (size_t i = 0; i < names.size(); ++i)
    unlisted[names[i]] = &plan.tasks[i];

  std::vector<Task> tasks;
  std::vector<JsonValue> entries = document.at("tasks").elements();
  for (size_t i = 0; i < entries.size(); ++i) {
    const Schedule::Task &given = schedule.tasks[i];
    auto found = unlisted.extract(given.name);
    if (!found)
      entries[i].refuse(
          fmt::format("the model has no task {}; {}", quoteJson(given.name), kAdvice));
    const Task &task = *found.mapped();
    expectUnchanged(entries[i], "operator", plan.operators[task.source].name);
    expectUnchanged(entries[i], "kind", plan.operators[task.source].kind);
    expectUnchanged(
        entries[i], "tile",
        {{task.tile[0].begin, task.tile[0].end}, {task.tile[1].begin, task.tile[1].end}});
    tasks.push_back({task.source, task.tile, given.worker, given.waits, given.signals});
  }
  if (!unlisted.empty())
    document.at("tasks").refuse(
        fmt::format("it lacks {} of the model's {} tasks, such as {}; list each one once",
                    unlisted.size(), names.size(), quoteJson(unlisted.begin()->first)));
  plan.tasks = std::move(tasks);
}

} // namespace mpk
