#include "runtime/vgpu/instructions/Instructions.h"
#include "runtime/vgpu/instructions/Tiles.h"

namespace mpk::vgpu {
namespace {

/// The operands are D's 4 rows, A's 2 * Steps, B's Steps, and C's 4.
template <Type::Kind Kind, int Steps>
MPK_INLINE const Op *multiply(Warp &warp, const Op *op, Mask lanes) {
  if (!gatherWholeWarp(warp, op, lanes))
    return nullptr;
  auto sourcesFrom = [&](int slot) {
    return [&warp, op, slot](int index) -> const Row & {
      return warp.source(op->operands[slot + index]);
    };
  };
  multiplyTiles<Kind, Steps>([&](int index) -> Row & { return warp.result(op->operands[index]); },
                             sourcesFrom(4), sourcesFrom(4 + 2 * Steps),
                             sourcesFrom(4 + 3 * Steps));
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

/// `mode` is the number of matrices, whose registers follow the address.
template <bool Transposes>
const Op *storeMatrices(Warp &warp, const Op *op, Mask lanes) {
  if (!gatherWholeWarp(warp, op, lanes))
    return nullptr;
  Access access = Access::of(op, 0, sizeof(MatrixRow), true);
  announce(warp, op, kAllLanes >> (kWarpSize - 8 * op->mode), access);
  for (int matrix = 0; matrix < op->mode; ++matrix) {
    auto rows = loadAs<std::array<MatrixRow, 8>>(&warp.source(op->operands[2 + matrix]));
    if constexpr (Transposes)
      transposeInPlace(rows);
    for (int row = 0; row < 8; ++row)
      storeAs(locate(warp, op, 8 * matrix + row, access).pointer(), rows[row]);
  }
  return op + 1;
}

void decodeStoreMatrices(Emitter &emitter) {
  emitter.expectOperands(2);
  size_t count = 1 << emitter.which({"x1", "x2", "x4"});
  emitAccess(emitter, emitter.has("trans") ? storeMatrices<true> : storeMatrices<false>, {}, 0,
             emitter.sources(1, count, kB32))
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
  forms.add("stmatrix.sync.aligned.m8n8.x1|x2|x4.trans?.shared|shared::cta.b16",
            decodeStoreMatrices, 90);
}

} // namespace mpk::vgpu
