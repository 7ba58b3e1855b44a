#ifndef MPK_RUNTIME_HOST_MAILROOM_H
#define MPK_RUNTIME_HOST_MAILROOM_H

#include "runtime/device/steps/Requests.h"
#include "runtime/host/Request.h"
#include "runtime/serving/RequestScheduler.h"

namespace mpk {

/// What decides the size of an engine's memory.
struct EngineShape {
  int64_t slots;
  int64_t cacheGroups;
  /// Of one request in one group.
  int64_t tableEntries;
  int64_t pageSize;
  int64_t vocabulary;
  /// Of the prompt plan, or zero.
  int64_t promptRows;

  int64_t groupEntries() const { return slots * tableEntries; }
  int64_t allEntries() const { return cacheGroups * groupEntries(); }
  bool operator==(const EngineShape &) const = default;
};

/// The host's side of steps/Requests.h: mapped memory in which requests and pages go to a running
/// kernel and tokens come back. Once it is made, it calls no driver function.
class Mailroom {
public:
  /// What the kernel has done in a slot.
  struct Report {
    device::SlotStatus status;
    int64_t position;
  };

  Mailroom(const Device &device, const EngineShape &shape);

  uint64_t boardAddress() const { return words.deviceAddress(0); }
  uint64_t tablesAddress() const { return words.deviceAddress(firstEntry); }
  uint64_t stopBitsAddress() const { return words.deviceAddress(firstStopWord); }

  /// Appends the tokens that have come to `sequence`, the request's prompt and earlier tokens.
  /// Unless the status is Running, the slot is then free for another request.
  Report collect(size_t index, std::vector<int32_t> &sequence);
  /// Starts the request if the slot is free, and passes on its new pages and any recall.
  void post(size_t index, const RequestSlot &slot, const Request &request,
            std::span<const int32_t> sequence);
  /// Makes the kernel look at what has been posted, if any of that or `dueEndings` is new.
  void announce(int64_t dueEndings);
  /// Makes the kernel leave before its next step, in every launch until reset().
  void dismiss();

  bool isKernelRunning() const;
  void setKernelRunning(bool isRunning);
  /// Frees all slots. No kernel may be running.
  void reset();

private:
  /// What the kernel has been told about a slot.
  struct Posted {
    int64_t promptLength;
    /// The ring is ready for the positions below this.
    int64_t ringEnd;
    int64_t limit = 0;
    bool isRecalled = false;
  };

  device::Board &board() const;
  device::Mailbox &mailbox(size_t index) const;
  void writeRequest(size_t index, const RequestSlot &slot, const Request &request, int64_t length);
  void raiseLimit(size_t index, const RequestSlot &slot, std::span<const int32_t> sequence);

  EngineShape shape;
  size_t firstEntry;
  size_t firstStopWord;
  MappedWords words;
  std::vector<std::optional<Posted>> posted;
  bool hasChanges = false;
};

} // namespace mpk

#endif
