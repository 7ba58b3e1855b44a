#include "runtime/vgpu/machine/BulkCopy.h"

#include "runtime/vgpu/check/Checker.h"

#include <cstring>

namespace mpk::vgpu {

BulkCopy::BulkCopy(const Issuer &issuer, const Storage &to, const Storage &from)
    : issuer(issuer), bytes(to.size), to(to), from(from) {
  std::memset(to.data, U8(kPoison ^ to.flip), bytes);
}

void BulkCopy::readSource() {
  if (!contents)
    contents.emplace(from.data, from.data + bytes);
}

void BulkCopy::land() {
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
