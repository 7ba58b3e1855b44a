// What a worker does before and after its tasks. This is outside the task graph, and the same for
// every model.

#ifndef MPK_RUNTIME_DEVICE_STEPS_STEPS_CUH
#define MPK_RUNTIME_DEVICE_STEPS_STEPS_CUH

#include "runtime/device/steps/CallerPrompt.cuh"
#include "runtime/device/steps/CallerStep.cuh"
#include "runtime/device/steps/Sampler.cuh"
#include "runtime/device/steps/SharedStep.cuh"

namespace mpk::device {

/// Starts bringing the step into shared memory, or returns false if the kernel must leave. A wait
/// for copies and a barrier must follow.
MPK_DEVICE bool prepareStep(const StepContext &context) {
  const LaunchParams &launch = context.launch;
  if (launch.source == StepSource::Caller) {
    bool isSound = launch.caller.isPrompt != 0 ? CallerPromptReader(context).read()
                                               : CallerStepReader(context).read();
    // A peer that has not refused the step would take this GPU's next one for it.
    if (kGpus > 1 && !isSound && context.thread == 0 && !hasFault(launch))
      failAllGpus(launch);
    return isSound;
  }
  if (launch.source == StepSource::Engine) {
    if constexpr (kGpus > 1) {
      if (context.isClosing() && !SharedStep(context).make())
        return false;
    } else if (context.isClosing()) {
      Batcher(context).run();
    }
    if (context.meet(context.thread == 0 && context.gather(context.isClosing()) == 0))
      return false;
  }
  static_assert(sizeof(Step) <= 16 * kThreads, "one copy for each thread");
  if (context.thread < sizeof(Step) / 16)
    ptx::copyAsync(reinterpret_cast<char *>(&context.worker.step) + 16 * context.thread,
                   launch.step + 16 * context.thread);
  return true;
}

/// Outputs are dealt to the workers by rank. The closing worker returns once all are drawn.
MPK_DEVICE bool drawTokens(const StepContext &context) {
  const LaunchParams &launch = context.launch;
  const WorkerState &worker = context.worker;
  // The sampler leaves no register for this.
  auto samplers = [&] { return smaller(worker.step.outputCount, launch.rankCount); };
  if (worker.rank >= samplers())
    return true;
  bool isFirst = context.thread == 0;
  if (context.meet(isFirst &&
                   !context.await(MPK_CONTROL(launch, steps[worker.plan]), worker.epoch)))
    return false;
#pragma unroll 1
  for (U32 output = worker.rank; output < worker.step.outputCount; output += launch.rankCount)
    Sampler(context, output).run();

  // The next step's layout overwrites what every thread has read.
  context.meet();
  U64 counter = MPK_CONTROL(launch, samplers);
  bool failed = false;
  if (isFirst && worker.rank != 0) {
    ptx::incrementReleaseGpu(counter);
  } else if (isFirst && samplers() > 1) {
    failed = !context.await(counter, samplers() - 1);
    ptx::storeRelaxedGpu(counter, 0);
  }
  return !context.meet(failed);
}

/// Returns false on a fault.
MPK_DEVICE bool finishStep(const StepContext &context) {
  bool isLed =
      kGpus > 1 && context.launch.source == StepSource::Engine && context.launch.peers.gpu != 0;
  bool samples = context.worker.step.samples != 0 && !isLed;
  if (context.thread == 0) {
    ++context.worker.epoch;
    U64 steps = MPK_CONTROL(context.launch, steps[context.worker.plan]);
    if (context.isClosing())
      samples ? ptx::incrementReleaseGpu(steps) : ptx::incrementRelaxedGpu(steps);
  }
  ptx::syncWarp();
  if (samples && !drawTokens(context))
    return false;
  if (context.launch.source == StepSource::Caller && context.isClosing())
    answerCaller(context);
  return true;
}

/// A network has one step, in which every task is active. Its operators know their own rows.
MPK_DEVICE void prepareNetworkStep(const StepContext &context) {
  if (context.thread == 0) {
    context.worker.step.rowCount = 1;
    context.worker.step.isPrompt = 0;
    context.worker.step.lastPosition = kEveryTask;
  }
}

/// Returns false, since no step follows.
MPK_DEVICE bool finishNetworkStep(const StepContext &context) {
  if (context.thread == 0 && context.isClosing())
    ptx::incrementRelaxedGpu(MPK_CONTROL(context.launch, steps[0]));
  ptx::syncWarp();
  return false;
}

} // namespace mpk::device

#endif
