#include "runtime/host/Queues.h"

#include "runtime/host/Workspace.h"
#include "runtime/tasks/Experts.h"
#include "runtime/tasks/WorkStealing.h"

#include <algorithm>
#include <utility>

namespace mpk {
namespace {

using device::TaskDescriptor;

using Queue = std::vector<TaskDescriptor>;

/// What all tasks of an operator share.
TaskDescriptor describeOperator(const Program &program, const CheckedOperator &checked,
                                std::span<const Placement> placements,
                                std::span<const uint64_t> tensorMaps, int64_t inboxShift) {
  TaskDescriptor descriptor{};
  size_t stridedWeights = 0;
  for (unsigned slot = 0; slot < device::kMaxOperands; ++slot) {
    std::optional<uint32_t> index = checked.slots()[slot];
    if (!index)
      continue;
    const Placement &placement = placements[*index];
    BufferKind kind = program.buffers[*index].kind;
    descriptor.address[slot] = placement.address + (kind == BufferKind::Inbox ? inboxShift : 0);
    if (checked.takesTensorMaps(slot) && !tensorMaps.empty())
      descriptor.address[slot] = tensorMaps[*index];
    descriptor.stride[slot] = placement.stride;
    if (kind == BufferKind::Cache)
      std::ranges::copy(placement.innerStride, descriptor.innerStride);
    else if (kind == BufferKind::Weight && checked.layoutOf(slot) == WeightLayout::Any)
      descriptor.innerStride[stridedWeights++] = placement.innerStride[0];
  }
  return descriptor;
}

/// A task's waits and signals, as descriptors name them.
struct Links {
  std::vector<device::Wait> waits = {};
  std::vector<uint32_t> signals = {};
  bool waitsWhenIdle = false;
};

/// Links the events of one plan for one GPU.
class EventLinker {
public:
  EventLinker(const CheckedPlan &checked, const Numbering &numbering, int64_t gpu)
      : plan(checked.plan), signallers(plan.signallers()),
        first(numbering.counter(checked.index, 0)), gpu(gpu), gpus(checked.program.options.gpus) {}

  Links linksOf(const Task &task) const {
    Links links{.waitsWhenIdle = plan.idleTasksWait};
    for (Schedule::Wait wait : task.waits)
      links.waits.push_back(waitOf(wait));
    // Each GPU starts with the next, so that not all turn to one peer at once.
    for (uint32_t event : task.signals)
      for (uint32_t ahead = 1; ahead <= gpus && plan.systemEvents.contains(event); ++ahead)
        links.signals.push_back(on((gpu + ahead) % gpus, event));
    for (uint32_t event : task.signals)
      if (!plan.systemEvents.contains(event))
        links.signals.push_back(first + event);
    return links;
  }

private:
  device::Wait waitOf(Schedule::Wait wait) const {
    auto all = static_cast<uint32_t>(signallers[wait.event].size());
    if (!plan.systemEvents.contains(wait.event))
      return {first + wait.event, int(wait.count), all};
    return {on(gpu, wait.event), int(gpus * wait.count), gpus * all};
  }

  uint32_t on(uint32_t owner, uint32_t event) const {
    return (owner + 1) << device::kEventGpuShift | (first + event);
  }

  const Plan &plan;
  std::vector<std::vector<uint32_t>> signallers;
  uint32_t first;
  uint32_t gpu;
  uint32_t gpus;
};

TaskDescriptor relayOf(uint32_t task) {
  TaskDescriptor relay{};
  relay.kind = device::kRelayKind;
  relay.id = task;
  relay.stealCounter = device::kNoCounter;
  return relay;
}

void enqueue(Queue &queue, TaskDescriptor work, const Links &links) {
  TaskDescriptor relay = relayOf(work.id);
  relay.activeFrom = links.waitsWhenIdle ? 0 : work.activeFrom;

  auto relayWaits = [&] {
    TaskDescriptor &before = queue.emplace_back(relay);
    before.waitCount = std::exchange(work.waitCount, 0);
    std::ranges::copy(work.waits, before.waits);
  };
  for (device::Wait wait : links.waits) {
    if (work.waitCount == device::kMaxWaits)
      relayWaits();
    work.waits[work.waitCount++] = wait;
  }
  if (work.waitCount != 0 && relay.activeFrom != work.activeFrom)
    relayWaits();
  queue.push_back(work);
  for (uint32_t counter : links.signals) {
    if (queue.back().signalCount == device::kMaxSignals)
      queue.push_back(relay);
    queue.back().signals[queue.back().signalCount++] = counter;
  }
}

class QueueLinker {
public:
  QueueLinker(const Artifact &artifact, std::span<const Placement> placements, int64_t gpu,
              std::span<const uint64_t> tensorMaps)
      : artifact(artifact), program(artifact.program), placements(placements),
        tensorMaps(tensorMaps), gpu(gpu), numbering(program), hasTasks(program.options.workers) {
    for (const Plan &plan : program.plans)
      for (const Task &task : plan.tasks)
        hasTasks[*task.worker] = true;
    // The steps with the fewest rows are the shortest, so theirs need not be joined.
    queues.closingWorker = *program.decodePlans().back().tasks.back().worker;
    queues.signalsPerStep.resize(numbering.counterCount());
    queues.workers.resize(hasTasks.size());
    queues.rankCount = 1;
    for (uint32_t worker = 0; worker < hasTasks.size(); ++worker)
      if (hasTasks[worker] && worker != queues.closingWorker)
        queues.workers[worker].rank = queues.rankCount++;
  }

