#ifndef MPK_RUNTIME_SERVING_REQUESTSCHEDULER_H
#define MPK_RUNTIME_SERVING_REQUESTSCHEDULER_H

#include "runtime/serving/PagePool.h"

#include <map>
#include <optional>
#include <set>

namespace mpk {

/// A request's pages in one cache group.
struct BlockTable {
  /// The entries before this lie before the window, and their pages are no longer the request's.
  int64_t firstHeld = 0;
  std::vector<uint32_t> pages;
};

/// A request that the kernel may run.
struct RequestSlot {
  int64_t request = 0;
  /// The positions that are known to be in the cache. The kernel may be further on.
  int64_t position = 0;
  /// The kernel may run the positions below this, which have pages in every group. It only grows.
  int64_t limit = 0;
  /// The most that the limit can be while the request has this slot.
  int64_t end = 0;
  /// The kernel is to give the slot up. Its pages stay the request's until it has done so.
  bool isRecalled = false;
  std::vector<BlockTable> tables = {};
};

/// Decides which requests run and which pages they have. It knows no device, thread or clock: its
/// owner tells it what the kernel has done, calls plan(), and passes slots() on to the kernel.
///
/// Older requests come first in everything. A request starts when there are pages for its prompt,
/// and gets more shortly before it needs them. If there are none, the youngest request is put
/// aside: it loses its pages, and later starts again with all its tokens as the prompt.
class RequestScheduler {
public:
  /// Pages are granted so many positions ahead, so that no token waits for a host that is late.
  static constexpr int64_t kLookahead = 32;
  /// A request that has only so many positions left takes pages from younger ones.
  static constexpr int64_t kLeastHeadroom = 8;

  struct CacheGroup {
    std::vector<uint32_t> pages;
    /// A position sees so many, itself included. Zero is all.
    int64_t window = 0;
  };

  struct Options {
    int64_t slots;
    int64_t pageSize;
    /// The rows that a prompt may take in a step.
    int64_t prefillChunk;
    /// A sequence that outgrows one of these starts again, because its cache is then stale.
    std::set<int64_t> restartLengths;
    std::vector<CacheGroup> groups;
  };

  explicit RequestScheduler(Options given);

  /// Ids must count up. The request has `length` tokens and may need `positions` positions, which
  /// must fit when it runs alone. The first `cached` are already in the pages that it will get.
  void add(int64_t id, int64_t length, int64_t positions, int64_t cached = 0);
  /// Returns true if the request was waiting, and is now gone. One that has a slot is recalled.
  bool cancel(int64_t id);

  // What the kernel has done.

  /// It has run the positions below `position`, and chosen a token if those were all there are.
  void advance(size_t slot, int64_t position);
  /// It has ended the request.
  void finish(size_t slot);
  /// It has obeyed a recall. Returns true if the request is gone, and false if it waits again.
  bool vacate(size_t slot);

  /// Grants pages, starts requests and recalls them.
  void plan();

  const std::vector<std::optional<RequestSlot>> &slots() const { return running; }
  const std::vector<PagePool> &pools() const { return groupPools; }
  /// How often a request has been recalled for the sake of its pages.
  int64_t timesPutAside() const { return putAside; }

private:
  struct Sequence {
    int64_t length;
    int64_t positions;
    int64_t cached;
    std::optional<size_t> slot = std::nullopt;
    bool isCancelled = false;
  };

  int64_t firstSeenPage(size_t group, int64_t position) const;
  int64_t wantedEntries(size_t group, const RequestSlot &slot, const Sequence &sequence) const;
  bool tryToStart(int64_t id, Sequence &sequence);
  /// Returns whether it got all that it wants.
  bool grant(RequestSlot &slot, const Sequence &sequence);
  void makeRoomFor(int64_t id);
  void giveBack(size_t group, BlockTable &table, int64_t end);
  void clear(size_t slot);

  Options options;
  std::vector<PagePool> groupPools;
  std::vector<std::optional<RequestSlot>> running;
  /// All open requests, oldest first.
  std::map<int64_t, Sequence> sequences;
  int64_t putAside = 0;
};

} // namespace mpk

#endif
