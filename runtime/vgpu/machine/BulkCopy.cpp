#include "runtime/vgpu/machine/BulkCopy.h"

#include "runtime/vgpu/check/Checker.h"

#include <cstring>

namespace mpk::vgpu {

BulkCopy::BulkCopy(const Issuer &issuer, const Storage &to, const Storage &from)
    : issuer(issuer), bytes(to.size), to(to), from(from) {
  std::memset(to.data, U8(kPoison ^ to.flip), bytes);
}

BulkCopy::BulkCopy(const Issuer &issuer, const Storage &to, const Storage &allocation,
                   const TensorBox &box)
    : BulkCopy(issuer, to, allocation) {
  this->box = std::make_unique<TensorBox>(box);
}

void BulkCopy::readSource() {
  if (!contents)
    contents.emplace(from.data, from.data + bytes);
}

/// The swizzle depends on the shared address, and keeps each chunk within its row.
void BulkCopy::landBox() {
  using Chunk __attribute__((ext_vector_type(kChunkBytes / sizeof(U32)))) = U32;
  U32 start = U32(to.data - issuer.warp->shared.data) + kSharedBase;
  U32 landed = 0;
  auto placeOf = [&, span = box->map.swizzleSpan, data = to.data](U32 offset) {
    return data + (swizzled(start + offset, span) - start);
  };
  auto zeroUntil = [&](U32 end) {
    for (; landed < end; landed += kChunkBytes)
      std::memset(placeOf(landed), 0, kChunkBytes);
  };
  box->forEachPiece([&, flip = from.flip](TensorBox::Piece piece) {
    zeroUntil(piece.offset);
    const std::byte *source = from.data + windowOffset(piece.address);
    U32 whole = piece.bytes / kChunkBytes * kChunkBytes;
    for (U32 done = 0; done < whole; done += kChunkBytes) {
      Chunk chunk;
      std::memcpy(&chunk, source + done, kChunkBytes);
      chunk ^= flip;
      std::memcpy(placeOf(piece.offset + done), &chunk, kChunkBytes);
    }
    landed = piece.offset + whole;
    if (whole != piece.bytes) {
      zeroUntil(landed + kChunkBytes);
      copyFlipped(placeOf(piece.offset + whole), source + whole, piece.bytes - whole, flip);
    }
  });
  zeroUntil(bytes);
}

void BulkCopy::land() {
  if (box)
    return landBox();
  copyFlipped(to.data, contents ? contents->data() : from.data, bytes, to.flip ^ from.flip);
}

void BulkGroups::add(BulkCopy copy) { members.push_back({std::move(copy)}); }

void BulkGroups::commit(const Issuer &by) {
  for (Member &member : members)
    member.laterCommits += member.isOf(by);
}

void BulkGroups::await(const Issuer &by, U32 spared, bool onlyForReads) {
  auto isDue = [&](const Member &member) {
    return member.isOf(by) && member.laterCommits > spared;
  };
  for (Member &member : members) {
    if (!isDue(member))
      continue;
    onlyForReads ? member.copy.readSource() : member.copy.land();
    if (Checker *checker = by.warp->checker)
      onlyForReads ? checker->endCopyRead(member.copy.ticket)
                   : checker->endCopy(member.copy.ticket);
  }
  if (!onlyForReads)
    std::erase_if(members, isDue);
}

void BulkGroups::finish() {
  for (Member &member : members) {
    if (!member.copy.hasReadSource())
      member.copy.issuer.refuse(
          "the block ended without waiting for a bulk copy to read its shared memory");
    // For the checker it stays in flight, since nothing in this launch can wait for it now.
    member.copy.land();
  }
  members.clear();
}

} // namespace mpk::vgpu
