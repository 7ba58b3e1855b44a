#ifndef MPK_RUNTIME_HOST_REGIONMONITOR_H
#define MPK_RUNTIME_HOST_REGIONMONITOR_H

#include "runtime/host/Placement.h"
#include "runtime/host/Queues.h"
#include "runtime/host/Workspace.h"
#include "runtime/vgpu/VirtualDriver.h"

namespace mpk {

/// Where one launch finds a program.
struct Binding {
  /// One for each buffer.
  std::vector<Placement> placements;
  const Queues &queues;
  uint64_t counters;
  uint64_t control;
  /// Whether a step may have several sequences, so that attention steals work.
  bool maySteal;
  /// The pages of the launch's one sequence. Empty if only the kernel knows them.
  std::span<const uint32_t> pages;
  device::Peers peers = {};
  /// One for each cache group. Several may be the same.
  std::vector<Placement> blockTables = {};
};

/// Ties the proof to the code, in the virtual GPU's checked mode: a task may touch only the regions
/// that the verifier was told of, and before its wait only constants and its own part of a cache.
/// Of the runtime's own memory it may use its own counters, read the tables, and record a fault.
/// Of the block tables it may read only that of its own cache group.
/// It may write its own GPU's slot of an inbox on any GPU, and read only its own GPU's inboxes.
/// The checked program must outlive the launch.
class RegionMonitor : public vgpu::Monitor {
public:
  RegionMonitor(const CheckedProgram &checked, Binding binding);

  bool permits(uint32_t label, uint64_t address, uint32_t bytes, bool writes) const override;
  bool isConstant(uint64_t address) const override;
  std::string nameOfLabel(uint32_t label) const override;
  std::string nameOfAddress(uint64_t address, uint32_t label) const override;

private:
  /// A byte's place in the coordinates of an Access.
  struct Place {
    int64_t row;
    int64_t byteInRow;
    /// In a cache.
    int64_t page;
    int64_t slot;
  };

  /// A byte of some GPU's workspace.
  struct PeerPlace {
    uint32_t gpu;
    /// For a byte of an inbox, its offset in the program, which is what a placement has.
    int64_t offset;
    std::optional<uint32_t> slot = {};
    uint32_t plan = 0;
    std::optional<uint32_t> counter = {};
  };

  std::optional<PeerPlace> peerPlaceOf(uint64_t address) const;
  bool permitsInWorkspace(uint32_t label, const PeerPlace &place, uint32_t bytes,
                          bool writes) const;
  bool isDeclared(uint32_t label, uint64_t address, uint32_t bytes, bool writes) const;
  bool usesCounter(uint32_t task, uint32_t counter, bool signals) const;
  bool holds(uint32_t buffer, uint64_t address) const { return placements[buffer].holds(address); }
  Place placeOf(uint32_t buffer, uint64_t address) const;
  std::optional<int64_t> positionOf(const Place &place) const;
  bool covers(uint32_t task, const Access &access, uint64_t address, uint32_t bytes) const;
  bool isInSomeBuffer(uint64_t address) const;
  std::optional<uint32_t> counterAt(uint64_t address) const;
  bool permitsRuntimeAccess(uint32_t task, uint64_t address, bool writes) const;
  bool isOthersBlockTable(uint32_t task, uint64_t address) const;
  bool permitsBetweenSteps(uint64_t address, bool writes) const;

  const Program &program;
  const CheckedProgram &checked;
  Numbering numbering;
  std::vector<Placement> placements;
  std::vector<Placement> blockTables;
  device::Peers peers;
  WorkspaceLayout workspace;
  uint64_t counters;
  uint32_t counterCount;
  uint64_t faultRecord;
  /// From the start of each stretch that buffers cover to its end.
  std::map<uint64_t, uint64_t> stretches;
  /// The same for weights alone.
  std::map<uint64_t, uint64_t> weights;
  /// The inverse of the block table, if that is known.
  std::map<int64_t, int64_t> placeOfPage;
  std::vector<std::vector<Access>> accessesByTask;
  std::vector<uint32_t> stealCounters;
  /// What the sampler and the batcher read, and then what they may also write.
  std::vector<uint32_t> readBetweenSteps;
  std::optional<uint32_t> chosen;
};

} // namespace mpk

#endif
