#ifndef MPK_RUNTIME_DEVICE_TASKS_TILEDSTAGES_CUH
#define MPK_RUNTIME_DEVICE_TASKS_TILEDSTAGES_CUH

#include "runtime/device/tasks/TiledConversion.cuh"

namespace mpk::device {

/// The tiled product's pipeline. Stages go round the slots of shared memory, all but one of which
/// are being filled, and the filling runs on from one listed tile into the next.
///
/// With tensor copies, each slot has a barrier for its boxes, and the warps meet once for a stage.
/// `mma.sync` would be idle at such a meeting, so without them two barriers count the warps that
/// have *landed* their part of a stage and that have *released* one, and a warp may be ahead.
///
/// Where `wgmma` takes converted weights, the warps are *staggered*, so that some convert while the
/// others keep the tensor cores busy. The *late* ones do their part before each barrier and not
/// after it, and so are a stage behind.
template <typename Work>
class TiledStages {
  using Config = typename Work::Config;
  using Stage = typename Work::Stage;
  using Boxes = BoxCopies<Work>;
  static constexpr bool kCopiesBoxes = Config::kUsesWarpgroups;
  static constexpr bool kConverts = Config::kIsConverted;
  static constexpr bool kCopiesPieces = !kCopiesBoxes || kConverts;
  static constexpr bool kStaggers = Work::layout().staggers();

public:
  /// Whether start() waits for the task's inputs, so that weights are on their way meanwhile.
  static constexpr bool kWaits = kCopiesBoxes && !Config::kIsGrouped;

  /// For one warp. A barrier must follow, and come before the constructor.
  static MPK_DEVICE void initialise(const TaskContext &context) {
    if (context.lane() < TiledControl::kMostSlots)
      ptx::initialiseBarrier(barrier(context, context.lane()),
                             kCopiesBoxes ? Boxes::fillers(Work::control(context).shape) : kWarps);
    ptx::syncWarp();
  }

  explicit MPK_DEVICE TiledStages(const TaskContext &context)
      : context(context), slots(Work::layout().slotsFor(Work::control(context).shape)),
        stageBytes(Work::control(context).shape.stageBytes()),
        stepCount(Work::linesOf(context) * Work::kTermPairs),
        isLate(kStaggers && warpgroupOf(context) % 2 != 0) {}

  MPK_DEVICE U32 steps() const {
    // Beside `mma.sync`'s operands there is no register for it.
    U32 count = kCopiesBoxes ? stepCount : Work::linesOf(context) * Work::kTermPairs;
    // A way around the loop would make ptxas copy the sums, and so wait for each `wgmma`.
    __builtin_assume(count != 0);
    return count;
  }

  /// Starts on the tiles that have been listed. Returns false if its wait fails.
  MPK_DEVICE bool start() {
    U32 tiles = Work::control(context).count;
    auto isFirst = [&] { return Work::control(context).earlier == 0; };
    endTile = tiles;
    unconverted = tiles * steps();
    if constexpr (kCopiesBoxes)
      bringsBox = boxes.prepare(context.afresh(), tiles);
    if (!kCopiesPieces && !bringsBox)
      endTile = 0;
    if constexpr (kConverts)
      converted.start(context.afresh());

    bool hasInputs = true;
#pragma unroll 1
    for (U32 round = kCopiesBoxes ? 0 : 1; round < 2; ++round) {
      if (kWaits && round == 1 && isFirst())
        hasInputs = context.afresh().awaitInputs();
      if (kCopiesPieces && !hasInputs)
        return false;
      Parts parts{kCopiesBoxes && Boxes::bringsActivations(context) == (round == 1),
                  !kCopiesBoxes || (kConverts && round == 0)};
      if (!parts.boxes && !parts.pieces)
        continue;
      if (kCopiesBoxes && round == 1)
        ptx::fenceGlobalForBulkCopies();
      ptx::syncWarp();
      nextTile = 0;
      nextStep = 0;
#pragma unroll 1
      for (U32 ahead = 0; ahead + 1 + isLate < slots; ++ahead)
        fill(slotAfter(ahead), parts, hasInputs);
#pragma unroll 1
      for (U32 ahead = 0; kStaggers && round == 0 && ahead + isLate < 2; ++ahead)
        convert(slotAfter(ahead));
    }
    // A block must not leave with tensor copies in flight.
#pragma unroll 1
    for (; kCopiesBoxes && !hasInputs && slot < smaller(slots - 1, tiles * steps()); ++slot)
      await();

    if constexpr (!kCopiesBoxes) {
      convert(slot);
      // The last stage of an earlier list has ended a phase of both barriers already.
      if (isFirst()) {
        arrive(kLanded);
        arrive(kReleased);
      }
    }
    if constexpr (kCopiesPieces)
      ptx::syncBlock();
    return hasInputs;
  }

  /// Returns the next stage's offset.
  MPK_DEVICE U32 await() const {
    awaitPhase(kCopiesBoxes ? slot : kLanded);
    return slot * stageBytes;
  }

  /// All that follows await() for a warp without `mma.sync`s, once it has done with the stage
  /// before.
  MPK_DEVICE void pass() {
    if constexpr (kCopiesBoxes) {
      if (!isLate)
        ptx::syncBlockApart();
      refill();
      if constexpr (kStaggers)
        convert(slotAfter(!isLate));
      if (isLate)
        ptx::syncBlockApart();
    } else {
      refill();
      land();
      release();
    }
  }

