// What `mma` and `wgmma` share. Lane 4g + t holds a piece of row g of A and of the result, and of
// column g of B.

#ifndef MPK_RUNTIME_VGPU_INSTRUCTIONS_TILES_H
#define MPK_RUNTIME_VGPU_INSTRUCTIONS_TILES_H

#include "runtime/vgpu/instructions/Access.h"

namespace mpk::vgpu {

/// A quarter of a row at a time leaves enough vector registers for the sums.
constexpr int kChunk = 8;
using Floats = Vector<float, kChunk>;

MPK_INLINE bool gatherWholeWarp(Warp &warp, const Op *op, Mask lanes) {
  if (lanes == kAllLanes)
    return true;
  if (warp.liveLanes() != kAllLanes)
    warp.fault(
        op, lanes, CUDA_ERROR_ILLEGAL_INSTRUCTION,
        fmt::format("divergent .aligned instruction: only lanes {:#010x} exist", warp.liveLanes()));
  return warp.gather(op, lanes, kAllLanes, true);
}

/// Element `part` of each word.
template <Type::Kind Kind>
MPK_INLINE Floats unpack(Octet words, int part) {
  if constexpr (Kind == Type::TensorFloat)
    return Floats(words & 0xffffe000);
  else if constexpr (Kind == Type::BrainFloat)
    return Floats(part ? words & 0xffff0000 : words << 16);
  else
    return __builtin_convertvector(
        Vector<_Float16, kChunk>(__builtin_convertvector(words >> 16 * part, Vector<U16, kChunk>)),
        Floats);
}

/// Gives all four lanes of each group what its lane `T` has.
template <int T>
MPK_INLINE Floats spread(Floats a) {
  return __builtin_shufflevector(a, a, T, T, T, T, T + 4, T + 4, T + 4, T + 4);
}

using Four = Vector<float, 4>;

/// One row of B, as its even and its odd columns: those of a lane's first and second sum.
struct RowOfB {
  Four even;
  Four odd;
};

MPK_INLINE Floats repeat(Four b) { return __builtin_shufflevector(b, b, 0, 1, 2, 3, 0, 1, 2, 3); }

/// Products of these types are exact in f32, so nothing is lost by not fusing, which the baseline
/// instruction set could not do.
template <int T>
MPK_INLINE void accumulate(std::array<Floats, 4> &sums, Floats upper, Floats lower,
                           const RowOfB *b) {
  sums[0] += spread<T>(upper) * repeat(b[T].even);
  sums[1] += spread<T>(upper) * repeat(b[T].odd);
  sums[2] += spread<T>(lower) * repeat(b[T].even);
  sums[3] += spread<T>(lower) * repeat(b[T].odd);
}

/// D = A B + C for 16 x 8 sums. Each argument gives a row by its number: D and C have 4, A has
/// 2 * Steps, and B has Steps.
template <Type::Kind Kind, int Steps>
MPK_INLINE void multiplyTiles(auto d, auto a, auto b, auto c) {
  constexpr int kParts = Kind == Type::TensorFloat ? 1 : 2;
  RowOfB rowsOfB[Steps][kParts][4];
#pragma unroll
  for (int step = 0; step < Steps; ++step) {
    std::array<Octet, 4> words = transpose(loadAs<std::array<Octet, 4>>(&b(step)));
#pragma unroll
    for (int index = 0; index < 4 * kParts; ++index)
      storeAs(&rowsOfB[step][index / 4][index % 4], unpack<Kind>(words[index % 4], index / 4));
  }

#pragma nounroll
  for (int lane = 0; lane < kWarpSize; lane += kChunk) {
    std::array<Floats, 4> sums = {};
#pragma nounroll
    for (int step = 0; step < Steps; ++step) {
      auto upperWords = loadAs<Octet>(&a(2 * step)[lane]);
      auto lowerWords = loadAs<Octet>(&a(2 * step + 1)[lane]);
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        Floats upper = unpack<Kind>(upperWords, part);
        Floats lower = unpack<Kind>(lowerWords, part);
        accumulate<0>(sums, upper, lower, rowsOfB[step][part]);
        accumulate<1>(sums, upper, lower, rowsOfB[step][part]);
        accumulate<2>(sums, upper, lower, rowsOfB[step][part]);
        accumulate<3>(sums, upper, lower, rowsOfB[step][part]);
      }
    }
#pragma unroll
    for (int index = 0; index < 4; ++index)
      sums[index] += loadAs<Floats>(&c(index)[lane]);
#pragma unroll
    for (int index = 0; index < 4; ++index)
      storeAs(&d(index)[lane], isNaN(sums[index]) ? Octet(~U32(0) >> 1) : Octet(sums[index]));
  }
}

using MatrixRow = Vector<U16, 8>;

/// Three perfect shuffles transpose 8 x 8.
MPK_INLINE void transposeInPlace(std::array<MatrixRow, 8> &rows) {
#pragma unroll
  for (int round = 0; round < 3; ++round) {
    std::array<MatrixRow, 8> old = rows;
#pragma unroll
    for (int row = 0; row < 4; ++row) {
      rows[2 * row] = __builtin_shufflevector(old[row], old[row + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      rows[2 * row + 1] =
          __builtin_shufflevector(old[row], old[row + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
  }
}

} // namespace mpk::vgpu

#endif
