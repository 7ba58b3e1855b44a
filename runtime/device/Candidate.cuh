#ifndef MPK_RUNTIME_DEVICE_CANDIDATE_CUH
#define MPK_RUNTIME_DEVICE_CANDIDATE_CUH

#include "runtime/device/Ptx.cuh"

namespace mpk::device {

/// A logit and its token in one integer, greater for a greater logit and then for a lower token.
/// Every real candidate beats the default one, so the winner is in range, and a NaN beats all.
struct Candidate {
  U64 key = 0;

  static MPK_DEVICE Candidate of(float logit, U32 token) {
    // Adding zero makes -0 equal to +0, and every NaN positive.
    U32 bits = ptx::asBits(logit + 0.0F);
    return fromWords(~token, bits >> 31 ? ~bits : bits | 1U << 31);
  }
  static MPK_DEVICE Candidate fromWords(U32 low, U32 high) { return {U64(high) << 32 | low}; }
  static MPK_DEVICE Candidate load(U64 address) {
    Words<2> words = ptx::loadPair(address);
    return fromWords(words.word[0], words.word[1]);
  }

  MPK_DEVICE U32 low() const { return U32(key); }
  MPK_DEVICE U32 high() const { return U32(key >> 32); }
  MPK_DEVICE U32 token() const { return ~low(); }
  MPK_DEVICE U32 logitBits() const { return high() >> 31 ? high() & ~(1U << 31) : ~high(); }

  MPK_DEVICE void consider(Candidate other) { key = other.key > key ? other.key : key; }

  MPK_DEVICE void considerWarp() {
    U32 greatest = ptx::greatestOfLanes(high());
    *this = fromWords(ptx::greatestOfLanes(high() == greatest ? low() : 0), greatest);
  }
};

} // namespace mpk::device

#endif
