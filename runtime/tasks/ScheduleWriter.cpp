#include "runtime/tasks/ScheduleWriter.h"

#include "runtime/tasks/Proof.h"
#include "runtime/verify/ScheduleJson.h"

#include <fmt/format.h>
#include <functional>

namespace mpk {
namespace {

template <typename Items, typename Print>
std::string joined(const Items &items, std::string_view separator, Print print) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i)
    text += fmt::format("{}{}", i == 0 ? "" : separator, print(items[i]));
  return text;
}

std::string describe(const Schedule::Buffer &buffer) {
  return fmt::format(
      R"({{"name": {}, "kind": "{}", "bytes": {}{}{}}})", quoteJson(buffer.name),
      toString(buffer.kind), buffer.bytes,
      buffer.arenaOffset ? fmt::format(R"(, "arena_offset": {})", *buffer.arenaOffset) : "",
      buffer.isInbox ? R"(, "inbox": true)" : "");
}

std::string describeGpus(const Schedule &schedule) {
  if (schedule.gpus == 1)
    return "";
  std::vector events(schedule.systemEvents.begin(), schedule.systemEvents.end());
  return fmt::format(
      "\n  \"gpus\": {},\n  \"system_events\": [\n    {}\n  ],", schedule.gpus,
      joined(events, ",\n    ", [&](uint32_t event) { return quoteJson(schedule.events[event]); }));
}

std::string describe(const Schedule &schedule, const Schedule::Task &task,
                     const std::string &work) {
  auto region = [&](const Schedule::Region &region) {
    return fmt::format(R"({{"buffer": {}, "offset": {}, "size": {}{}}})",
                       quoteJson(schedule.buffers[region.buffer].name), region.offset, region.size,
                       region.repeat > 1 ? fmt::format(R"(, "repeat": {}, "stride": {})",
                                                       region.repeat, region.stride)
                                         : "");
  };
  auto event = [&](uint32_t index) { return quoteJson(schedule.events[index]); };
  auto wait = [&](Schedule::Wait wait) {
    return fmt::format(R"({{"event": {}, "count": {}}})", event(wait.event), wait.count);
  };
  return fmt::format(
      R"({{"name": {}, {}, "worker": {}, "waits": [{}], "signals": [{}], "reads": [{}], "writes": [{}]}})",
      quoteJson(task.name), work, task.worker ? std::to_string(*task.worker) : "null",
      joined(task.waits, ", ", wait), joined(task.signals, ", ", event),
      joined(task.reads, ", ", region), joined(task.writes, ", ", region));
}

} // namespace

Schedule publishedSchedule(const CheckedPlan &checked) {
  const Program &program = checked.program;
  Schedule schedule = scheduleOf(checked, checked.stepForms().back());
  auto mayBeIdle = [&](size_t task) { return checked.activeFrom(checked.plan.tasks[task]) > 0; };
  std::vector<bool> isAlwaysRead(program.buffers.size());
  for (size_t task = 0; task < schedule.tasks.size(); ++task)
    for (const Schedule::Region &region : schedule.tasks[task].reads)
      if (!mayBeIdle(task) && program.buffers[region.buffer].kind == BufferKind::Scratch)
        isAlwaysRead[region.buffer] = true;
  for (size_t task = 0; task < schedule.tasks.size(); ++task)
    for (const Schedule::Region &region : schedule.tasks[task].writes)
      if (mayBeIdle(task) && isAlwaysRead[region.buffer])
        schedule.tasks[task].reads.push_back(region);
  return schedule;
}

namespace {

std::string write(const Program &program, const Schedule &schedule,
                  const std::function<int64_t(const Task &)> &activeFrom) {
  const Plan &plan = program.mainPlan();
  std::vector<std::string> tasks;
  for (size_t i = 0; i < plan.tasks.size(); ++i) {
    const Task &task = plan.tasks[i];
    const Operator &op = plan.operators[task.source];
    std::string work = fmt::format(R"("operator": {}, "kind": "{}", "tile": [[{}, {}], [{}, {}]])",
                                   quoteJson(op.name), op.kind, task.tile[0].begin,
                                   task.tile[0].end, task.tile[1].begin, task.tile[1].end);
    if (int64_t position = activeFrom(task); position > 0)
      work += fmt::format(R"(, "active_from": {})", position);
    tasks.push_back(describe(schedule, schedule.tasks[i], work));
  }
  std::vector<Schedule::Buffer> buffers = schedule.buffers;
  std::set<std::string_view> ofPrompts;
  std::vector<bool> isPrompts = program.promptBuffers();
  for (size_t index = 0; index < isPrompts.size(); ++index)
    if (isPrompts[index])
      ofPrompts.insert(program.buffers[index].name);
  std::erase_if(buffers, [&](const auto &buffer) { return ofPrompts.contains(buffer.name); });
  constexpr std::string_view kNextLine = ",\n    ";
  return fmt::format(
      R"({{
  "format": "mpk.schedule", "version": 1, "workers": {}, "tiled_for": {},{}
  "buffers": [
    {}
  ],
  "events": [
    {}
  ],
  "tasks": [
    {}
  ]
}}
)",
      schedule.workers, program.tiledFor.value_or(schedule.workers), describeGpus(schedule),
      joined(buffers, kNextLine, [](const auto &each) { return describe(each); }),
      joined(schedule.events, kNextLine, quoteJson), fmt::join(tasks, kNextLine));
}

} // namespace

std::string writeScheduleJson(const Program &program) {
  CheckedProgram checked(program);
  return write(program, publishedSchedule(checked.mainPlan()),
               [&](const Task &task) { return checked.mainPlan().activeFrom(task); });
}

std::string writeScheduleOutline(const Program &program) {
  Schedule schedule = outlineOf(program, program.mainPlan());
  for (const Buffer &buffer : program.buffers)
    if (buffer.isPlanned())
      schedule.buffers.push_back(skeletonOf(buffer));
  return write(program, schedule, [](const Task &) { return 0; });
}

} // namespace mpk
