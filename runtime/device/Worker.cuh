// The in-kernel runtime. Each block is a worker that walks one of its own queues in each step:
// that of the step's plan. None is set aside to schedule: the worker whose last task
// follows all others also ends the step.

#ifndef MPK_RUNTIME_DEVICE_WORKER_CUH
#define MPK_RUNTIME_DEVICE_WORKER_CUH

#include "runtime/device/Loader.cuh"
#include "runtime/device/SpareRegisters.cuh"
#include "runtime/device/TaskContext.cuh"
#include "runtime/device/steps/Steps.cuh"

namespace mpk::device {

/// `Tasks::run(context)` runs the task of kind `context.task.kind`.
template <typename Tasks>
class Worker {
  using Ring = typename Tasks::Ring;
  using Registers = SpareRegisters<Ring::kExists && Tasks::kUsesWarpgroups>;

public:
  MPK_DEVICE Worker(const LaunchParams &launch, WorkerState &state, char *shared)
      : launch(launch), state(state), shared(shared) {}

  MPK_DEVICE void run() {
    Range queue = loadQueue(expectedPlan());
    // Nothing orders a worker without tasks against the step's end, so it must read nothing.
    if (queue.begin == queue.end)
      return;
    if constexpr (Ring::kExists)
      if (ptx::anyThreadIndex() >= kThreads)
        return runLoader();
    Registers::take();
    runSteps(start(queue));
    ptx::awaitAllCopies();
  }

private:
  MPK_DEVICE U32 expectedPlan() const { return Tasks::kPlans > 1 ? launch.expectedPlan : 0; }
  MPK_DEVICE U64 ownEntry() const {
    return launch.workers + ptx::blockIndex() * sizeof(WorkerEntry);
  }
  MPK_DEVICE Range loadQueue(U32 plan) const {
    Words<2> bounds = ptx::loadPair(MPK_MEMBER_ADDRESS(ownEntry(), WorkerEntry, queues[plan]));
    return {bounds.word[0], bounds.word[1]};
  }

  MPK_DEVICE void runSteps(bool running) {
    // NVVM takes time in the square of a loop's size, and hoists values that then burden every
    // task. With a second way in it sees no loops here. ptxas knows that this way is never taken.
    if (ptx::disguised(0) != 0)
      goto nextTask;
    while (beginStep(running)) {
      if (U32 plan = Tasks::planFor(state.step); Tasks::kPlans > 1 && plan != state.plan)
        switchTo(plan);
      do {
        if (!runTask())
          return abandon();
      nextTask:
        slot = otherSlot();
      } while (placeAt(slot) != state.queue.begin);
      ptx::label(kOutsideTasks);
      // A prompt's tasks have used the ring's slots.
      if (Ring::kExists && state.step.isPrompt != 0)
        ptx::fenceSharedForBulkCopies();
      running = endStep();
      if (ptx::syncAllWarpsAny(!running || launch.source != StepSource::Engine))
        break;
    }
  }

  /// It meets the other warps at each syncAllWarpsAny() in this class.
  MPK_DEVICE void runLoader() const {
    Registers::give();
    Loader<Tasks> loader(launch, {shared}, ptx::anyThreadIndex() - kThreads);
#pragma unroll 1
    while (!ptx::syncAllWarpsAny(false) && state.step.rowCount != 0) {
      bool isLast = false;
      if (state.step.isPrompt == 0) {
        loader.loadStep(state.step, state.queues[Tasks::planFor(state.step)]);
        isLast = ptx::syncAllWarpsAny(false);
      } else {
        Registers::lend();
        isLast = ptx::syncAllWarpsAny(false);
        Registers::reclaim();
      }
      if (isLast)
        break;
    }
    loader.drain();
  }

  MPK_DEVICE StepContext between() const {
    return {launch, state, shared + Ring::kSharedBytes, ptx::threadIndex()};
  }

