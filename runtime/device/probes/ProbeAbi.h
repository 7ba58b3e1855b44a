// What the probes' kernels and their runner share.

#ifndef MPK_RUNTIME_DEVICE_PROBES_PROBEABI_H
#define MPK_RUNTIME_DEVICE_PROBES_PROBEABI_H

namespace mpk::probe {

using U32 = unsigned;
using U64 = unsigned long long;

constexpr U32 kLineBytes = 128;

constexpr U32 kRowBytes = 4096 * 2;
constexpr U32 kRowsPerBlock = 8;

constexpr U32 kStreamWarps = 16;
/// The last warp takes the samples.
constexpr U32 kBesideThreads = 32 * (kStreamWarps + 1);
/// One 16-byte load by every lane that streams.
constexpr U32 kWaveBytes = 32 * kStreamWarps * 16;
constexpr U32 kBulkBytes = 4096;
constexpr U32 kMostBulkCopies = 32;
/// Each block streams its own region, round and round.
constexpr U32 kRegionBytes = 8 << 20;
/// Odd in lines, so that successive samples meet different slices of L2.
constexpr U32 kSampleStride = 33 * kLineBytes;

constexpr U32 kReadThreads = 1024;
constexpr U32 kReadRoundBytes = 4 * 16 * kReadThreads;

/// What a block reports. The hand-overs are sums of cycles over all samples.
struct Report {
  U64 startNanoseconds;
  U64 endNanoseconds;
  U64 cycles;
  U64 gaveUp;
  U64 bytes;
  U64 dramLoad;
  U64 l2Load;
  U64 acquireLoad;
  U64 atomic;
  U64 fence;
  U64 storeAndFence;
  U64 signalThereAndBack;
  U64 gridBarrier;
};

struct BesideParams {
  U64 regions;
  /// Lines that are in no cache.
  U64 coldLines;
  /// Zeroed: a line for the barrier, then one for each block.
  U64 counters;
  Report *reports;
  U32 bytesInFlight;
  U32 samples;
  /// The first blocks, which do not stream.
  U32 idleBlocks;
};

} // namespace mpk::probe

#endif
