#ifndef MPK_RUNTIME_DEVICE_TASKS_PAGEDCACHE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_PAGEDCACHE_CUH

#include "runtime/device/TaskContext.cuh"

namespace mpk::device {

/// Where one head of one sequence lies in a task's caches.
template <typename Config>
struct PagedCache {
  const TaskContext &context;
  const Segment &segment;
  U32 kvHead;

  MPK_DEVICE U32 pageOf(U32 position) const {
    return ptx::loadWord(context.launch.cacheGroups[Config::kCacheGroup].blockTable +
                         U64(segment.pages + position / Config::kPageSize) * sizeof(U32));
  }

  MPK_DEVICE U64 slotOf(U32 operand, U32 page, U32 position) const {
    return context.row(operand, page) +
           U64(position % Config::kPageSize) * context.task.innerStride[0] +
           U64(kvHead) * context.task.innerStride[1];
  }

  /// Its row of the rotary table, which may start with rows for the sequences that stay short.
  MPK_DEVICE U64 anglesOf(U32 position) const {
    const Step &step = context.step();
    bool isLong = Config::kShortPositions != 0 &&
                  step.reach[&segment - step.segment] > Config::kShortPositions;
    return context.row(Config::kRotary, position + (isLong ? Config::kShortPositions : 0));
  }
};

} // namespace mpk::device

#endif
