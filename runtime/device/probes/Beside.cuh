// Hand-overs beside a stream. In each block, sixteen warps or one thread keep so many bytes in
// flight, until the last warp of every block has taken its samples.

#ifndef MPK_RUNTIME_DEVICE_PROBES_BESIDE_CUH
#define MPK_RUNTIME_DEVICE_PROBES_BESIDE_CUH

#include "runtime/device/probes/ProbePtx.cuh"

namespace mpk::probe {

class Sampler {
public:
  MPK_PROBE_INLINE explicit Sampler(const BesideParams &params)
      : params(params), report(params.reports[blockIndex()]) {}

  MPK_PROBE_INLINE void run() {
    U64 start = nanoseconds();
    // The second meeting finds the stream at full depth.
    meet();
    meet();
    timeAccesses();
    meet();
    timeSignals();
    meet();
    U64 before = cycles();
#pragma unroll 1
    for (U32 sample = 0; sample < params.samples; ++sample)
      meet();
    report.gridBarrier = cycles() - before;
    report.startNanoseconds = start;
    if (!isAlive)
      report.gaveUp = 1;
  }

private:
  MPK_PROBE_INLINE U64 counterOf(U32 block) const {
    return params.counters + U64(block + 1) * kLineBytes;
  }

  MPK_PROBE_INLINE void meet() {
    incrementReleaseGpu(params.counters);
    isAlive = isAlive && awaitCounter(params.counters, ++meetings * blockCount());
  }

  /// Each access but the first finds the line in L2, since the one before has just used it.
  MPK_PROBE_INLINE void timeAccesses() {
    U64 sums[6] = {};
#pragma unroll 1
    for (U32 sample = 0; sample < params.samples; ++sample) {
      U64 line = params.coldLines + U64(sample * blockCount() + blockIndex()) * kSampleStride;
      U64 last = cycles();
      auto lap = [&](U64 &sum, U32 loaded) {
        U64 now = cyclesAfter(loaded);
        sum += now - last;
        last = now;
      };
      lap(sums[0], loadRelaxedGpu(line));
      lap(sums[1], loadRelaxedGpu(line));
      lap(sums[2], loadAcquireGpu(line));
      lap(sums[3], incrementRelaxedGpu(line));
      fenceGpu();
      lap(sums[4], sample);
      store(line, sample);
      fenceGpu();
      lap(sums[5], sample);
    }
    report.dramLoad = sums[0];
    report.l2Load = sums[1];
    report.acquireLoad = sums[2];
    report.atomic = sums[3];
    report.fence = sums[4];
    report.storeAndFence = sums[5];
  }

  /// Pairs of blocks take turns to write a word and release a counter, which the other polls.
  MPK_PROBE_INLINE void timeSignals() {
    U32 own = blockIndex();
    U32 partner = own ^ 1;
    if (partner >= blockCount())
      return;
    U64 word = params.coldLines + U64(own) * kSampleStride;
    U64 before = 0;
#pragma unroll 1
    for (U32 turn = 0; turn <= params.samples; ++turn) {
      if (turn == 1)
        before = cycles();
      isAlive = isAlive && awaitCounter(counterOf(own), turn + own % 2);
      store(word, turn);
      incrementReleaseGpu(counterOf(partner));
    }
    report.signalThereAndBack = cycles() - before;
  }

  const BesideParams &params;
  Report &report;
  U32 meetings = 0;
  bool isAlive = true;
};

/// Where a block streams from, and until when.
struct Source {
  U64 region;
  U32 offset;
  const volatile U32 &isOver;

