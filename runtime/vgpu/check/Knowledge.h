#ifndef MPK_RUNTIME_VGPU_CHECK_KNOWLEDGE_H
#define MPK_RUNTIME_VGPU_CHECK_KNOWLEDGE_H

#include "runtime/vgpu/machine/Kernel.h"

#include <memory>
#include <span>

namespace mpk::vgpu {

/// Some threads of one block at one time of that block's. As knowledge it stands for all that they
/// did until then.
struct Moment {
  /// The group of whole warps, whose `lanes` have a bit for each warp.
  static constexpr U32 kWarps = 0;

  U32 block;
  /// One more than a warp's index, or kWarps.
  U32 group;
  Mask lanes;
  U32 time;

  /// For a moment of whole warps, and another of the same block.
  bool covers(const Moment &other) const {
    return time >= other.time && (other.group == kWarps ? (other.lanes & ~lanes) == 0
                                                        : (lanes >> (other.group - 1) & 1) != 0);
  }
  bool operator==(const Moment &) const = default;
};

/// A set of accesses that happen before some point: a vector clock with an entry for each block,
/// and finer entries only for what threads have done since their block's last barrier. A value
/// shares its contents, and is cheap to copy.
class Knowledge {
public:
  Knowledge() = default;
  /// At least one, and all of one block.
  explicit Knowledge(std::vector<Moment> moments);

  explicit operator bool() const { return contents != nullptr; }
  bool isSameAs(const Knowledge &other) const { return contents == other.contents; }

  /// The lanes of `access` that are not known to have made it.
  Mask unknownLanes(const Moment &access) const;
  void add(const Knowledge &other);
  /// For each block that has any, the latest known moment of whole warps.
  void copyLatest(std::span<Moment> byBlock) const;

  /// The part that a proxy fence for `space` has also made known to bulk copies.
  Knowledge fenced(Space space) const;
  /// Knowledge that all of this has passed such a fence.
  Knowledge afterProxyFence(Space space) const;

private:
  struct Contents;

  void join(const Knowledge &other);

  std::shared_ptr<const Contents> contents;
};

} // namespace mpk::vgpu

#endif
