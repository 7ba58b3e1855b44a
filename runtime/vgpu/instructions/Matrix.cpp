// Lane 4g + t holds a piece of row g of A and of the result, and of column g of B.

#include "runtime/vgpu/instructions/Access.h"
#include "runtime/vgpu/instructions/Instructions.h"

namespace mpk::vgpu {
namespace {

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

/// The operands are D's 4 rows, A's 2 * Steps, B's Steps, and C's 4.
template <Type::Kind Kind, int Steps>
MPK_INLINE const Op *multiply(Warp &warp, const Op *op, Mask lanes) {
  if (!gatherWholeWarp(warp, op, lanes))
    return nullptr;
  constexpr int kParts = Kind == Type::TensorFloat ? 1 : 2;
  const Operand *a = &op->operands[4];
  const Operand *b = a + 2 * Steps;
  const Operand *c = b + Steps;

  RowOfB rowsOfB[Steps][kParts][4];
#pragma unroll
  for (int step = 0; step < Steps; ++step) {
    std::array<Octet, 4> words = transpose(loadAs<std::array<Octet, 4>>(&warp.source(b[step])));
#pragma unroll
    for (int index = 0; index < 4 * kParts; ++index)
      storeAs(&rowsOfB[step][index / 4][index % 4], unpack<Kind>(words[index % 4], index / 4));
  }

#pragma nounroll
  for (int lane = 0; lane < kWarpSize; lane += kChunk) {
    std::array<Floats, 4> sums = {};
#pragma nounroll
    for (int step = 0; step < Steps; ++step) {
      auto upperWords = loadAs<Octet>(&warp.source(a[2 * step])[lane]);
      auto lowerWords = loadAs<Octet>(&warp.source(a[2 * step + 1])[lane]);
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
      sums[index] += loadAs<Floats>(&warp.source(c[index])[lane]);
#pragma unroll
    for (int index = 0; index < 4; ++index)
      storeAs(&warp.result(op->operands[index])[lane],
              isNaN(sums[index]) ? Octet(~U32(0) >> 1) : Octet(sums[index]));
  }
  return op + 1;
}

template <Type::Kind Kind, int Steps>
void decodeMultiply(Emitter &emitter) {
  emitter.expectOperands(4);
  Values sources = emitter.sources(1, 2 * Steps, kB32);
  for (const Values &more : {emitter.sources(2, Steps, kB32), emitter.sources(3, 4, kF32)})
    sources.insert(sources.end(), more.begin(), more.end());
  emitter.emit(kVectorised<multiply<Kind, Steps>>, emitter.results(0, 4, kF32), sources);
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

/// `mode` is the number of matrices.
template <bool Transposes>
MPK_INLINE const Op *loadMatrices(Warp &warp, const Op *op, Mask lanes) {
  if (!gatherWholeWarp(warp, op, lanes))
    return nullptr;
  int count = op->mode;
  Mask providers = kAllLanes >> (kWarpSize - 8 * count);
  Access access = Access::of(op, count, sizeof(MatrixRow), false);
  announce(warp, op, providers, access);
  Row offsets;
  Span span = locateAll(warp, op, providers, access, offsets);
  if (span.shape == Span::Scattered) {
    span.base = U64(warp.shared.data);
    for (int lane : SetBits(providers))
      offsets[lane] = locate(warp, op, lane, access).offset;
  }
  for (int matrix = 0; matrix < count; ++matrix) {
    std::array<MatrixRow, 8> rows;
#pragma unroll
    for (int row = 0; row < 8; ++row)
      rows[row] = loadAs<MatrixRow>(span.pointer(8 * matrix + row));
    if constexpr (Transposes)
      transposeInPlace(rows);
    Row &result = warp.result(op->operands[matrix]);
#pragma unroll
    for (int row = 0; row < 8; row += 2)
      storeAs(&result[4 * row], __builtin_shufflevector(rows[row], rows[row + 1], 0, 1, 2, 3, 4, 5,
                                                        6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
  }
  return op + 1;
}

void decodeLoadMatrices(Emitter &emitter) {
  emitter.expectOperands(2);
  size_t count = 1 << emitter.which({"x1", "x2", "x4"});
  emitAccess(emitter,
             emitter.has("trans") ? kVectorised<loadMatrices<true>>
                                  : kVectorised<loadMatrices<false>>,
             emitter.results(0, count, kB32), 1, {})
      .mode = count;
}

} // namespace

void addMatrixForms(Forms &forms) {
  auto add = [&](const char *shape, const char *type, void (*decode)(Emitter &)) {
    forms.add(fmt::format("mma.sync.aligned.{0}.row.col.f32.{1}.{1}.f32", shape, type), decode, 80);
  };
  add("m16n8k16", "bf16", decodeMultiply<Type::BrainFloat, 2>);
  add("m16n8k8", "bf16", decodeMultiply<Type::BrainFloat, 1>);
  add("m16n8k16", "f16", decodeMultiply<Type::Float, 2>);
  add("m16n8k8", "f16", decodeMultiply<Type::Float, 1>);
  add("m16n8k8", "tf32", decodeMultiply<Type::TensorFloat, 2>);
  add("m16n8k4", "tf32", decodeMultiply<Type::TensorFloat, 1>);
  forms.add("ldmatrix.sync.aligned.m8n8.x1|x2|x4.trans?.shared|shared::cta.b16",
            decodeLoadMatrices);
}

} // namespace mpk::vgpu
