#ifndef MPK_RUNTIME_DEVICE_STEPS_RANDOM_CUH
#define MPK_RUNTIME_DEVICE_STEPS_RANDOM_CUH

#include "runtime/device/Math.cuh"

namespace mpk::device {

/// Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): the first word for a counter and a key.
MPK_DEVICE U32 philox(Words<4> counter, U64 seed) {
  U32 key[2] = {U32(seed), U32(seed >> 32)};
#pragma unroll
  for (U32 round = 0; round < 10; ++round) {
    U64 first = U64(0xd2511f53) * counter.word[0];
    U64 second = U64(0xcd9e8d57) * counter.word[2];
    counter = {{U32(second >> 32) ^ counter.word[1] ^ key[0], U32(second),
                U32(first >> 32) ^ counter.word[3] ^ key[1], U32(first)}};
    key[0] += 0x9e3779b9;
    key[1] += 0xbb67ae85;
  }
  return counter.word[0];
}

/// A positive, exponentially distributed time. Of several masses, each divided by such a time, one
/// is greatest with a probability in proportion to its mass.
MPK_DEVICE float exponential(U32 bits) {
  float u = (float(bits) + 0.5F) * 0x1p-32F;
  // Short times decide the rare outcomes, and there the instruction is too coarse.
  float series = u * ptx::fma(u, ptx::fma(u, ptx::fma(u, 0.25F, 1.0F / 3), 0.5F), 1);
  return u < 0x1p-5F ? series : ptx::log2((float(~bits) + 0.5F) * 0x1p-32F) * (-1 / kLog2E);
}

} // namespace mpk::device

#endif
