#ifndef MPK_RUNTIME_HOST_INSTANCEOPTIONS_H
#define MPK_RUNTIME_HOST_INSTANCEOPTIONS_H

#include "runtime/host/Memory.h"
#include "runtime/host/Placement.h"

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
  /// The pages of the cache, or zero for what the sequences need. It may have fewer than that only
  /// if windows reuse their pages, and the host then cannot describe steps.
  int64_t cachePages = 0;
  /// For borrowed caches: the pages of each cache group, of which `cachePages` is the most.
  std::vector<int64_t> groupPages = {};
  /// Weights and caches that stay the caller's, by buffer. Their layouts have been checked.
  std::map<uint32_t, Placement> borrowed = {};
  /// Which of the program's GPUs this is.
  int64_t gpu = 0;
  /// Another instance has verified this very artifact.
  bool isProved = false;
  /// Gives each weight that is not borrowed, where there is no store of them.
  DeviceMemory (*makeWeight)(const Device &, const Buffer &) = nullptr;

  /// The same with its pages listed, and a wait limit that suits `card`. Throws BadInput if a value
  /// is out of range.
  InstanceOptions resolved(const CompileOptions &compiled, const Gpu &card) const;
};

} // namespace mpk

#endif
