#ifndef MPK_RUNTIME_VGPU_CHECK_HISTORY_H
#define MPK_RUNTIME_VGPU_CHECK_HISTORY_H

#include "runtime/vgpu/check/Shadow.h"

namespace mpk::vgpu {

/// An earlier access that is not ordered before the one being made.
struct Conflict {
  Record earlier;
  bool earlierWrites;
  /// It happens before, but no proxy fence says so to a bulk copy.
  bool lacksOnlyProxyFence;
};

/// One thread's access to one granule, judged against the granule's history and then added to it.
struct GranuleAccess {
  const BlockOrder &order;
  U32 warp;
  int lane;
  Space space;
  Granule &granule;
  const Record &record;

  std::optional<Conflict> findConflict(bool writes) const;
  /// The write whose value a strong read of these bytes returns, if it is strong too.
  WriteRecord *latestStrongWrite() const;

  void addRead() const;
  /// A read-modify-write has observed earlier strong writes, so it stands for them from now on.
  WriteRecord &addWrite(bool modifies) const;

private:
  Mask unordered(const Record &earlier) const;
  WriteRecord *latestWrite() const;
  bool wasObserved(const Record &write) const;
};

} // namespace mpk::vgpu

#endif
