#include "runtime/verify/Form.h"

#include "runtime/verify/Wording.h"

namespace mpk::verify {
namespace {

using Kind = Schedule::BufferKind;
/// What is wrong with something, as the rest of a sentence about it.
using Fault = std::optional<std::string>;

struct Quantity {
  std::string_view name;
  int64_t value;
  int64_t least;
  int64_t most;
};

Fault outOfRange(std::initializer_list<Quantity> quantities) {
  for (const auto &[name, value, least, most] : quantities)
    if (value < least || value > most)
      return fmt::format("has {} {}; expected {} to {}", name, value, least, most);
  return std::nullopt;
}

Fault faultOf(const Schedule::Buffer &buffer) {
  if (buffer.kind < Kind::Input || buffer.kind > Kind::Output)
    return "is of no known kind";
  if (buffer.arenaOffset && buffer.kind != Kind::Scratch)
    return "has an arena_offset, which only scratch buffers may";
  if (buffer.isInbox && buffer.kind != Kind::Scratch)
    return "is an inbox, which only scratch buffers may be";
  return outOfRange({{"bytes", buffer.bytes, 1, kMaxBytes},
                     {"arena_offset", buffer.arenaOffset.value_or(0), 0, kMaxBytes}});
}

Fault faultOf(const Schedule::Region &region) {
  if (Fault fault = outOfRange({{"offset", region.offset, 0, kMaxBytes},
                                {"size", region.size, 1, kMaxBytes},
                                {"repeat", region.repeat, 1, kMaxRepeat},
                                {"stride", region.stride, region.repeat > 1 ? 1 : 0, kMaxBytes}}))
    return fault;
  if (region.repeat > 1 && region.stride > (kMaxBytes - region.size) / (region.repeat - 1))
    return fmt::format("spans more than the limit of {} bytes", kMaxBytes);
  return std::nullopt;
}

class TaskChecker {
public:
  explicit TaskChecker(const Schedule &schedule)
      : schedule(schedule), say(schedule), lastSignaller(schedule.events.size()),
        signallers(schedule.events.size()) {
    for (const Schedule::Task &task : schedule.tasks)
      for (uint32_t event : task.signals)
        if (event < signallers.size())
          ++signallers[event];
  }

  Fault faultOfTask(const Schedule::Task &task) {
    if (task.worker)
      if (Fault fault = outOfRange({{"worker", *task.worker, 0, schedule.workers - 1}}))
        return fault;
    if (Fault fault = faultOfEvents(task))
      return fault;
    if (Fault fault = faultOfRegions(task.reads, "reads"))
      return fault;
    if (Fault fault = faultOfRegions(task.writes, "writes"))
      return fault;
    for (const Schedule::Region &region : task.writes)
      if (Kind kind = schedule.buffers[region.buffer].kind;
          kind == Kind::Input || kind == Kind::Weight)
        return fmt::format("writes {}, which is read-only; only state, scratch and output buffers "
                           "may be written",
                           say.buffer(region.buffer));
    return std::nullopt;
  }

private:
  Fault faultOfEvents(const Schedule::Task &task) {
    for (const Schedule::Wait &wait : task.waits) {
      if (wait.event >= schedule.events.size())
        return fmt::format("waits for event number {}, which is not declared", wait.event);
      if (wait.count == 0)
        return fmt::format("waits for {} to reach 0; a count is at least 1", say.event(wait.event));
      // One counter has the signals of all GPUs, so it cannot tell a part from each.
      if (wait.count < signallers[wait.event] && schedule.systemEvents.contains(wait.event))
        return fmt::format("waits for {} of the {} signals of {}; one of system scope needs all",
                           wait.count, signallers[wait.event], say.event(wait.event));
    }
    for (uint32_t event : task.signals) {
      if (event >= schedule.events.size())
        return fmt::format("signals event number {}, which is not declared", event);
      if (lastSignaller[event] == &task)
        return fmt::format("signals {} twice; a task adds at most 1 to an event", say.event(event));
      lastSignaller[event] = &task;
    }
    return std::nullopt;
  }

  Fault faultOfRegions(const std::vector<Schedule::Region> &regions, std::string_view verb) const {
    for (const Schedule::Region &region : regions) {
      if (region.buffer >= schedule.buffers.size())
        return fmt::format("{} buffer number {}, which is not declared", verb, region.buffer);
      if (Fault fault = faultOf(region))
        return fmt::format("{} a region of {} that {}", verb, say.buffer(region.buffer), *fault);
    }
    return std::nullopt;
  }

  const Schedule &schedule;
  Wording say;
  std::vector<const Schedule::Task *> lastSignaller;
  std::vector<uint32_t> signallers;
};

} // namespace

Finding checkForm(const Schedule &schedule) {
  if (Fault fault = outOfRange({{"workers", schedule.workers, 1, kMaxWorkers},
                                {"gpus", schedule.gpus, 1, kMaxGpus},
                                {"buffers", std::ssize(schedule.buffers), 0, kMaxDeclarations},
                                {"events", std::ssize(schedule.events), 0, kMaxDeclarations},
                                {"tasks", std::ssize(schedule.tasks), 0, kMaxDeclarations}}))
    return {Verdict::Malformed, "the schedule " + *fault, {}};
  if (!schedule.systemEvents.empty() && *schedule.systemEvents.rbegin() >= schedule.events.size())
    return {Verdict::Malformed, "an event of system scope is not declared", {}};
  Wording say(schedule);
  for (uint32_t buffer = 0; buffer < schedule.buffers.size(); ++buffer)
    if (Fault fault = faultOf(schedule.buffers[buffer]))
      return {Verdict::Malformed, fmt::format("buffer {} {}", say.buffer(buffer), *fault), {}};
  TaskChecker checker(schedule);
  for (uint32_t task = 0; task < schedule.tasks.size(); ++task)
    if (Fault fault = checker.faultOfTask(schedule.tasks[task]))
      return say.blame(Verdict::Malformed, task, *fault);
  return {};
}

Finding checkBounds(const Schedule &schedule) {
  Wording say(schedule);
  for (uint32_t index = 0; index < schedule.tasks.size(); ++index) {
    const Schedule::Task &task = schedule.tasks[index];
    for (const auto *regions : {&task.reads, &task.writes})
      for (const Schedule::Region &region : *regions) {
        int64_t end = region.offset + (region.repeat - 1) * region.stride + region.size;
        int64_t bytes = schedule.buffers[region.buffer].bytes;
        if (end > bytes)
          return say.blame(Verdict::OutOfBounds, index,
                           fmt::format("{} a region that spans bytes [{}, {}) of {}, which has {}",
                                       regions == &task.reads ? "reads" : "writes", region.offset,
                                       end, say.buffer(region.buffer), bytes));
      }
  }
  return {};
}

} // namespace mpk::verify
