#ifndef MPK_RUNTIME_HOST_GROUP_H
#define MPK_RUNTIME_HOST_GROUP_H

#include "runtime/host/Instance.h"

#include <deque>

namespace mpk {

/// A device for each rank. Copies share them.
class Devices {
public:
  /// It must outlive this.
  Devices(const Device &alone) : all{&alone} {} // NOLINT(*-explicit-*): one GPU is the usual case.
  explicit Devices(std::span<const Gpu> gpus);

  std::span<const Device *const> ranks() const { return all; }

private:
  std::shared_ptr<std::deque<Device>> opened;
  std::vector<const Device *> all;
};

/// The instances of one artifact on all its GPUs, which one process drives. Copies share them.
class Group {
public:
  /// It must outlive this.
  Group(Instance &alone); // NOLINT(*-explicit-*): one GPU is the usual case.
  /// They must outlive this. Throws BadInput unless they belong together.
  explicit Group(std::vector<Instance *> ranks);
  /// Without `weights`, `options` must make them. The instances are connected.
  Group(const Devices &devices, const Artifact &artifact, const WeightStore *weights,
        InstanceOptions options);

  /// Opens the instances' workspaces to each other, and resets them. It must come before their
  /// first launch, in this group or another. Throws Failure unless their GPUs can work together.
  void connect() const;

  /// It has the results.
  Instance &leader() const { return *all.front(); }
  /// How long a sequence may grow on every rank.
  int64_t positions() const;
  std::span<Instance *const> ranks() const { return all; }

  /// The logits of tokens that continue the sequence at `firstPosition`, from one launch of one
  /// step for each `chunk` of them.
  std::vector<float> score(std::span<const int32_t> tokens, int64_t firstPosition, size_t chunk,
                           StepKind kind = StepKind::Decode) const;

  /// The step that was last written to each. Returns at once.
  void launch() const;
  /// Waits for the devices' streams. After a fault it throws Failure, which names the GPU that
  /// failed first and not those that it told.
  void finish() const;
  /// Waits for them too, and clears any fault.
  void reset() const;
  std::vector<Trace> readTraces() const;

private:
  void checkRanks() const;
  void synchronise() const;

  struct Loaded {
    Devices devices;
    std::deque<Instance> instances;
  };

  std::shared_ptr<Loaded> loaded;
  std::vector<Instance *> all;
};

} // namespace mpk

#endif