  MPK_DEVICE bool beginStep(bool running) const {
    if constexpr (Tasks::kIsNetwork)
      prepareNetworkStep(between());
    else
      running = running && prepareStep(between());
    ptx::awaitAllCopies();
    ptx::syncWarp();
    return !ptx::syncAllWarpsAny(!running) && state.step.rowCount != 0;
  }

  MPK_DEVICE bool endStep() const {
    if constexpr (Tasks::kIsNetwork)
      return finishNetworkStep(between());
    else
      return finishStep(between());
  }

  /// The descriptor that was fetched ahead is the first of the last plan's queue.
  MPK_DEVICE void switchTo(U32 plan) {
    U32 thread = ptx::threadIndex();
    if (thread / kWarpSize == kEventWarp)
      requestDescriptor(state.queues[plan].begin, slot, thread % kWarpSize);
    // Until here, other threads may still be comparing the plans.
    StepContext::meet();
    if (thread == 0) {
      state.epochs[state.plan] = state.epoch;
      state.plan = plan;
      state.epoch = state.epochs[plan];
      state.queue = state.queues[plan];
    }
    ptx::awaitAllCopies();
    StepContext::meet();
  }

  MPK_DEVICE void abandon() const {
    const TaskDescriptor &task = descriptorAt(slot);
    if (U32 lane = ptx::threadIndex() - kEventWarp * kWarpSize; lane < task.waitCount)
      reportWait(launch, task.waits[lane].count, task.id, task.waits[lane].event);
    ptx::syncWarp();
    if constexpr (Ring::kExists) {
      if (ptx::threadIndex() == 0)
        ptx::storeSharedReleaseBlock(&Ring{shared}.control().abandoned, 1);
      ptx::syncAllWarpsAny(true);
    }
  }

  MPK_DEVICE bool start(Range queue) {
    U32 thread = ptx::threadIndex();
    if (thread / kWarpSize == kEventWarp)
      requestDescriptor(queue.begin, slot, thread % kWarpSize);
    bool faulted = false;
    if (thread == 0) {
      // The first step cannot end without this worker, so the counts are still the launch's own.
      // All loads come before the first store, so that they share a round trip.
      U32 epochs[Tasks::kPlans];
      Range queues[Tasks::kPlans];
#pragma unroll
      for (U32 plan = 0; plan < Tasks::kPlans; ++plan) {
        epochs[plan] = ptx::loadRelaxedGpu(MPK_CONTROL(launch, steps[plan]));
        queues[plan] = loadQueue(plan);
      }
      U32 rank = ptx::loadWord(MPK_MEMBER_ADDRESS(ownEntry(), WorkerEntry, rank));
      faulted = hasFault(launch);
      state.rank = rank;
      U32 anySteps = 0;
#pragma unroll
      for (U32 plan = 0; plan < Tasks::kPlans; ++plan) {
        anySteps |= epochs[plan];
        state.epochs[plan] = epochs[plan];
        state.queues[plan] = queues[plan];
      }
      state.plan = expectedPlan();
      state.epoch = state.epochs[expectedPlan()];
      state.step.rowCount = 0;
      state.hasWorkToRelease = 0;
      state.queue = queue;
      state.startTime = ptx::nanoseconds();
      faulted |= kGpus > 1 && anySteps == 0 && hasWrongPeer(launch);
    }
    if constexpr (Ring::kExists)
      if (thread == kThreads / 2)
        Ring{shared}.initialise();
    ptx::syncWarp();
    return !ptx::syncBlockAny(faulted);
  }

  MPK_DEVICE TaskContext currentTask() const {
    return {launch, state, descriptorAt(slot), shared + Ring::kSharedBytes, ptx::threadIndex()};
  }

