// Probes that have the GPU to themselves.

#ifndef MPK_RUNTIME_DEVICE_PROBES_QUIET_CUH
#define MPK_RUNTIME_DEVICE_PROBES_QUIET_CUH

#include "runtime/device/probes/ProbePtx.cuh"

namespace mpk::probe {

/// Times a whole block from its construction to finish().
class BlockTimer {
public:
  MPK_PROBE_INLINE BlockTimer() {
    syncBlock();
    startNanoseconds = nanoseconds();
    startCycles = cycles();
  }

  MPK_PROBE_INLINE void finish(Report *reports, U32 loaded) const {
    cyclesAfter(loaded);
    syncBlock();
    U64 elapsed = cycles() - startCycles;
    if (threadIndex() != 0)
      return;
    Report &report = reports[blockIndex()];
    report.endNanoseconds = nanoseconds();
    report.startNanoseconds = startNanoseconds;
    report.cycles = elapsed;
  }

private:
  U64 startNanoseconds;
  U64 startCycles;
};

MPK_PROBE_KERNEL(32, 1) nothing() {}

MPK_PROBE_KERNEL(32, 1) spin(Report *reports, U64 duration) {
  BlockTimer timer;
  for (U64 start = cycles(); cycles() - start < duration;) {
  }
  timer.finish(reports, 0);
}

/// One warp for each row. The vector is staged, so that only the matrix is waited for.
MPK_PROBE_KERNEL(32 * kRowsPerBlock, 6) matrixVector(U64 matrix, U64 vector, float *result) {
  static __attribute__((shared)) Quad staged[kRowBytes / 16];
  U32 thread = threadIndex();
#pragma unroll
  for (U32 first = 0; first < kRowBytes / 16; first += 32 * kRowsPerBlock)
    staged[first + thread] = loadThroughL1(vector + U64(16) * (first + thread));
  syncBlock();

  U32 lane = thread % 32;
  U32 row = blockIndex() * kRowsPerBlock + thread / 32;
  float sum = 0;
#pragma unroll 1
  for (U32 offset = 16 * lane; offset < kRowBytes; offset += 4 * 512) {
    Quad weights[4];
#pragma unroll
    for (U32 load = 0; load < 4; ++load)
      weights[load] = loadStreaming(matrix + U64(row) * kRowBytes + offset + U64(load) * 512);
#pragma unroll
    for (U32 load = 0; load < 4; ++load) {
      Quad inputs = staged[offset / 16 + 32 * load];
#pragma unroll
      for (U32 word = 0; word < 4; ++word)
        sum = addProducts(sum, weights[load].word[word], inputs.word[word]);
    }
  }
#pragma unroll
  for (U32 distance = 16; distance != 0; distance /= 2)
    sum += exchangeXor(sum, distance);
  if (lane == 0)
    result[row] = sum;
}

MPK_PROBE_KERNEL(32, 1) chase(Report *report, U64 pointer, U32 warmUpSteps, U32 steps) {
  auto walk = [&](U32 count) {
#pragma unroll 8
    for (U32 step = 0; step < count; ++step)
      pointer = loadPointer(pointer);
    return cyclesAfter(U32(pointer));
  };
  U64 start = walk(warmUpSteps);
  report->cycles = walk(steps) - start;
}

/// Every block reads round and round `span` bytes, a power of two, `stagger` bytes from the last.
MPK_PROBE_KERNEL(kReadThreads, 1)
readL2(Report *reports, U64 base, U32 span, U32 stagger, U32 rounds) {
  U32 offset = blockIndex() * stagger + 16 * threadIndex();
  U32 loaded = 0;
  BlockTimer timer;
#pragma unroll 2
  for (U32 round = 0; round < rounds; ++round) {
#pragma unroll
    for (U32 load = 0; load < 4; ++load, offset += kReadRoundBytes / 4)
      loaded ^= loadFromL2(base + (offset & (span - 1))).folded();
  }
  timer.finish(reports, loaded);
}

/// One lane of every warp adds to the same word.
MPK_PROBE_KERNEL(kReadThreads, 1) contend(Report *reports, U64 counter, U32 rounds) {
  U32 loaded = 0;
  BlockTimer timer;
  if (threadIndex() % 32 == 0) {
#pragma unroll 1
    for (U32 round = 0; round < rounds; ++round)
      loaded ^= incrementRelaxedGpu(counter);
  }
  timer.finish(reports, loaded);
}

MPK_PROBE_KERNEL(32 * kStreamWarps, 1) gridBarrier(Report *reports, U64 counter, U32 rounds) {
  bool isAlive = true;
  auto meet = [&](U32 round) {
    syncBlock();
    if (threadIndex() == 0) {
      incrementReleaseGpu(counter);
      isAlive = isAlive && awaitCounter(counter, round * blockCount());
    }
    syncBlock();
  };
  meet(1);
  BlockTimer timer;
#pragma unroll 1
  for (U32 round = 0; round < rounds; ++round)
    meet(round + 2);
  timer.finish(reports, 0);
  if (!isAlive)
    reports[blockIndex()].gaveUp = 1;
}

} // namespace mpk::probe

#endif
