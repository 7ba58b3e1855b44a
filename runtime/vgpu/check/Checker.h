#ifndef MPK_RUNTIME_VGPU_CHECK_CHECKER_H
#define MPK_RUNTIME_VGPU_CHECK_CHECKER_H

#include "runtime/vgpu/check/History.h"
#include "runtime/vgpu/check/Interleaving.h"
#include "runtime/vgpu/machine/Warp.h"

#include <set>
#include <unordered_map>

namespace mpk::vgpu {

struct Access;

/// Checked mode, for one launch on each of some GPUs, on one host thread: happens-before under the
/// PTX memory model, for global and shared memory. Handlers tell it what they do, through
/// `warp.checker` if that is not null, and it throws Fault at the first thing that is wrong.
class Checker {
public:
  /// Bytes that are known to be in bounds: a global address, or an offset in shared memory.
  struct Extent {
    Space space;
    U64 address;
    U32 bytes;
  };

  explicit Checker(std::span<const Launch> launches);

  void startBlock(const Block &block, size_t warpCount);

  /// A load or a store, with the meaning of the op's opcode.
  void access(Warp &warp, const Op *op, Mask lanes, const Access &access);
  /// One lane's `atom` or `red`. A `cas` writes only if its comparison `matched`.
  void modify(Warp &warp, const Op *op, int lane, const Access &access, bool matched);

  /// `members` has each lane's mask.
  void syncWarp(Warp &warp, Mask lanes, const Row &members);
  void arriveWithoutWaiting(Warp &warp, U32 barrier);
  /// `waiting` has, for each warp, the lanes that go on from the barrier.
  void completeBarrier(const Block &block, U32 barrier, std::span<const Mask> waiting);
  /// `fence` or `membar`, but no proxy fence.
  void fence(Warp &warp, const Op *op, Mask lanes);
  /// `fence.proxy.async`, once for each of global and shared memory that it covers.
  void proxyFence(Warp &warp, Mask lanes, Space space);

  /// When a copy is issued; a bulk copy works through the async proxy. Until its ticket is given
  /// back, any other access to its destination, and any write to its source, is a race.
  U32 beginCopy(Warp &warp, const Op *op, int lane, std::span<const Extent> from, Extent to,
                bool isBulk);
  /// The copy has landed because its own thread waited for it.
  void endCopy(U32 ticket);
  /// Its own thread has waited only for it to read its source. The ticket stays out.
  void endCopyRead(U32 ticket);
  /// It has landed and will be seen through this mbarrier. Call it before the phase completes.
  void endCopyOnMbarrier(U32 ticket, U32 mbarrier);

  /// A `wgmma` reads shared memory through the async proxy, until its group has been waited for.
  void readForProduct(Warp &warp, const Op *op, Extent extent);
  /// The warp has waited for the groups up to Products::awaited.
  void awaitProducts(Warp &warp);

  // An mbarrier is named by its offset in shared memory.

  /// `init` or `inval`.
  void resetMbarrier(Warp &warp, const Op *op, int lane, U32 mbarrier);
  /// An arrival, `expect_tx` or `complete_tx`. Call it before the phase completes.
  void updateMbarrier(Warp &warp, const Op *op, int lane, U32 mbarrier, bool releases);
  void completePhase(const Block &block, U32 mbarrier);
  /// Any `test_wait` or `try_wait`. It acquires if it succeeded and is not relaxed.
  void testMbarrier(Warp &warp, const Op *op, int lane, U32 mbarrier, bool succeeded);

  /// After each sweep over all blocks. Throws Fault, with who waits for what, once they have only
  /// polled for long.
  void noteSweep(bool worked);

  Interleaving interleaving;

private:
  struct FailedTest {
    U32 mbarrier;
    U32 time;
    Mask lanes;
  };

  struct BlockState {
    BlockOrder order;
    Shadow shared;
    std::vector<ByteMask> written;
    std::array<FailedTest, 32> failedTests = {};
  };

  /// One lane's use of some bytes.
  struct Use {
    Warp &warp;
    const Op *op;
    int lane;
    Extent extent;
    Semantics semantics = {};
    bool reads = false;
    bool writes = false;
    bool isBulk = false;
    /// Lanes that do just the same, and know just the same.
    Mask twins = 0;
    std::optional<U32> ticket = {};
    /// When it ends, if that is not now.
    std::optional<Moment> ending = {};
  };

  struct Copy {
    const Block *block;
    U32 warp;
    int lane;
    std::vector<Extent> from;
    Extent to;
  };

  struct Poll {
    U64 block;
    U32 label;
    const Op *op;
    Space space;
    U64 address;

    auto operator<=>(const Poll &) const = default;
  };

  struct GpuState {
    std::vector<std::optional<Semantics>> semantics;
    std::vector<std::unique_ptr<BlockState>> blocksBySeat;
  };

  U32 gpuOf(const Launch &launch) const { return U32(&launch - launches.data()); }
  /// Blocks are numbered through all GPUs.
  U32 numberOf(const Block &block) const;
  BlockState &stateOf(const Block &block) const;
  const Semantics &semanticsOf(const Warp &warp, const Op *op);
  Shadow &shadowOf(BlockState &state, const Extent &extent);
  static bool isConstant(const Launch &launch, const Extent &extent);
  static Extent extentOf(const Warp &warp, const Op *op, int lane, const Access &access);

  void check(const Use &use);
  void checkGlobalRules(const Use &use, const AddressSpace::Allocation &allocation);
  void checkNonCoherent(const Use &use, Shadow::Page &page, U64 offset, const Record &record) const;
  void checkGranule(const Use &use, BlockOrder &order, const GranuleAccess &access);
  void useMbarrier(Warp &warp, const Op *op, int lane, U32 mbarrier);
  void stamp(U32 ticket, const Moment &moment, bool alsoWrites);
  void land(U32 ticket, const Moment &moment);

  // Reports.cpp
  static std::string describe(const Launch &launch, const Extent &extent, U32 label);
  std::string nameOfBlock(U64 number) const;
  std::string describe(const Record &record) const;
  [[noreturn]] static void report(const Use &use, const char *kind, const std::string &reason);
  [[noreturn]] void reportRace(const Use &use, const Conflict &conflict) const;
  [[noreturn]] void reportDeadlock() const;

  std::span<const Launch> launches;
  U64 blocksPerGpu = 0;
  std::vector<GpuState> gpus;
  std::unordered_map<U64, Shadow> shadowsByWindow;
  std::pair<U64, Shadow *> recentShadow = {0, nullptr};
  std::vector<Copy> copies;
  std::vector<U32> freeTickets;
  int idleSweeps = 0;
  bool pollsHost = false;
  std::set<Poll> polls;
};

} // namespace mpk::vgpu

#endif
