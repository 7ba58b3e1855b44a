#ifndef MPK_TOOLS_PROBE_PROBES_H
#define MPK_TOOLS_PROBE_PROBES_H

#include "runtime/device/probes/ProbeAbi.h"
#include "runtime/host/Memory.h"
#include "tools/probe/ProbeKernels.h"

namespace mpk::probe {

/// What every SM keeps in flight while hand-overs are timed.
struct Stream {
  /// 0, or a power of two from 8 to 128.
  int64_t kibibytes = 0;
  bool isBulk = false;
  /// The samples come from two SMs that do not stream.
  bool isSeenFromIdleSms = false;
};

/// Times are means, in nanoseconds.
struct HandOvers {
  double streamGigabytesPerSecond;
  double dramLoad;
  double l2Load;
  double acquireLoad;
  double atomic;
  double fence;
  double storeAndFence;
  /// From before a store and a releasing signal to the end of another SM's acquiring poll.
  double signalToWake;
  double gridBarrier;
};

/// Small measurements of a card or a timed virtual GPU. The second is deterministic and slow, so
/// it takes fewer samples. Every function throws Failure if the device does.
class Probes {
public:
  enum class Level { L1, L2, Dram };

  /// Takes a little over 1 GiB of the device's memory.
  explicit Probes(const Device &device);

  double clockMegahertz() const { return megahertz; }
  /// From the start of one empty kernel to the start of the next.
  double launchGapNanoseconds(bool inGraph);
  /// One stage of a graph, on a matrix that is not in L2.
  double matrixVectorMicroseconds(int64_t mebibytes);
  /// One step of a pointer chase.
  double latencyCycles(Level level);
  double l2GigabytesPerSecond(int64_t sms);
  /// When every SM reads the same 16 KiB.
  double broadcastGigabytesPerSecond();
  /// The interval between atomics on one word, when every SM makes many.
  double contendedAtomicCycles();
  double gridBarrierNanoseconds();
  bool supports(const Stream &stream) const;
  HandOvers handOvers(const Stream &stream);

private:
  /// Clears the reports and the counters, launches, and gives each block's report.
  template <typename... Arguments>
  std::vector<Report> run(const ProbeKernels::Launch &shape, Arguments... arguments);
  void clear(const DeviceMemory &memory, int64_t bytes) const;
  void keepBusy() const;
  void launchMatrixVector(int64_t bytes);
  void evictL2();
  double readRate(int64_t sms, U32 span, U32 stagger);
  U32 repeats(U32 onCard, U32 modelled) const { return device.gpu().isTimed ? modelled : onCard; }

  const Device &device;
  const int64_t smCount;
  const int64_t bufferBytes;
  ProbeKernels kernels;
  DeviceMemory buffer;
  DeviceMemory scratch;
  DeviceMemory counters;
  DeviceMemory reports;
  /// Each matrix follows the last, so that none is found in L2.
  int64_t matrixOffset = 0;
  double megahertz = 0;
};

} // namespace mpk::probe

#endif
