#ifndef MPK_RUNTIME_HOST_INSTANCE_H
#define MPK_RUNTIME_HOST_INSTANCE_H

#include "runtime/formats/WeightStore.h"
#include "runtime/host/LoadedKernel.h"
#include "runtime/host/Memory.h"
#include "runtime/host/Queues.h"
#include "runtime/host/Trace.h"
#include "runtime/tasks/Operations.h"

#include <chrono>

namespace mpk {

struct InstanceOptions {
  /// How long a sequence may grow.
  int64_t positions = 0;
  int64_t sequences = 1;
  /// Which page holds each run of positions, one sequence after another: a permutation. Empty for
  /// ascending order.
  std::vector<uint32_t> pages = {};
  /// A task that waits longer ends the launch with an error.
  std::chrono::nanoseconds waitLimit = std::chrono::seconds(10);
  /// The pages of the cache, if it has more than the sequences need.
  int64_t cachePages = 0;
  /// Weights and caches that stay the caller's, by buffer. Their layouts have been checked.
  std::map<uint32_t, Placement> borrowed = {};
  /// Which of the program's GPUs this is.
  int64_t gpu = 0;
  /// Another instance has verified this very artifact.
  bool isProved = false;
};

/// An artifact bound to weights and to a KV cache, on one device. The device and the artifact must
/// outlive it; weights that are not borrowed are copied. What takes no sequence acts on the first.
class Instance {
public:
  /// Verifies the artifact's schedule again, and throws Failure if it is not safe.
  Instance(const Device &device, const Artifact &artifact, const WeightStore &weights,
           InstanceOptions options)
      : Instance(device, artifact, &weights, std::move(options)) {}
  /// Without `weights`, they are random.
  Instance(const Device &device, const Artifact &artifact, const WeightStore *weights,
           InstanceOptions options);

  const Device &device() const { return host; }
  const Program &program() const { return artifact.program; }
  int64_t gpu() const { return options.gpu; }
  int64_t launches() const { return launchCount; }
  /// How long a sequence may grow.
  int64_t positions() const { return options.positions; }
  /// All pages of the cache, in the order of the instance's own block table.
  const std::vector<uint32_t> &pages() const { return options.pages; }

  /// As a Group of this one alone.
  std::vector<float> score(std::span<const int32_t> tokens, int64_t firstPosition, size_t chunk);

  /// Fills the start of a cache buffer from `values`: [position][head][dimension] of its own type.
  void fillCache(const std::string &bufferName, std::string_view values);
  void fillCachesAtRandom();

  /// The latest step of a kernel that traces, queue by queue.
  std::vector<TracedTask> readTrace() const;

  // Steps that the host describes.

  /// Says that the sequence of the steps to come will stay shorter than positions().
  void limitSequence(int64_t length) { reach = length; }
  /// The last `outputs` rows go through the output head.
  void writeStep(std::span<const int32_t> tokens, int64_t firstPosition, int64_t outputs);
  /// A row for each of the first sequences, all at one position and all with an output.
  void writeBatchStep(std::span<const int32_t> tokens, int64_t position);
  device::Step readStep() const;
  std::vector<float> readLogits(int64_t rows) const;
  /// Returns at once.
  void launch() { launch(launchParams(), host.stream()); }

  const std::vector<uint32_t> &ports() const { return portBuffers; }
  /// `addresses` has one for each port. Returns at once.
  void launchNetwork(std::span<const uint64_t> addresses, CUstream stream);

  // With several GPUs.

  /// Its address. It is allocated on first use.
  uint64_t ownWorkspace();
  /// Takes each GPU's workspace, and resets. No GPU may launch until all have done so.
  void connect(std::span<const uint64_t> workspaces);

  // Any launch.

  /// For the step that was last written. Other sources of steps change what they need.
  device::LaunchParams launchParams() const;
  void launch(const device::LaunchParams &parameters, CUstream stream);
  /// Waits for the device's stream. Throws Failure if the kernel recorded a fault, and so will
  /// every later launch until reset().
  void finish() const;
  /// The two checks of finish(), which do not wait.
  void checkOwnFault() const;
  void checkPeers() const;
  /// What was wrong with the first caller's step that was refused since the last call.
  device::Refusal takeRefusal() const;
  /// Counters are set as if `finishedSteps` had run.
  void reset(uint32_t finishedSteps = 0) const;
  /// Injects a fault: until the next reset, the event stays one signal short.
  void loseSignal(uint32_t event) const;

private:
  friend class Baseline;

  int64_t pagesPerSequence() const;
  /// Without addresses, except of what is borrowed.
  std::vector<Placement> layOut() const;
  void checkMemory() const;
  void allocateBuffers(const WeightStore *weights);
  void watch(const device::LaunchParams &parameters) const;
  /// With its tokens and outputs, and no segments yet.
  device::Step stepOf(std::span<const int32_t> tokens, Range positions, int64_t outputs) const;

  const Device &host;
  const Artifact &artifact;
  InstanceOptions options;
  Operations operations;
  LoadedKernel kernel;
  /// A port has its number for an address.
  std::vector<Placement> placements;
  std::vector<uint32_t> portBuffers = program().ports();
  /// One for each of the program's buffers; empty for those that are borrowed or in the arena.
  std::vector<DeviceMemory> buffers;
  DeviceMemory arena;
  DeviceMemory workspace;
  Queues queues;
  DeviceMemory descriptors;
  DeviceMemory queueStarts;
  DeviceMemory ranks;
  DeviceMemory blockTable;
  DeviceMemory counters;
  DeviceMemory control;
  DeviceMemory currentStep;
  DeviceMemory times;
  /// What `times` is about.
  std::vector<TracedTask> traced;
  /// What all launches share.
  device::LaunchParams common = {};
  int64_t reach = options.positions;
  bool wroteBatch = false;
  int64_t launchCount = 0;
};

} // namespace mpk

#endif
