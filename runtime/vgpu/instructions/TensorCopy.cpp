// Bulk copies through tensor maps.

#include "runtime/vgpu/instructions/Access.h"
#include "runtime/vgpu/instructions/BulkOperands.h"
#include "runtime/vgpu/instructions/Instructions.h"
#include "runtime/vgpu/instructions/Mbarrier.h"

namespace mpk::vgpu {
namespace {

constexpr U32 kMapAlignment = 64;
constexpr U32 kBoxAlignment = 128;

S32 sourceAt(const Issuer &by, int slot) { return by.warp->source(by.op->operands[slot])[by.lane]; }

TensorMap readMap(const Issuer &by, int slot) {
  Place place = locate(
      *by.warp, by.op, by.lane,
      {Space::Generic, slot, sourceAt(by, slot + 2), sizeof(TensorMap), kMapAlignment, false});
  if (place.space != Space::Global && place.space != Space::Param)
    by.refuse("a tensor map must lie in global, constant or parameter memory");
  TensorMap map;
  copyFlipped(reinterpret_cast<std::byte *>(&map), place.pointer(), sizeof map, place.storage.flip);
  if (!map.isIntact())
    by.refuse("these 128 bytes are not a tensor map that cuTensorMapEncodeTiled made");
  return map;
}

/// The allocation that holds all of the box's pieces. It is empty if there are none.
Storage locateTensor(const Issuer &by, const TensorBox &box) {
  const AddressSpace::Allocation *allocation = by.warp->launch.memory.find(box.map.address);
  Storage storage = allocation ? Storage(*allocation) : Storage();
  U64 start = box.map.address - windowOffset(box.map.address);
  box.forEachPiece([&](const TensorBox::Piece &piece) {
    if (U64 offset = piece.address - start;
        offset > storage.size || piece.bytes > storage.size - offset)
      refuseAccess(*by.warp, by.op, by.lane, {Space::Global, 0, 0, piece.bytes, 1, false},
                   piece.address, Space::Global, storage.size);
  });
  return storage;
}

void load(const Issuer &by) {
  Warp &warp = *by.warp;
  Mbarrier &mbarrier = locateMbarrier(by, kBulkMbarrier);
  TensorBox box = tensorBoxOf(by);
  Place to =
      locate(warp, by.op, by.lane,
             {Space::Shared, kBulkTo, sourceAt(by, kBulkTo + 2), box.bytes(), kBoxAlignment, true});
  BulkCopy copy(by, {to.pointer(), box.bytes(), 0}, locateTensor(by, box), box);
  if (Checker *checker = warp.checker) {
    checker->testMbarrier(warp, by.op, by.lane, mbarrier.offset, /*succeeded=*/false);
    std::vector<Checker::Extent> pieces;
    box.forEachPiece([&](const TensorBox::Piece &piece) {
      pieces.push_back({Space::Global, piece.address, piece.bytes});
    });
    copy.ticket = checker->beginCopy(warp, by.op, by.lane, pieces,
                                     {Space::Shared, to.offset, box.bytes()}, /*isBulk=*/true);
  }
  mbarrier.inFlight.push_back(std::move(copy));
  warp.hasPublished = true;
}

void decodeLoad(Emitter &emitter) {
  emitter.expectOperands(3 + emitter.has("L2::cache_hint"));
  size_t rank = 1 + emitter.which({"1d", "2d", "3d", "4d", "5d"});
  Emitter::Address to = emitter.address(0, Space::Shared);
  Emitter::Address map = emitter.address(1, Space::Generic, rank);
  Emitter::Address mbarrier = emitter.address(2, Space::Shared);
  Values sources = {to.base,
                    Value::constant(to.displacement),
                    map.base,
                    Value::constant(map.displacement),
                    Value::constant(0),
                    mbarrier.base};
  for (const ptx::Operand &coordinate : emitter.operand(1).elements)
    sources.push_back(emitter.source(coordinate, kB32));
  Op &op = emitter.emit(forEachThread<load>, {}, sources).op;
  op.immediate = mbarrier.displacement;
  op.space = Space::Shared;
  op.mode = U8(rank);
}

/// Maps are never cached here, so there is only the operand to check.
void acquireMap(const Issuer &by) { readMap(by, 0); }

void decodeAcquire(Emitter &emitter) {
  emitter.expectOperands(2);
  if (emitter.integer(1) != sizeof(TensorMap))
    emitter.refuse("the size must be {}", sizeof(TensorMap));
  Emitter::Address map = emitter.address(0, Space::Generic);
  emitter.emit(forEachThread<acquireMap>, {}, {map.base, Value::constant(map.displacement)});
}

} // namespace

TensorBox tensorBoxOf(const Issuer &by) {
  TensorBox box{readMap(by, kBulkFrom)};
  const TensorMap &map = box.map;
  if (map.rank != by.op->mode)
    by.refuse("a copy with {} coordinates names a tensor map of rank {}", by.op->mode, map.rank);
  if (U64 bytes = map.rowBytes() * map.rowCount(); bytes > by.warp->shared.size)
    by.refuse("a tensor map's box of {} bytes is larger than the block's shared memory", bytes);
  for (int axis = 0; axis < map.rank; ++axis)
    box.corner[axis] = sourceAt(by, kBulkCorner + axis);
  if (box.corner[0] * map.strides[0] % kChunkBytes != 0)
    by.refuse("a tensor copy starts at element {} of a row, which is not at a multiple of {} bytes",
              box.corner[0], kChunkBytes);
  return box;
}

void addTensorCopyForms(Forms &forms) {
  forms.add("cp.async.bulk.tensor.1d|2d|3d|4d|5d.shared::cta|shared::cluster.global.tile?"
            ".mbarrier::complete_tx::bytes.L2::cache_hint?",
            decodeLoad, 90);
  forms.add("fence.proxy.tensormap::generic.acquire.cta|cluster|gpu|sys", decodeAcquire, 90);
}

} // namespace mpk::vgpu
