#include "tools/measure/CriticalPath.h"

#include <algorithm>
#include <deque>

namespace mpk {
namespace {

using device::Mark;

uint64_t timeAt(const TracedTask &entry, Mark mark) {
  return entry.times.nanoseconds[static_cast<size_t>(mark)];
}

Activity activityAfter(Mark mark) {
  if (mark == Mark::Waiting)
    return Activity::Waiting;
  return mark == Mark::Streaming ? Activity::Streaming : Activity::Computing;
}

class PathFinder {
public:
  PathFinder(const Plan &plan, std::span<const TracedTask> trace)
      : plan(plan), trace(trace), signals(plan.events.size()) {
    for (size_t place = 0; place < trace.size(); ++place)
      if (place + 1 == trace.size() || trace[place + 1].task != trace[place].task)
        for (uint32_t event : plan.tasks[trace[place].task].signals)
          signals[event].emplace_back(timeAt(trace[place], Mark::Ended), place);
    for (auto &times : signals)
      std::ranges::sort(times);
  }

  std::vector<Phase> find() const {
    std::vector<Phase> backwards;
    auto last = std::ranges::max_element(
        trace, {}, [](const TracedTask &entry) { return timeAt(entry, Mark::Ended); });
    // A coarse clock makes ties, and those could lead in a circle.
    std::set<size_t> visited;
    for (std::optional<size_t> place = last - trace.begin();
         place && visited.insert(*place).second;) {
      const TracedTask &entry = trace[*place];
      std::optional<size_t> blocker = blockerOf(entry);
      uint64_t since = timeAt(entry, blocker ? Mark::Ready : Mark::Begun);
      std::vector<Phase> phases = phasesOf(entry);
      for (; !phases.empty() && phases.back().begin >= since; phases.pop_back())
        backwards.push_back(phases.back());
      bool isFirst = *place == 0 || trace[*place - 1].worker != entry.worker;
      place = blocker || isFirst ? blocker : *place - 1;
      if (place)
        backwards.push_back(
            {entry.task, Activity::Waiting, timeAt(trace[*place], Mark::Ended), since});
    }
    return {backwards.rbegin(), backwards.rend()};
  }

private:
  /// The entry whose signal ended this one's wait, unless all had come before it began.
  std::optional<size_t> blockerOf(const TracedTask &entry) const {
    std::optional<size_t> blocker;
    uint64_t latest = timeAt(entry, Mark::Waiting);
    for (Schedule::Wait wait : plan.tasks[entry.task].waits) {
      if (wait.count == 0)
        continue;
      auto [time, place] = signals[wait.event].at(wait.count - 1);
      if (time > latest && time <= timeAt(entry, Mark::Ready)) {
        latest = time;
        blocker = place;
      }
    }
    return blocker;
  }

  const Plan &plan;
  std::span<const TracedTask> trace;
  /// For each event, when its signals were sent and by which entries, in order.
  std::vector<std::vector<std::pair<uint64_t, size_t>>> signals;
};

/// For each task, the most waits for another SM on any chain that leads to it.
std::vector<int64_t> depthsOf(const CheckedPlan &checked, int64_t lastPosition) {
  const Plan &plan = checked.plan;
  struct Event {
    uint32_t signals = 0;
    int64_t depth = 0;
    std::set<uint32_t> workers;
  };
  struct Worker {
    std::deque<uint32_t> queue;
    int64_t depth = 0;
  };
  std::vector<Event> events(plan.events.size());
  std::vector<Worker> workers(checked.program.options.workers);
  for (uint32_t id = 0; id < plan.tasks.size(); ++id)
    workers[*plan.tasks[id].worker].queue.push_back(id);

  std::vector<int64_t> depths(plan.tasks.size());
  auto tryNext = [&](Worker &worker) {
    if (worker.queue.empty())
      return false;
    const Task &task = plan.tasks[worker.queue.front()];
    if (plan.idleTasksWait || checked.activeFrom(task) <= lastPosition)
      for (Schedule::Wait wait : task.waits) {
        const Event &event = events[wait.event];
        if (event.signals < wait.count)
          return false;
        bool crosses = event.workers.size() > event.workers.count(*task.worker) ||
                       plan.systemEvents.contains(wait.event);
        worker.depth = std::max(worker.depth, event.depth + crosses);
      }
    for (uint32_t index : task.signals) {
      Event &event = events[index];
      ++event.signals;
      event.depth = std::max(event.depth, worker.depth);
      event.workers.insert(*task.worker);
    }
    depths[worker.queue.front()] = worker.depth;
    worker.queue.pop_front();
    return true;
  };
  for (bool moved = true; moved;) {
    moved = false;
    for (Worker &worker : workers)
      moved |= tryNext(worker);
  }
  return depths;
}

} // namespace

uint64_t startOf(std::span<const TracedTask> trace) {
  uint64_t start = UINT64_MAX;
  for (const TracedTask &entry : trace)
    start = std::min(start, timeAt(entry, Mark::Begun));
  return start;
}

std::vector<Phase> phasesOf(const TracedTask &entry) {
  std::vector<std::pair<uint64_t, Mark>> marks;
  for (size_t mark = 0; mark < std::size(entry.times.nanoseconds); ++mark)
    if (uint64_t time = entry.times.nanoseconds[mark]; time != 0)
      marks.emplace_back(time, static_cast<Mark>(mark));
  std::ranges::sort(marks);
  std::vector<Phase> phases;
  for (size_t i = 1; i < marks.size(); ++i)
    if (auto [begin, mark] = marks[i - 1]; begin != marks[i].first)
      phases.push_back({entry.task, activityAfter(mark), begin, marks[i].first});
  return phases;
}

std::vector<Phase> criticalPath(const Plan &plan, std::span<const TracedTask> trace) {
  return PathFinder(plan, trace).find();
}

DependencyPoints countDependencyPoints(const Program &program, int64_t rows, int64_t lastPosition) {
  const Plan &plan = program.planFor(rows);
  std::vector<int64_t> depths = depthsOf(CheckedProgram(program).planFor(rows), lastPosition);
  std::map<uint32_t, int64_t> layers;
  for (size_t id = 0; id < depths.size(); ++id)
    if (uint32_t source = plan.tasks[id].source; plan.operators[source].operand("key_cache"))
      layers[source] = std::max(layers[source], depths[id]);
  DependencyPoints points{std::ranges::max(depths), std::ssize(layers), std::nullopt};
  if (points.layers > 1)
    points.perLayer = static_cast<double>(layers.rbegin()->second - layers.begin()->second) /
                      static_cast<double>(points.layers - 1);
  return points;
}

} // namespace mpk
