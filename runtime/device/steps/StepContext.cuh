#ifndef MPK_RUNTIME_DEVICE_STEPS_STEPCONTEXT_CUH
#define MPK_RUNTIME_DEVICE_STEPS_STEPCONTEXT_CUH

#include "runtime/device/Events.cuh"
#include "runtime/device/Math.cuh"

namespace mpk::device {

/// What the code between steps sees. Every thread that runs tasks calls that code, and all get the
/// same answers from it.
struct StepContext {
  const LaunchParams &launch;
  WorkerState &worker;
  /// kStepSharedBytes of dynamic shared memory.
  char *shared;
  U32 thread;

  MPK_DEVICE U32 warp() const { return thread / kWarpSize; }
  MPK_DEVICE U32 lane() const { return thread % kWarpSize; }
  MPK_DEVICE bool isClosing() const { return ptx::blockIndex() == launch.closingWorker; }

  template <typename T>
  MPK_DEVICE T &scratch() const {
    static_assert(sizeof(T) <= kStepSharedBytes);
    return *reinterpret_cast<T *>(shared);
  }

  /// A block barrier for code in which lanes diverge.
  static MPK_DEVICE bool meet(bool vote = false) {
    ptx::syncWarp();
    return ptx::syncBlockAny(vote);
  }

  /// For one thread.
  MPK_DEVICE bool await(U64 counter, U32 target) const {
    return awaitCounter(launch, counter, target, ptx::blockIndex(), kStepEvent);
  }

  /// A barrier of all workers that have tasks, for one thread of each. Their arrivals add up to one
  /// round, so the counter needs neither an epoch nor a reset. Returns the round, or 0 on a fault.
  MPK_DEVICE U32 gather(bool releases) const {
    if (releases)
      ptx::fenceAcquireReleaseGpu();
    U64 counter = MPK_CONTROL(launch, arrivals);
    U32 round =
        roundOf(ptx::addRelaxedGpu(counter, worker.rank == 0 ? kRound + 1 - launch.rankCount : 1));
    return await(counter, round + 1) ? round : 0;
  }

  /// The same round, before this worker has arrived.
  MPK_DEVICE U32 comingRound() const {
    return roundOf(ptx::loadRelaxedGpu(MPK_CONTROL(launch, arrivals)));
  }

private:
  static MPK_DEVICE U32 roundOf(U32 arrivals) { return arrivals | (kRound - 1); }
};

MPK_DEVICE Sampling loadSampling(const Results &results, U32 output) {
  U64 address = results.samplings + output * sizeof(Sampling);
  auto wide = [&](U32 offset) {
    Words<2> words = ptx::loadPair(address + offset);
    return U64(words.word[1]) << 32 | words.word[0];
  };
  Words<2> reals = ptx::loadPair(address);
  return {ptx::asFloat(reals.word[0]), ptx::asFloat(reals.word[1]), static_cast<long long>(wide(8)),
          wide(16)};
}

} // namespace mpk::device

#endif
