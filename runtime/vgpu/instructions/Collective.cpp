// What the lanes of a warp do together. The last source is the mask of each lane's members.

#include "runtime/vgpu/check/Checker.h"
#include "runtime/vgpu/instructions/Instructions.h"
#include "runtime/vgpu/instructions/Rows.h"

namespace mpk::vgpu {
namespace {

MPK_INLINE bool gatherMembers(Warp &warp, const Op *op, Mask lanes, int slot) {
  Lanes members = loadAs<Lanes>(&warp.source(op->operands[slot]));
  if (Mask outsiders = __builtin_reduce_or(loadAs<Lanes>(kLaneBit.data()) & ~members) & lanes)
    warp.fault(op, outsiders, CUDA_ERROR_ILLEGAL_INSTRUCTION,
               "the thread is not in its member mask");
  return lanes == kAllLanes ||
         warp.gather(op, lanes, __builtin_reduce_or(select(lanes, members, 0)), false);
}

MPK_INLINE const Op *runWarpBarrier(Warp &warp, const Op *op, Mask lanes) {
  if (!gatherMembers(warp, op, lanes, 0))
    return nullptr;
  if (warp.checker)
    warp.checker->syncWarp(warp, lanes, warp.source(op->operands[0]));
  return op + 1;
}

enum Shuffle : U8 { Up, Down, Butterfly, Index };

/// A lane that reads one which takes no part gets poison.
template <Shuffle Mode>
MPK_INLINE const Op *runShuffle(Warp &warp, const Op *op, Mask lanes) {
  if (!gatherMembers(warp, op, lanes, 5))
    return nullptr;
  const Row &values = warp.source(op->operands[2]);
  const Row &distances = warp.source(op->operands[3]);
  const Row &limits = warp.source(op->operands[4]);
  const Row &members = warp.source(op->operands[5]);
  Row origins;
  Row absent;
  Mask inRange = 0;
#pragma clang loop vectorize(enable) unroll(disable)
  for (int lane = 0; lane < kWarpSize; ++lane) {
    int distance = distances[lane] & 31;
    int segment = limits[lane] >> 8 & 31;
    int limit = (lane & segment) | (limits[lane] & 31 & ~segment);
    int origin = Mode == Up          ? lane - distance
                 : Mode == Down      ? lane + distance
                 : Mode == Butterfly ? lane ^ distance
                                     : (lane & segment) | (distance & ~segment);
    bool isInRange = Mode == Up ? origin >= limit : origin <= limit;
    inRange |= kLaneBit[lane] & -Mask(isInRange);
    origins[lane] = isInRange ? origin : lane;
    absent[lane] = (members[lane] & lanes) >> origins[lane] & 1 ? 0 : kPoison;
  }
  Row shuffled;
  for (int lane = 0; lane < kWarpSize; ++lane)
    shuffled[lane] = values[origins[lane]];
  writeLanes(warp.result(op->operands[0]), loadAs<Lanes>(&shuffled) | loadAs<Lanes>(&absent),
             lanes);
  warp.setPredicate(op->operands[1], inRange, lanes);
  return op + 1;
}

template <Shuffle Mode>
void decodeShuffle(Emitter &emitter) {
  emitter.expectOperands(5);
  emitter.emit(kVectorised<runShuffle<Mode>>, emitter.resultAndPredicate(0, kB32),
               {emitter.source(1, kB32), emitter.source(2, kB32), emitter.source(3, kB32),
                emitter.source(4, kB32)});
}

/// Sets a value and a predicate for each lane, from what `decide(lane, members)` returns.
template <typename Decide>
const Op *poll(Warp &warp, const Op *op, Mask lanes, int memberSlot, Decide decide) {
  if (!gatherMembers(warp, op, lanes, memberSlot))
    return nullptr;
  Row values = {};
  Mask verdicts = 0;
  for (int lane : SetBits(lanes)) {
    auto [value, verdict] = decide(lane, warp.source(op->operands[memberSlot])[lane] & lanes);
    values[lane] = value;
    verdicts |= Mask(verdict) << lane;
  }
  writeLanes(warp.result(op->operands[0]), loadAs<Lanes>(&values), lanes);
  warp.setPredicate(op->operands[1], verdicts, lanes);
  return op + 1;
}

/// `mode` is all, any, uni or ballot.
const Op *runVote(Warp &warp, const Op *op, Mask lanes) {
  return poll(warp, op, lanes, 3, [&](int, Mask members) {
    Mask ayes = warp.predicate(op->operands[2]) & members;
    std::array verdicts = {ayes == members, ayes != 0, ayes == members || ayes == 0, false};
    return std::pair(ayes, verdicts[op->mode]);
  });
}

void decodeVote(Emitter &emitter) {
  emitter.expectOperands(3);
  Values results = emitter.has("ballot")
                       ? Values{emitter.result(0, kB32), emitter.temporary(kPredicate)}
                       : Values{emitter.temporary(kB32), emitter.result(0, kPredicate)};
  emitter.emit(runVote, results, {emitter.source(1, kPredicate), emitter.source(2, kB32)}).op.mode =
      emitter.which({"all", "any", "uni"});
}

/// `mode` asks whether all match.
const Op *runMatch(Warp &warp, const Op *op, Mask lanes) {
  return poll(warp, op, lanes, 4, [&](int lane, Mask members) {
    Mask alike = 0;
    for (int other : SetBits(members))
      alike |= Mask(wideSource(warp, op, 2, other) == wideSource(warp, op, 2, lane)) << other;
    return std::pair(op->mode && alike != members ? 0 : alike, alike == members);
  });
}

void decodeMatch(Emitter &emitter) {
  emitter.expectOperands(3);
  Value value = emitter.source(1, emitter.type());
  emitter
      .emit(runMatch, emitter.resultAndPredicate(0, kB32),
            {value.high ? value : Value::join(value, value), emitter.source(2, kB32)})
      .op.mode = emitter.has("all");
}

/// `mode` is add, min, max, and, or or xor.
template <typename T>
const Op *runReduction(Warp &warp, const Op *op, Mask lanes) {
  const Row &values = warp.source(op->operands[2]);
  return poll(warp, op, lanes, 3, [&](int lane, Mask members) {
    U32 total = values[lane];
    for (int other : SetBits(members & ~kLaneBit[lane])) {
      U32 value = values[other];
      bool isLess = T(value) < T(total);
      total = std::array{total + value, isLess ? value : total, isLess ? total : value,
                         total & value, total | value,          total ^ value}[op->mode];
    }
    return std::pair(total, false);
  });
}

void decodeReduction(Emitter &emitter) {
  emitter.expectOperands(3);
  Handler handler = emitter.type().kind == Type::Signed ? runReduction<S32> : runReduction<U32>;
  emitter
      .emit(handler, {emitter.result(0, kB32), emitter.temporary(kPredicate)},
            {emitter.source(1, kB32), emitter.source(2, kB32)})
      .op.mode = emitter.which({"add", "min", "max", "and", "or", "xor"});
}

const Op *runElection(Warp &warp, const Op *op, Mask lanes) {
  return poll(warp, op, lanes, 2, [](int lane, Mask members) {
    int leader = std::countr_zero(members);
    return std::pair(leader, lane == leader);
  });
}

void decodeElection(Emitter &emitter) {
  emitter.expectOperands(2);
  emitter.emit(runElection, emitter.resultAndPredicate(0, kB32), {emitter.source(1, kB32)});
}

const Op *readActiveMask(Warp &warp, const Op *op, Mask lanes) {
  writeLanes(warp.result(op->operands[0]), lanes, lanes);
  return op + 1;
}

} // namespace

void addCollectiveForms(Forms &forms) {
  forms.add("bar.warp.sync", [](Emitter &emitter) {
    emitter.expectOperands(1);
    emitter.emit(kVectorised<runWarpBarrier>, {}, {emitter.source(0, kB32)});
  });
  forms.add("shfl.sync.up.b32", decodeShuffle<Up>);
  forms.add("shfl.sync.down.b32", decodeShuffle<Down>);
  forms.add("shfl.sync.bfly.b32", decodeShuffle<Butterfly>);
  forms.add("shfl.sync.idx.b32", decodeShuffle<Index>);
  forms.add("vote.sync.all|any|uni.pred", decodeVote);
  forms.add("vote.sync.ballot.b32", decodeVote);
  forms.add("match.any|all.sync.b32|b64", decodeMatch);
  forms.add("redux.sync.add|min|max.u32|s32", decodeReduction, 80);
  forms.add("redux.sync.and|or|xor.b32", decodeReduction, 80);
  forms.add("elect.sync", decodeElection, 90);
  forms.add("activemask.b32", [](Emitter &emitter) {
    emitter.expectOperands(1);
    emitter.emit(readActiveMask, {emitter.result(0, kB32)}, {});
  });
}

} // namespace mpk::vgpu
