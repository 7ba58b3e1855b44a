#ifndef MPK_RUNTIME_DEVICE_TASKS_TILEDSTAGES_CUH
#define MPK_RUNTIME_DEVICE_TASKS_TILEDSTAGES_CUH

#include "runtime/device/tasks/TiledCopies.cuh"

namespace mpk::device {

/// The tiled product's pipeline. Stages go round the slots of shared memory, all but one of which
/// are being filled, and the filling runs on from one listed tile into the next.
template <typename Work>
class TiledStages {
  using Config = typename Work::Config;
  using Stage = typename Work::Stage;
  using Boxes = BoxCopies<Work>;
  static constexpr bool kCopiesBoxes = Config::kUsesWarpgroups;

public:
  /// For one warp. A barrier must follow, and come before the constructor.
  static MPK_DEVICE void initialise(const TaskContext &context) {
    if (kCopiesBoxes && context.lane() < TiledControl::kMostSlots)
      ptx::initialiseBarrier(&Work::control(context).filled[context.lane()],
                             Boxes::fillers(Work::control(context).shape));
    ptx::syncWarp();
  }

  explicit MPK_DEVICE TiledStages(const TaskContext &context)
      : context(context), slots(Work::layout().slotsFor(Work::control(context).shape)),
        stageBytes(Work::control(context).shape.stageBytes()),
        stepCount(Work::linesOf(context) * Work::kTermPairs) {}

  MPK_DEVICE U32 steps() const {
    // A way around the loop would make ptxas copy the sums, and so wait for each `wgmma`.
    __builtin_assume(stepCount != 0);
    return stepCount;
  }

  /// Starts on the tiles that have been listed. With `mustWait` it waits for the task's inputs, and
  /// returns false if that fails.
  MPK_DEVICE bool start(U32 tiles, bool mustWait) {
    nextTile = 0;
    endTile = tiles;
    nextStep = 0;
    if constexpr (kCopiesBoxes)
      endTile = boxes.prepare(context.afresh(), tiles) ? tiles : 0;
    // Weights are on their way during the wait.
    bool isEarly = kCopiesBoxes && !Boxes::bringsActivations(context);
    bool hasInputs = true;
#pragma unroll 1
    for (U32 round = kCopiesBoxes ? 0 : 1; round < 2; ++round) {
      if (round == 1 && mustWait)
        hasInputs = context.awaitInputs();
      if (isEarly != (round == 0))
        continue;
      if (kCopiesBoxes && round == 1)
        ptx::fenceGlobalForBulkCopies();
      ptx::syncWarp();
      loadWeights();
#pragma unroll 1
      for (U32 ahead = 0; ahead + 1 < slots; ++ahead)
        fill((slot + ahead) % slots, hasInputs);
    }
    // A block must not leave with copies in flight.
#pragma unroll 1
    for (; kCopiesBoxes && !hasInputs && slot < smaller(slots - 1, tiles * steps()); ++slot)
      await();
    return hasInputs;
  }

  /// Returns the next stage's offset. Without tensor copies, it is whole only after meet().
  MPK_DEVICE U32 await() const {
    if constexpr (kCopiesBoxes) {
      while (!ptx::hasPhaseEnded(&Work::control(context).filled[slot], parity)) {
      }
      ptx::syncWarp();
    } else if (slots == 2) {
      ptx::awaitAllButLastCopyGroups<0>();
    } else if (slots == 3) {
      ptx::awaitAllButLastCopyGroups<1>();
    } else if (slots == 4) {
      ptx::awaitAllButLastCopyGroups<2>();
    } else {
      ptx::awaitAllButLastCopyGroups<4>();
    }
    return slot * stageBytes;
  }

  /// For when this warp has done with the stage before the one that it last awaited.
  static MPK_DEVICE void meet() { ptx::syncBlockApart(); }

  /// Refills that stage's slot, at any time between meet() and the next await().
  MPK_DEVICE void advance() {
    fill((slot == 0 ? slots : slot) - 1, true);
    if (++slot == slots) {
      slot = 0;
      parity ^= 1;
    }
  }

  MPK_DEVICE void finish() const {
    if constexpr (kCopiesBoxes) {
      ptx::syncBlock();
      if (context.thread < TiledControl::kMostSlots)
        ptx::retireBarrier(&Work::control(context).filled[context.thread]);
      ptx::syncWarp();
    }
  }

private:
  MPK_DEVICE Stage stageAt(U32 index) const { return {Work::stages(context) + index * stageBytes}; }

  MPK_DEVICE StageOfTile<Work> next(U32 intoSlot) const {
    const TiledControl &control = Work::control(context);
    return {control.tiles[nextTile], control.shape, nextStep, stageAt(intoSlot)};
  }

  MPK_DEVICE void loadWeights() {
    if constexpr (Config::kIsConverted)
      if (nextTile < endTile)
        converted.load(context.afresh(), next(0));
  }

  MPK_DEVICE void fill(U32 intoSlot, bool hasInputs) {
    if (nextTile < endTile) {
      TaskContext now = context.afresh();
      if constexpr (Config::kIsConverted)
        converted.store(now, next(intoSlot));
      if constexpr (kCopiesBoxes)
        boxes.fill(now, nextTile, nextStep, stageAt(intoSlot).base,
                   &Work::control(context).filled[intoSlot], hasInputs);
      else if (hasInputs)
        PieceCopies<Work>::fill(now, next(intoSlot));
      if (++nextStep == steps()) {
        nextStep = 0;
        ++nextTile;
      }
      loadWeights();
    }
    if constexpr (!kCopiesBoxes)
      ptx::commitCopies();
  }

  const TaskContext &context;
  U32 slots;
  U32 stageBytes;
  U32 stepCount;
  /// Of the stage that is awaited next.
  U32 slot = 0;
  U32 parity = 0;
  // The stage that is filled next.
  U32 nextTile = 0;
  U32 nextStep = 0;
  U32 endTile = 0;
  typename Either<kCopiesBoxes, Boxes, Absent>::Type boxes;
  typename Either<Config::kIsConverted, ConvertedWeights<Work>, Absent>::Type converted;
};

} // namespace mpk::device

#endif
