#ifndef MPK_RUNTIME_HOST_INSTANCE_H
#define MPK_RUNTIME_HOST_INSTANCE_H

#include "runtime/host/BoundBuffers.h"
#include "runtime/host/EngineMemory.h"
#include "runtime/host/LoadedKernel.h"
#include "runtime/host/Queues.h"
#include "runtime/host/TensorMaps.h"
#include "runtime/host/Trace.h"
#include "runtime/tasks/CheckedProgram.h"

namespace mpk {

/// What a step's rows are, which decides its plan.
enum class StepKind { Decode, Prompt };

/// An artifact bound to weights and to a KV cache, on one device. The device and the artifact must
/// outlive it; weights that are not borrowed are copied. What takes no sequence acts on the first.
/// A Group runs steps on one or several, and waits for them.
class Instance {
public:
  /// Verifies the artifact's schedule again, and throws Failure if it is not safe.
  Instance(const Device &device, const Artifact &artifact, const WeightStore &weights,
           const InstanceOptions &given)
      : Instance(device, artifact, &weights, given) {}
  /// Without `weights`, `given` must borrow or make them.
  Instance(const Device &device, const Artifact &artifact, const WeightStore *weights,
           const InstanceOptions &given);

  const Device &device() const { return host; }
  const Program &program() const { return artifact.program; }
  const std::vector<Placement> &placements() const { return buffers.placements(); }
  const Queues &linkedQueues() const { return queues; }
  const LoadedKernel &loadedKernel() const { return kernel; }
  int64_t gpu() const { return options.gpu; }
  int64_t launches() const { return launchCount; }
  /// How long a sequence may grow.
  int64_t positions() const { return options.positions; }
  /// All pages of the cache, in the order of the instance's own block table.
  const std::vector<uint32_t> &pages() const { return options.pages; }
  /// A group with a window may have only the lowest of those pages.
  std::span<const device::CacheGroup> cacheGroups() const {
    return {common.cacheGroups, common.cacheGroupCount};
  }

  void fillCache(const std::string &bufferName, std::string_view values) {
    buffers.fillCache(bufferName, values);
  }

  /// For a kernel that traces.
  Trace readTrace() const;

  // Steps that the host describes.

  /// Says that the sequence of the steps to come will stay shorter than positions().
  void limitSequence(int64_t length) { reach = length; }
  /// The last `outputs` rows go through the output head.
  void writeStep(std::span<const int32_t> tokens, int64_t firstPosition, int64_t outputs,
                 StepKind kind = StepKind::Decode);
  /// So many rows for each of the first sequences, from one position on and all with an output.
  void writeBatchStep(std::span<const int32_t> tokens, int64_t position, int64_t sequenceRows = 1);
  device::Step readStep() const;
  std::vector<float> readLogits(int64_t rows) const { return buffers.readLogits(rows); }
  /// Returns at once.
  void launch() { launch(launchParams(), host.stream()); }

  const std::vector<uint32_t> &ports() const { return portBuffers; }
  /// `addresses` has one for each port. Returns at once.
  void launchNetwork(std::span<const uint64_t> addresses, CUstream stream);

  /// It is allocated on first use, and again for another shape.
  EngineMemory &engineMemory(const EngineShape &shape);

  // With several GPUs.

  /// Its address. It is allocated on first use.
  uint64_t ownWorkspace();
  /// Takes each GPU's workspace, and resets. No GPU may launch until all have done so.
  void connect(std::span<const uint64_t> workspaces);

  // Any launch.

  /// For the step that was last written. Other sources of steps change what they need.
  device::DecoderLaunchParams launchParams() const { return common; }
  void launch(const device::DecoderLaunchParams &parameters, CUstream stream);
  /// These do not wait. They throw Failure if a launch recorded a fault, here or on another GPU,
  /// and so they will after every later launch until reset().
  void checkOwnFault() const;
  void checkPeers() const;
  /// What was wrong with the first caller's step that was refused since the last call.
  device::Refusal takeRefusal() const;
  /// Counters are set as if each plan had run `finishedSteps`.
  void reset(uint32_t finishedSteps = 0) const;

private:
  void describeCacheGroups();
  int64_t pagesPerSequence() const;
  void write(const device::Step &step);
  void watch(const device::DecoderLaunchParams &parameters) const;
  /// With its outputs and a decode step's tokens, and no segments yet.
  device::Step stepOf(std::span<const int32_t> tokens, Range positions, int64_t outputs,
                      bool isPrompt) const;

  const Device &host;
  const Artifact &artifact;
  InstanceOptions options;
  CheckedProgram checked;
  LoadedKernel kernel;
  BoundBuffers buffers;
  TensorMaps tensorMaps;
  std::vector<uint32_t> portBuffers = program().ports();
  DeviceMemory workspace;
  Queues queues;
  DeviceMemory descriptors;
  DeviceMemory workers;
  DeviceMemory blockTable;
  DeviceMemory counters;
  DeviceMemory control;
  DeviceMemory currentStep;
  DeviceMemory promptTokens;
  std::optional<EngineMemory> forEngines;
  /// For each descriptor, if the kernel traces.
  DeviceMemory times;
  /// What all launches share.
  device::DecoderLaunchParams common = {};
  int64_t reach = options.positions;
  bool wroteBatch = false;
  int64_t launchCount = 0;
};

} // namespace mpk

#endif
