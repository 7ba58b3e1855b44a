// Between two steps, the closing worker streams the chosen token to the host and plans the next
// step. The loop's whole state is the step itself, so a launch can end and resume at any step.

#ifndef MPK_RUNTIME_DEVICE_TOKENLOOP_CUH
#define MPK_RUNTIME_DEVICE_TOKENLOOP_CUH

#include "runtime/device/Events.cuh"
#include "runtime/device/Math.cuh"

namespace mpk::device {

MPK_DEVICE void keepLogits(const Generation &request, U32 tokenIndex, U32 thread) {
  U64 row = request.keptLogits + U64(tokenIndex) * request.vocabulary * sizeof(float);
#pragma unroll 4
  for (U32 i = thread; i < request.vocabulary; i += kThreads)
    ptx::storeWord(row + i * sizeof(float), ptx::loadWord(request.logits + i * sizeof(float)));
}

MPK_DEVICE bool isStopToken(const Generation &request, U32 token, U32 thread) {
  bool found = false;
#pragma unroll 1
  for (U32 i = thread; i < request.stopCount; i += kThreads)
    found |= ptx::loadWord(request.stopTokens + i * sizeof(U32)) == token;
  ptx::syncWarp();
  return ptx::syncBlockAny(found);
}

/// Called by the whole block. The request is the step's only segment.
MPK_DEVICE void planNextStep(const LaunchParams &launch, const WorkerState &worker, U32 thread) {
  const Generation &request = launch.generation;
  U32 position = worker.step.lastPosition + 1;
  U32 rows = 0;
  U32 token = 0;
  if (position < request.promptLength) {
    rows = smaller(request.chunkRows, request.promptLength - position);
    if (thread < rows)
      token = ptx::loadWord(request.prompt + U64(position + thread) * sizeof(U32));
  } else {
    U32 tokenIndex = position - request.promptLength;
    constexpr U32 kExponent = 0x7f800000;
    Words<2> choice = ptx::loadPair(request.chosenToken);
    token = choice.word[0];
    bool isFinite = (choice.word[1] & kExponent) != kExponent;
    if (thread == 0 && isFinite)
      ptx::storeRelaxedSystem(request.mailbox + U64(tokenIndex) * sizeof(U32), token + 1);
    if (thread == 0 && !isFinite)
      raiseFault(launch, {FaultCode::LogitsNotFinite, 0, 0, 0});
    if (request.keptLogits != 0)
      keepLogits(request, tokenIndex, thread);
    bool stops = isStopToken(request, token, thread);
    rows = stops || !isFinite || tokenIndex + 1 == request.maxTokens ? 0 : 1;
  }

  if (thread < rows)
    ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, token[thread]), token);
  if (thread == 0) {
    bool sliceIsOver = ptx::nanoseconds() - worker.startTime > request.sliceNanoseconds;
    ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, rowCount), rows);
    ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, outputCount),
                   position + rows >= request.promptLength);
    ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, lastPosition), position + rows - 1);
    ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, leave), rows == 0 || sliceIsOver);
    ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, outputRow[0]), rows - 1);
    ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, segment[0].rowCount), rows);
    ptx::storeWord(MPK_MEMBER_ADDRESS(launch.step, Step, segment[0].firstPosition), position);
  }
  ptx::syncWarp();
}

} // namespace mpk::device

#endif