  // A warp with `mma.sync`s calls these three in order, among its products.

  /// Then land() waits for the very copies that refill() starts.
  MPK_DEVICE bool hasTwoSlots() const { return kFewestSlots <= 2 && slots == 2; }

  /// The slot of the stage before the one that this warp last awaited.
  MPK_DEVICE void refill() {
    if constexpr (!kCopiesBoxes) {
      awaitPhase(kReleased);
      parity ^= 1;
    }
    fill(slotAfter(slots - 1 - isLate), {true, true}, true);
    if (++slot == slots) {
      slot = 0;
      parity ^= kCopiesBoxes;
    }
  }

  /// This warp's part of the next stage.
  MPK_DEVICE void land() {
    convert(slot);
    arrive(kLanded);
  }

  MPK_DEVICE void release() const { arrive(kReleased); }

  /// A barrier must come before.
  MPK_DEVICE void finish() const {
    if (U32 thread = context.afresh().thread; thread < TiledControl::kMostSlots)
      ptx::retireBarrier(barrier(context, thread));
    ptx::syncWarp();
  }

private:
  static constexpr U32 kLanded = 0;
  static constexpr U32 kReleased = 1;
  static constexpr U32 kFewestSlots =
      kStaggers ? TiledLayout::kStaggeredSlots : Config::kStageBytes / TiledLayout::kMostStageBytes;

  /// Of a stage: what tensor copies bring, and what `cp.async` does.
  struct Parts {
    bool boxes;
    bool pieces;
  };

  MPK_DEVICE Stage stageAt(U32 index) const { return {Work::stages(context) + index * stageBytes}; }

  /// `ahead` is less than a lap.
  MPK_DEVICE U32 slotAfter(U32 ahead) const {
    // The difference wraps around unless the lap is over.
    return smaller(slot + ahead, slot + ahead - slots);
  }

  static MPK_DEVICE U64 *barrier(const TaskContext &context, U32 index) {
    return &Work::control(context).barriers[index];
  }

  MPK_DEVICE void awaitPhase(U32 index) const {
    while (!ptx::hasPhaseEnded(barrier(context, index), parity)) {
    }
    ptx::syncWarp();
  }

  MPK_DEVICE void arrive(U32 index) const {
    ptx::syncWarp();
    ptx::arriveIf(context.afresh().lane() == 0, barrier(context, index));
  }

  /// This thread's, of the stage that it multiplies or converts next.
  MPK_DEVICE void awaitPieces() const {
    if (hasTwoSlots())
      ptx::awaitAllButLastCopyGroups<0>();
    else if (kFewestSlots <= 3 && slots == 3)
      ptx::awaitAllButLastCopyGroups<1>();
    else if (slots == 4)
      ptx::awaitAllButLastCopyGroups<2 - kStaggers>();
    else
      ptx::awaitAllButLastCopyGroups<4 - kStaggers>();
  }

  /// Waits for this thread's pieces of one stage, and converts those of weights that need it.
  MPK_DEVICE void convert(U32 inSlot) {
    awaitPieces();
    if constexpr (kConverts) {
      if (unconverted != 0 && converted.hasLine())
        converted.convert(context, inSlot * stageBytes,
                          Work::kTermPairs - 1 - (unconverted - 1) % Work::kTermPairs);
      unconverted -= unconverted != 0;
      if constexpr (kCopiesBoxes)
        ptx::fenceSharedForBulkCopies();
      ptx::syncWarp();
    }
  }

  /// Without `hasInputs`, a warp arrives for its box and copies nothing.
  MPK_DEVICE void fill(U32 intoSlot, Parts parts, bool hasInputs) {
    if (nextTile < endTile) {
      TaskContext now = context.afresh();
      const TiledControl &control = Work::control(context);
      if constexpr (kConverts) {
        if (parts.pieces && converted.hasLine()) {
          if (nextStep == 0)
            converted.seek(now, control.tiles[nextTile]);
          converted.request(now, intoSlot * stageBytes, nextStep);
        }
        ptx::syncWarp();
      }
      if constexpr (!kCopiesBoxes)
        PieceCopies<Work>::fill(
            now, {control.tiles[nextTile], control.shape, nextStep, stageAt(intoSlot)});
      else if (!kConverts || (parts.boxes && bringsBox))
        boxes.fill(now, nextTile, nextStep, stageAt(intoSlot).base, barrier(context, intoSlot),
                   hasInputs);
      if (++nextStep == steps()) {
        nextStep = 0;
        ++nextTile;
      }
    }
    if (kCopiesPieces && parts.pieces)
      ptx::commitCopies();
  }

  const TaskContext &context;
  U32 slots;
  U32 stageBytes;
  U32 stepCount;
  bool isLate;
  /// Of the stage that is awaited next.
  U32 slot = 0;
  U32 parity = 0;
  // The stage that is filled next.
  U32 nextTile = 0;
  U32 nextStep = 0;
  U32 endTile = 0;
  /// The stages of the listed tiles that this warp has yet to convert.
  U32 unconverted = 0;
  bool bringsBox = false;
  typename Either<kCopiesBoxes, Boxes, Absent>::Type boxes;
  typename Either<kConverts, ConvertedWeights<Work>, Absent>::Type converted;
};

} // namespace mpk::device

#endif