  MPK_DEVICE bool runTask() {
    TaskContext context = currentTask();
    ptx::label(context.task.id);
    context.mark(Mark::Begun);
    if (context.warp() == kEventWarp) {
      U32 next = placeAt(slot) + 1;
      requestDescriptor(next < state.queue.end ? next : state.queue.begin, otherSlot(),
                        context.lane());
    }
    bool hasRun = !isActive(context.task) || Tasks::run(context);
    // Else the descriptor's address would stay in a register of its own through the task.
    slot = ptx::disguised(slot);
    if (!hasRun)
      return false;
    TaskContext late = currentTask();
    bool handlesEvents = late.warp() == kEventWarp;
    // The event warp has least to do, so this is off the critical path here.
    Signal own = {};
    if (handlesEvents)
      own = signalOf(late.task, late.lane());
    ptx::awaitAllCopies();
    ptx::syncWarp();
    ptx::syncBlock();
    late.mark(Mark::Ended);
    if (handlesEvents && hasSystemScope(late.task.signals[0]))
      signalAllGpus(late);
    else if (handlesEvents)
      signal(own, late.lane());
    return true;
  }

  MPK_DEVICE bool isActive(const TaskDescriptor &task) const {
    return state.step.lastPosition >= task.activeFrom;
  }

  /// What a lane of the event warp does when a task has ended.
  struct Signal {
    U64 counter;
    bool fences;
    bool increments;
    bool leavesWork;
  };

  /// A fence waits for all that the SM has in flight, so an idle task shares the one before it.
  MPK_DEVICE Signal signalOf(const TaskDescriptor &task, U32 lane) const {
    U32 count = task.signalCount;
    // The reading of the step counts as work: its end overwrites it.
    bool hasWork =
        isActive(task) | (placeAt(slot) == state.queue.begin) | (state.hasWorkToRelease != 0);
    return {counterAddress(launch, task.signals[lane % kMaxSignals]),
            count != 0 && hasWork && lane < kMaxSignals, lane < count, hasWork && count == 0};
  }

  MPK_DEVICE void signal(const Signal &own, U32 lane) const {
    if (own.fences)
      ptx::fenceAcquireReleaseGpu();
    if (own.increments)
      ptx::incrementRelaxedGpu(own.counter);
    if (lane == 0)
      state.hasWorkToRelease = own.leavesWork;
    ptx::syncWarp();
  }

  /// One fence serves all its signals, to whichever GPU.
  MPK_DEVICE void signalAllGpus(const TaskContext &context) const {
    if (context.lane() < context.task.signalCount) {
      U64 counter = counterAddress(launch, context.task.signals[context.lane()]);
      ptx::fenceAcquireReleaseSystem();
      ptx::incrementRelaxedSystem(counter);
    }
    // The next request overwrites this descriptor.
    ptx::syncWarp();
    // A transfer lasts until its fence is over.
    context.mark(Mark::Ended);
  }

  MPK_DEVICE U32 otherSlot() const { return slot ^ U32(sizeof(TaskDescriptor)); }
  MPK_DEVICE TaskDescriptor &descriptorAt(U32 offset) const {
    return *reinterpret_cast<TaskDescriptor *>(reinterpret_cast<char *>(state.descriptors) +
                                               offset);
  }
  MPK_DEVICE U32 &placeAt(U32 offset) const { return state.places[offset != 0]; }

  MPK_DEVICE void requestDescriptor(U32 place, U32 intoSlot, U32 lane) {
    if (lane == 0)
      placeAt(intoSlot) = place;
    if (lane < sizeof(TaskDescriptor) / 16)
      ptx::copyAsync(reinterpret_cast<char *>(&descriptorAt(intoSlot)) + 16 * lane,
                     launch.descriptors + U64(place) * sizeof(TaskDescriptor) + 16 * lane);
    ptx::syncWarp();
  }

  const LaunchParams &launch;
  WorkerState &state;
  char *shared;
  /// The offset of the current task's descriptor. The other is being loaded. Tasks have no register
  /// to spare, so this, which they need themselves, is all that the queue holds through them.
  U32 slot = 0;
};

template <typename Tasks>
MPK_DEVICE void runWorker(const LaunchParams &launch) {
  static MPK_SHARED WorkerState state;
  extern MPK_SHARED Words<4> taskMemory[] __attribute__((aligned(128)));
  Worker<Tasks>(launch, state, reinterpret_cast<char *>(taskMemory)).run();
}

} // namespace mpk::device

#endif
