// Events are counters that only grow. A block signals with a barrier and then one release, and
// waits with one acquire and then a barrier, which orders every thread's accesses on both sides.

#ifndef MPK_RUNTIME_DEVICE_EVENTS_CUH
#define MPK_RUNTIME_DEVICE_EVENTS_CUH

#include "runtime/device/Ptx.cuh"

/// The device address of a member of the `Type` at `base`.
#define MPK_MEMBER_ADDRESS(base, Type, member) reinterpret_cast<U64>(&((Type *)(base))->member)
/// Without the zero, ptxas keeps one of these addresses in registers through every task.
#define MPK_CONTROL(launch, member)                                                                \
  MPK_MEMBER_ADDRESS((launch).control + ptx::hiddenZero(), Control, member)
#define MPK_PEER_CONTROL(workspace, member) MPK_MEMBER_ADDRESS(workspace, PeerControl, member)

#ifndef MPK_GPUS
#define MPK_GPUS 1
#endif

namespace mpk::device {

/// This warp polls and signals. It is the last, which small tiles leave without other work.
constexpr U32 kEventWarp = kWarps - 1;

/// The GPUs that run the kernel together.
constexpr U32 kGpus = MPK_GPUS;

MPK_DEVICE bool hasSystemScope(U32 event) { return kGpus > 1 && event >> kEventGpuShift != 0; }

MPK_DEVICE U64 counterAddress(const LaunchParams &launch, U32 event) {
  if (hasSystemScope(event))
    return launch.peers.workspaces[(event >> kEventGpuShift) - 1] + sizeof(PeerControl) +
           U64(event % (1U << kEventGpuShift)) * kCounterBytes;
  return launch.counters + U64(event) * kCounterBytes;
}

MPK_DEVICE bool hasFault(const LaunchParams &launch) {
  return ptx::loadRelaxedGpu(MPK_CONTROL(launch, fault.code)) != 0 ||
         (kGpus > 1 && ptx::loadRelaxedSystem(MPK_PEER_CONTROL(launch.peers.own, failedGpu)) != 0);
}

/// Every GPU then leaves at its next wait, and does not sit out a limit of its own.
MPK_DEVICE void failAllGpus(const LaunchParams &launch) {
  if constexpr (kGpus > 1) {
#pragma unroll
    for (U32 gpu = 0; gpu < kGpus; ++gpu)
      ptx::storeRelaxedSystem(MPK_PEER_CONTROL(launch.peers.workspaces[gpu], failedGpu),
                              launch.peers.gpu + 1);
  }
}

MPK_DEVICE void raiseFault(const LaunchParams &launch, const Fault &fault) {
  U64 record = MPK_CONTROL(launch, fault);
  if (ptx::compareAndSwapRelaxedGpu(record, 0, U32(fault.code)) != 0)
    return;
  ptx::storeWord(MPK_MEMBER_ADDRESS(record, Fault, task), fault.task);
  ptx::storeWord(MPK_MEMBER_ADDRESS(record, Fault, event), fault.event);
  ptx::storeWord(MPK_MEMBER_ADDRESS(record, Fault, missingSignals), fault.missingSignals);
  failAllGpus(launch);
}

/// Ranks in several processes are put together by their caller, who may do so wrongly.
MPK_DEVICE bool hasWrongPeer(const LaunchParams &launch) {
#pragma unroll 1
  for (U32 gpu = 0; gpu < kGpus; ++gpu)
    if (ptx::loadRelaxedSystem(MPK_PEER_CONTROL(launch.peers.workspaces[gpu], identity)) !=
        launch.peers.fingerprint + gpu) {
      raiseFault(launch, {FaultCode::WrongPeer, gpu, 0, 0});
      return true;
    }
  return false;
}

/// Keeps the first refusal for the host. Always returns true.
MPK_DEVICE bool refuse(const LaunchParams &launch, RefusalCode code, U32 index, long long value) {
  if (ptx::compareAndSwapRelaxedGpu(MPK_CONTROL(launch, refusal.code), 0, U32(code)) == 0) {
    ptx::storeWord(MPK_CONTROL(launch, refusal.index), index);
    ptx::storePair(MPK_CONTROL(launch, refusal.value), U32(value), U32(value >> 32));
  }
  return true;
}

/// Returns the signals that are still missing when the launch has a fault or the wait outlasts its
/// limit, and else at most zero. Every task has a copy of this, so reportWait() stands apart.
MPK_DEVICE int awaitSignals(const LaunchParams &launch, U64 counter, U32 target) {
  constexpr U32 kPollsPerCheck = 64;
  U64 start = 0;
#pragma unroll 1
  for (U32 polls = 1;; ++polls) {
    // A signed difference survives wrap-around.
    int missing =
        int(target - (kGpus > 1 ? ptx::loadAcquireSystem(counter) : ptx::loadAcquireGpu(counter)));
    if (missing <= 0)
      return missing;
    if (polls % kPollsPerCheck != 0)
      continue;
    U64 now = ptx::nanoseconds();
    start = start == 0 ? now : start;
    if (hasFault(launch) | (now - start > launch.waitLimitNanoseconds))
      return missing;
  }
}

/// Raises a fault for a wait that was the first to fail.
MPK_DEVICE void reportWait(const LaunchParams &launch, int missing, U32 task, U32 event) {
  if (missing > 0 && !hasFault(launch))
    raiseFault(launch, {FaultCode::TimedOut, task, event, U32(missing)});
}

/// Returns whether the signals came.
MPK_DEVICE bool awaitCounter(const LaunchParams &launch, U64 counter, U32 target, U32 task,
                             U32 event) {
  int missing = awaitSignals(launch, counter, target);
  reportWait(launch, missing, task, event);
  return missing <= 0;
}

} // namespace mpk::device

#endif
