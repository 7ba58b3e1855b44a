#include "runtime/vgpu/instructions/Instructions.h"
#include "runtime/vgpu/instructions/Rows.h"
#include "runtime/vgpu/machine/Block.h"

namespace mpk::vgpu {
namespace {

/// `mode` is the axis.
using PerLane = U32 (*)(const Warp &warp, int axis, int lane);

template <PerLane Read>
MPK_INLINE const Op *read(Warp &warp, const Op *op, Mask lanes) {
  Row values;
  for (int lane = 0; lane < kWarpSize; ++lane)
    values[lane] = Read(warp, op->mode, lane);
  writeLanes(warp.result(op->operands[0]), loadAs<Lanes>(&values), lanes);
  return op + 1;
}

const Op *readClock(Warp &warp, const Op *op, Mask lanes) {
  U64 time = warp.launch.isTimed ? warp.clockReading : warp.launch.clock.read();
  for (int lane : SetBits(lanes))
    setWideResult(warp, op, lane, time);
  warp.notePoll(op);
  return op + 1;
}

MPK_INLINE U32 linearThreadIndex(const Warp &warp, int, int lane) {
  return warp.index * kWarpSize + lane;
}

U32 threadIndex(const Warp &warp, int axis, int lane) {
  return coordinates(linearThreadIndex(warp, axis, lane), warp.launch.blockSize)[axis];
}

MPK_INLINE const Op *readThreadIndex(Warp &warp, const Op *op, Mask lanes) {
  const Dim3 &size = warp.launch.blockSize;
  if (op->mode == 0 && size[1] == 1 && size[2] == 1)
    return read<linearThreadIndex>(warp, op, lanes);
  return read<threadIndex>(warp, op, lanes);
}

U32 blockSize(const Warp &warp, int axis, int) { return warp.launch.blockSize[axis]; }
U32 blockIndex(const Warp &warp, int axis, int) { return warp.block.index[axis]; }
U32 gridSize(const Warp &warp, int axis, int) { return warp.launch.gridSize[axis]; }
/// Every block is a cluster of its own.
U32 placeInCluster(const Warp &, int, int) { return 0; }
U32 laneIndex(const Warp &, int, int lane) { return lane; }
U32 warpIndex(const Warp &warp, int, int) { return warp.index; }
U32 smIndex(const Warp &warp, int, int) { return warp.block.sm; }
U32 smCount(const Warp &warp, int, int) { return warp.launch.smCount; }
U32 dynamicSharedBytes(const Warp &warp, int, int) { return warp.launch.dynamicSharedBytes; }
U32 workspaceHigh(const Warp &warp, int, int) { return warp.launch.gridWorkspace >> 32; }
U32 workspaceLow(const Warp &warp, int, int) { return U32(warp.launch.gridWorkspace); }
U32 ownLane(const Warp &, int, int lane) { return kLaneBit[lane]; }
U32 lowerLanes(const Warp &, int, int lane) { return kLaneBit[lane] - 1; }
U32 ownAndLowerLanes(const Warp &, int, int lane) { return 2 * kLaneBit[lane] - 1; }
U32 ownAndHigherLanes(const Warp &, int, int lane) { return -kLaneBit[lane]; }
U32 higherLanes(const Warp &, int, int lane) { return -(2 * kLaneBit[lane]); }

} // namespace

std::optional<Value> readSpecialRegister(Emitter &emitter, std::string_view name) {
  if (name == "%globaltimer" || name == "%clock64" || name == "%clock") {
    Value time = emitter.temporary(kB64);
    emitter.emit(readClock, {time}, {});
    return time;
  }

  // A name that ends in a dot takes an axis.
  [[clang::no_destroy]] static const std::map<std::string_view, Handlers> readers = {
      {"%tid.", kVectorised<readThreadIndex>},
      {"%ntid.", read<blockSize>},
      {"%ctaid.", read<blockIndex>},
      {"%nctaid.", read<gridSize>},
      {"%cluster_ctaid.", read<placeInCluster>},
      {"%cluster_ctarank", read<placeInCluster>},
      {"%laneid", read<laneIndex>},
      {"%warpid", read<warpIndex>},
      {"%smid", read<smIndex>},
      {"%nsmid", read<smCount>},
      {"%dynamic_smem_size", read<dynamicSharedBytes>},
      {"%envreg1", read<workspaceHigh>},
      {"%envreg2", read<workspaceLow>},
      {"%lanemask_eq", read<ownLane>},
      {"%lanemask_lt", read<lowerLanes>},
      {"%lanemask_le", read<ownAndLowerLanes>},
      {"%lanemask_ge", read<ownAndHigherLanes>},
      {"%lanemask_gt", read<higherLanes>}};
  bool hasAxis = name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z");
  auto reader = readers.find(name.substr(0, name.size() - hasAxis));
  if (reader == readers.end() || name.ends_with('.'))
    return std::nullopt;
  Value value = emitter.temporary(kB32);
  emitter.emit(reader->second, {value}, {}).op.mode = hasAxis ? name.back() - 'x' : 0;
  return Value::join(value, Value::constant(0));
}

} // namespace mpk::vgpu
