#ifndef MPK_RUNTIME_HOST_REGIONMONITOR_H
#define MPK_RUNTIME_HOST_REGIONMONITOR_H

#include "runtime/tasks/Operations.h"
#include "runtime/vgpu/VirtualDriver.h"

namespace mpk {

/// Where an instance has put a program.
struct Binding {
  /// One for each buffer.
  std::vector<uint64_t> addresses;
  uint64_t counters;
  uint64_t control;
  std::vector<uint32_t> pages;
  int64_t positions;
};

/// Ties the proof to the code, in the virtual GPU's checked mode: a task may touch only the regions
/// that the verifier was told of, and before its wait only constants and its own part of a cache.
/// Of the runtime's own memory it may use its own events, read the tables, and record a fault.
/// The program and its operations must outlive every launch.
class RegionMonitor : public vgpu::Monitor {
public:
  RegionMonitor(const Program &program, const Operations &operations, Binding binding);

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
    int64_t sequence;
    int64_t position;
  };

  struct Memory {
    Range addresses;
    int64_t pitch;
  };

  bool holds(uint32_t buffer, uint64_t address) const;
  Place placeOf(uint32_t buffer, uint64_t address) const;
  bool covers(uint32_t task, const Access &access, uint64_t address, uint32_t bytes) const;
  bool isInSomeBuffer(uint64_t address) const;
  std::optional<uint32_t> eventAt(uint64_t address) const;
  bool permitsRuntimeAccess(const Task &task, uint64_t address, bool writes) const;

  const Program &program;
  const Operations &operations;
  uint64_t counters;
  uint64_t faultRecord;
  std::vector<Memory> buffers;
  /// From the start of each stretch that buffers cover to its end.
  std::map<int64_t, int64_t> stretches;
  /// The same for weights alone.
  std::map<int64_t, int64_t> weights;
  /// The inverse of the block table: the place of each page in it.
  std::vector<int64_t> placeOfPage;
  int64_t pagesPerSequence;
  std::vector<std::vector<Access>> accessesByTask;
};

} // namespace mpk

#endif
