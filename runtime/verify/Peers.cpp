// All GPUs run one schedule, and a slot of an inbox has one GPU that writes it and one that reads
// it. A system event joins every pair of GPUs alike, so whatever a third orders, the two order
// themselves. Two GPUs therefore stand for any number. And a GPU that cannot overtake its peers by
// one step cannot by more, so two steps stand for all.

#include "runtime/verify/Wording.h"

#include <algorithm>
#include <map>

namespace mpk {
namespace {

enum Role : uint32_t { Sender, Receiver };
constexpr uint32_t kRoles = 2;

/// Two steps of two GPUs as one GPU's schedule. It keeps only what the receiver has of the sender:
/// its slot of each inbox, and its part of each system event's count.
class Pair {
public:
  Pair(const Schedule &step, const Schedule &next) : step(step) {
    joint.workers = kRoles * step.workers;
    joint.buffers = step.buffers;
    for (Schedule::Buffer &buffer : joint.buffers) {
      if (buffer.kind == Schedule::BufferKind::Output)
        buffer.kind = Schedule::BufferKind::State;
      buffer.isInbox = false;
    }
    // Counters are never reset, so a signal of the next step would count for this one.
    for (uint32_t event : step.systemEvents) {
      counts[event] = {uint32_t(joint.buffers.size())};
      joint.buffers.push_back({step.events[event], Schedule::BufferKind::State, 1, std::nullopt});
    }
    for (const Schedule::Task &task : step.tasks)
      for (uint32_t event : task.signals)
        if (auto count = counts.find(event); count != counts.end())
          joint.buffers[count->second.buffer].bytes = ++count->second.signallers;

    joint.events.resize(eventOf(2, Sender, 0) + kRoles);
    joint.tasks.reserve(size_t(2) * kRoles * step.tasks.size());
    for (uint32_t number : {0, 1})
      for (Role role : {Sender, Receiver})
        addTasks(number == 0 ? step : next, number, role);
  }

  Finding verify() const {
    Finding finding = verifySchedule(joint);
    if (finding.verdict == Verdict::Race)
      return findNarrowEvent().value_or(explainRace(finding));
    // The proof of one GPU has ruled out all else but the limits.
    return {finding.verdict,
            finding.isSafe() ? ""
                             : "two steps of two GPUs together are too large: " + finding.message,
            {}};
  }

private:
  struct Count {
    uint32_t buffer = 0;
    int64_t signallers = 0;
  };

  uint32_t eventOf(uint32_t number, Role role, uint32_t event) const {
    return (number * kRoles + role) * step.events.size() + event;
  }

  void addTasks(const Schedule &form, uint32_t number, Role role) {
    uint32_t stepEnded = eventOf(2, Sender, role);
    std::map<uint32_t, int64_t> signalsSoFar;
    std::vector<bool> hasBegun(form.workers);
    for (const Schedule::Task &task : form.tasks) {
      Schedule::Task &copy = joint.tasks.emplace_back();
      if (task.worker)
        copy.worker = role * form.workers + *task.worker;
      if (task.team)
        copy.team = 2 * *task.team + number;
      if (number == 0)
        copy.signals.push_back(stepEnded);
      else if (!task.worker || !hasBegun[*task.worker])
        copy.waits.push_back({stepEnded, uint32_t(form.tasks.size())});
      if (task.worker)
        hasBegun[*task.worker] = true;

      for (auto [event, count] : task.waits) {
        auto shared = counts.find(event);
        copy.waits.push_back(
            {eventOf(number, role, event), shared != counts.end() ? kRoles * count : count});
        if (shared != counts.end() && role == Receiver)
          copy.reads.push_back({shared->second.buffer, 0, shared->second.signallers});
      }
      for (uint32_t event : task.signals) {
        copy.signals.push_back(eventOf(number, role, event));
        if (auto shared = counts.find(event); shared != counts.end()) {
          copy.signals.push_back(eventOf(number, role == Sender ? Receiver : Sender, event));
          if (role == Sender)
            copy.writes.push_back({shared->second.buffer, signalsSoFar[event]++, 1});
        }
      }
      for (const Schedule::Region &region : role == Sender ? task.writes : task.reads)
        if (form.buffers[region.buffer].isInbox)
          (role == Sender ? copy.writes : copy.reads).push_back(region);
    }
  }

  Finding describeRace(uint32_t writer, uint32_t reader, const std::string &remedy) const {
    verify::Wording say(step);
    return {Verdict::Race,
            fmt::format("task {} of one GPU writes what task {} of another reads, and neither "
                        "precedes the other; {}",
                        say.task(writer), say.task(reader), remedy),
            {{reader, "reads it on one GPU"}, {writer, "writes it from another"}}};
  }

  /// A hand-over of an inbox at GPU scope. It makes other races too, so it is named in their place.
  std::optional<Finding> findNarrowEvent() const {
    std::map<std::pair<uint32_t, uint32_t>, uint32_t> writers;
    for (uint32_t task = 0; task < step.tasks.size(); ++task)
      for (const Schedule::Region &region : step.tasks[task].writes)
        for (uint32_t event : step.tasks[task].signals)
          if (step.buffers[region.buffer].isInbox && !counts.contains(event))
            writers[{event, region.buffer}] = task;
    for (uint32_t task = 0; task < step.tasks.size(); ++task)
      for (const Schedule::Region &region : step.tasks[task].reads)
        for (Schedule::Wait wait : step.tasks[task].waits)
          if (auto writer = writers.find({wait.event, region.buffer}); writer != writers.end())
            return describeRace(writer->second, task,
                                verify::Wording(step).event(wait.event) +
                                    " has GPU scope, and needs system scope");
    return std::nullopt;
  }

  Finding explainRace(const Finding &race) const {
    auto isSenders = [&](const Finding::Note &note) {
      return note.task / step.tasks.size() % kRoles == Sender;
    };
    // The proof of one GPU has ordered the sender's own writes, so each GPU has one of the tasks.
    auto write = std::ranges::find_if(race.notes, isSenders);
    auto read = std::ranges::find_if_not(race.notes, isSenders);
    auto tasks = uint32_t(step.tasks.size());
    return describeRace(
        write->task % tasks, read->task % tasks,
        write->task > read->task
            ? "the writer's GPU may be a step ahead, so another exchange must come between"
            : "order them through an event of system scope");
  }

  const Schedule &step;
  Schedule joint;
  /// For each system event.
  std::map<uint32_t, Count> counts;
};

} // namespace

Finding verifyBetweenGpus(const Schedule &step, const Schedule &next) {
  return step.gpus == 1 ? Finding() : Pair(step, next).verify();
}

} // namespace mpk
