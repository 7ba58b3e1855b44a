// The engine on several GPUs. Only the first reads requests, since each would see them arrive at
// another time. It lays out every step for all, once all have ended the last.

#ifndef MPK_RUNTIME_DEVICE_STEPS_SHAREDSTEP_CUH
#define MPK_RUNTIME_DEVICE_STEPS_SHAREDSTEP_CUH

#include "runtime/device/steps/Batcher.cuh"

namespace mpk::device {

/// For the closing worker of each GPU.
class SharedStep {
public:
  explicit MPK_DEVICE SharedStep(const StepContext &context)
      : context(context), peers(context.launch.peers) {}

  /// Returns false on a fault. Otherwise this GPU has the next step.
  MPK_DEVICE bool make() const {
    if (context.meet(context.thread == 0 && !awaitTurn()))
      return false;
    if (peers.gpu == 0) {
      Batcher(context).run();
      publish();
    }
    return true;
  }

private:
  MPK_DEVICE bool awaitTurn() const {
    U64 rounds = MPK_PEER_CONTROL(peers.own, rounds);
    U32 round = ptx::loadWord(rounds) + 1;
    ptx::storeWord(rounds, round);
    if (peers.gpu == 0)
      return await(MPK_PEER_CONTROL(peers.own, readiness), round * (kGpus - 1));
    // Until now, its workers may have read the step and the block table.
    ptx::fenceAcquireReleaseSystem();
    ptx::incrementRelaxedSystem(MPK_PEER_CONTROL(peers.workspaces[0], readiness));
    return await(MPK_PEER_CONTROL(peers.own, answers), round);
  }

  MPK_DEVICE bool await(U64 counter, U32 target) const {
    return awaitCounter(context.launch, counter, target, ptx::blockIndex(), kPeersEvent);
  }

  MPK_DEVICE void publish() const {
    if (U32 offset = 8 * context.thread; offset < sizeof(Step)) {
      Words<2> words = ptx::loadPair(context.launch.step + offset);
#pragma unroll
      for (U32 gpu = 1; gpu < kGpus; ++gpu)
        ptx::storePair(MPK_PEER_CONTROL(peers.workspaces[gpu], step) + offset, words.word[0],
                       words.word[1]);
    }
    context.meet();
    // Not in the first warp, which goes on to start this GPU's own workers.
    if (U32 gpu = kThreads - context.thread; gpu < kGpus) {
      ptx::fenceAcquireReleaseSystem();
      ptx::incrementRelaxedSystem(MPK_PEER_CONTROL(peers.workspaces[gpu], answers));
    }
  }

  static_assert(sizeof(Step) <= 8 * kThreads, "one copy for each thread");

  const StepContext &context;
  const Peers &peers;
};

} // namespace mpk::device

#endif