  MPK_PROBE_INLINE U64 take(U32 bytes) {
    U64 address = region + offset % kRegionBytes;
    offset += bytes;
    return address;
  }
};

/// Returns the bytes that its warp read.
template <U32 Depth>
MPK_PROBE_INLINE U64 streamDirectly(Source source) {
  source.offset += 16 * threadIndex();
  Quad quads[Depth] = {};
  U32 loaded = 0;
  U32 rounds = 0;
#pragma unroll 1
  for (; rounds < kMostPolls && !source.isOver; ++rounds) {
    U64 address = source.take(Depth * kWaveBytes);
#pragma unroll
    for (U32 load = 0; load < Depth; ++load) {
      loaded ^= quads[load].folded();
      quads[load] = loadStreaming(address + U64(load) * kWaveBytes);
    }
  }
#pragma unroll
  for (const Quad &quad : quads)
    loaded ^= quad.folded();
  cyclesAfter(loaded);
  return U64(rounds) * Depth * 512;
}

/// `stream` is called by the first sixteen warps.
template <typename Stream>
MPK_PROBE_INLINE void sampleBeside(const BesideParams &params, Stream stream) {
  static __attribute__((shared)) volatile U32 isOver;
  static __attribute__((shared)) U64 bytesByWarp[kStreamWarps];
  U32 thread = threadIndex();
  if (thread == 0)
    isOver = 0;
  syncBlock();
  if (thread < 32 * kStreamWarps) {
    U64 bytes = 0;
    if (blockIndex() >= params.idleBlocks)
      bytes = stream({params.regions + U64(blockIndex()) * kRegionBytes, 0, isOver});
    if (thread % 32 == 0)
      bytesByWarp[thread / 32] = bytes;
  } else if (thread % 32 == 0) {
    Sampler(params).run();
    isOver = 1;
  }
  asm volatile("barrier.sync 1;" ::: "memory");
  if (thread != 0)
    return;
  Report &report = params.reports[blockIndex()];
  report.endNanoseconds = nanoseconds();
  for (U64 bytes : bytesByWarp)
    report.bytes += bytes;
}

MPK_PROBE_KERNEL(kBesideThreads, 1) besideLoads(BesideParams params) {
  sampleBeside(params, [&](Source source) -> U64 {
    switch (params.bytesInFlight / kWaveBytes) {
    case 1:
      return streamDirectly<1>(source);
    case 2:
      return streamDirectly<2>(source);
    case 4:
      return streamDirectly<4>(source);
    case 8:
      return streamDirectly<8>(source);
    case 16:
      return streamDirectly<16>(source);
    default:
      return 0;
    }
  });
}

#if __CUDA_ARCH__ >= 900
/// One thread refills each slot of a ring as soon as it is full. Returns the bytes that it read.
MPK_PROBE_INLINE U64 streamInBulk(Source source, U32 slots, Report &report) {
  extern __attribute__((shared, aligned(128))) char ring[];
  static __attribute__((shared)) U64 mbarriers[kMostBulkCopies];
  auto refill = [&](U32 slot) {
    copyBulk(sharedAddress(ring) + slot * kBulkBytes, source.take(kBulkBytes), kBulkBytes,
             sharedAddress(&mbarriers[slot]));
  };
  for (U32 slot = 0; slot < slots; ++slot) {
    initMbarrier(sharedAddress(&mbarriers[slot]));
    refill(slot);
  }
  for (U32 round = 0;; ++round) {
    bool isLast = round == kMostPolls || source.isOver;
#pragma unroll 1
    for (U32 slot = 0; slot < slots; ++slot) {
      if (!awaitMbarrier(sharedAddress(&mbarriers[slot]), round % 2)) {
        report.gaveUp = 1;
        return 0;
      }
      if (!isLast)
        refill(slot);
    }
    if (isLast)
      return U64(round + 1) * slots * kBulkBytes;
  }
}

MPK_PROBE_KERNEL(kBesideThreads, 1) besideBulkCopies(BesideParams params) {
  sampleBeside(params, [&](Source source) -> U64 {
    if (threadIndex() != 0)
      return 0;
    return streamInBulk(source, params.bytesInFlight / kBulkBytes, params.reports[blockIndex()]);
  });
}
#endif

} // namespace mpk::probe

#endif