  void link(const CheckedPlan &checked) {
    const Plan &plan = checked.plan;
    EventLinker events(checked, numbering, gpu);
    std::vector<TaskDescriptor> work = describeTasks(checked);
    std::vector<Queue> byWorker(hasTasks.size());
    for (uint32_t index = 0; index + 1 < plan.tasks.size(); ++index)
      enqueue(byWorker[*plan.tasks[index].worker], work[index], events.linksOf(plan.tasks[index]));
    endStep(byWorker, checked, work.back(), events.linksOf(plan.tasks.back()));

    for (const Task &task : plan.tasks)
      for (uint32_t event : task.signals)
        ++queues.signalsPerStep[numbering.counter(checked.index, event)];
    for (uint32_t worker = 0; worker < byWorker.size(); ++worker) {
      device::Range &places = queues.workers[worker].queues[checked.index];
      places.begin = queues.descriptors.size();
      queues.descriptors.insert(queues.descriptors.end(), byWorker[worker].begin(),
                                byWorker[worker].end());
      places.end = queues.descriptors.size();
    }
  }

  Queues queues = {};

private:
  /// Without their waits and signals.
  std::vector<TaskDescriptor> describeTasks(const CheckedPlan &checked) {
    const Plan &plan = checked.plan;
    int64_t inboxShift = WorkspaceLayout(program).plans[checked.index].shift;
    std::vector<TaskDescriptor> byOperator;
    byOperator.reserve(plan.operators.size());
    for (uint32_t source = 0; source < plan.operators.size(); ++source)
      byOperator.push_back(
          describeOperator(program, checked[source], placements, tensorMaps, inboxShift));

    std::vector<std::optional<uint32_t>> stealing = WorkStealing(checked).counters();
    std::vector<bool> reusesRouting = findReusedRoutings(checked);
    std::vector<TaskDescriptor> all;
    all.reserve(plan.tasks.size());
    for (uint32_t index = 0; index < plan.tasks.size(); ++index) {
      const Task &task = plan.tasks[index];
      TaskDescriptor &work = all.emplace_back(byOperator[task.source]);
      work.kind = artifact.kernel.kinds[checked.index][task.source];
      work.id = numbering.task(checked.index, index);
      work.stealCounter = stealing[index] ? stealCounter(*stealing[index]) : device::kNoCounter;
      work.followsRouting = reusesRouting[index];
      work.activeFrom = checked.activeFrom(task);
      for (int axis : {0, 1})
        work.tile[axis] = {static_cast<uint32_t>(task.tile[axis].begin),
                           static_cast<uint32_t>(task.tile[axis].end)};
      if (std::optional<device::TeamWork> team = checked[task.source].teamWork(task.tile))
        work.team = *team;
    }
    return all;
  }

  /// These are back at zero after each step, so all plans use the same ones.
  uint32_t stealCounter(uint32_t number) {
    uint32_t counter = numbering.counterCount() + number;
    if (counter >= queues.signalsPerStep.size())
      queues.signalsPerStep.resize(counter + 1);
    return counter;
  }

  /// Enqueues the plan's last task, and joins the workers that the closing worker would not follow.
  void endStep(std::vector<Queue> &byWorker, const CheckedPlan &checked, const TaskDescriptor &last,
               Links links) {
    uint32_t lastWorker = *checked.plan.tasks.back().worker;
    uint32_t counter = numbering.joinCounter(checked.index);
    uint32_t &joining = queues.signalsPerStep[counter];
    for (uint32_t worker = 0; worker < byWorker.size(); ++worker)
      if (hasTasks[worker] && byWorker[worker].empty() && worker != lastWorker &&
          worker != queues.closingWorker) {
        enqueue(byWorker[worker], relayOf(last.id), {.signals = {counter}});
        ++joining;
      }
    bool endsElsewhere = lastWorker != queues.closingWorker;
    joining += endsElsewhere;
    device::Wait wait{counter, int(joining), joining};
    if (endsElsewhere) {
      links.signals.push_back(counter);
      enqueue(byWorker[queues.closingWorker], relayOf(last.id), {.waits = {wait}});
    } else if (joining != 0) {
      links.waits.push_back(wait);
      links.waitsWhenIdle = true;
    }
    enqueue(byWorker[lastWorker], last, links);
  }

  const Artifact &artifact;
  const Program &program;
  std::span<const Placement> placements;
  std::span<const uint64_t> tensorMaps;
  int64_t gpu;
  Numbering numbering;
  /// In any plan.
  std::vector<bool> hasTasks;
};

} // namespace

Queues linkQueues(const Artifact &artifact, const CheckedProgram &checked,
                  std::span<const Placement> placements, int64_t gpu,
                  std::span<const uint64_t> tensorMaps) {
  QueueLinker linker(artifact, placements, gpu, tensorMaps);
  for (const CheckedPlan &plan : checked.plans())
    linker.link(plan);
  return std::move(linker.queues);
}

} // namespace mpk
