#include "runtime/vgpu/machine/PendingCopy.h"

#include "runtime/vgpu/check/Checker.h"

#include <cstring>

namespace mpk::vgpu {

void PendingCopy::land(Checker *checker) const {
  if (std::array<U32, 4> words; sourceBytes == sizeof words) {
    std::memcpy(words.data(), from, sizeof words);
    for (U32 &word : words)
      word ^= flip;
    std::memcpy(to, words.data(), sizeof words);
  } else {
    std::memset(to, 0, bytes);
    copyFlipped(to, from, sourceBytes, flip);
  }
  if (checker)
    arrival != 0 ? checker->endCopyOnMbarrier(ticket, mbarrier) : checker->endCopy(ticket);
}

} // namespace mpk::vgpu
