// The instructions that four warps execute together. Each warp multiplies its own 16 rows of A, at
// once, and the four meet when they commit. So a group that one has waited for is done in all.

#include "runtime/vgpu/check/Checker.h"
#include "runtime/vgpu/instructions/Instructions.h"
#include "runtime/vgpu/instructions/Tiles.h"
#include "runtime/vgpu/instructions/WarpgroupOperands.h"
#include "runtime/vgpu/machine/Block.h"

namespace mpk::vgpu {
namespace {

constexpr U32 kMostColumns = 256;
constexpr U32 kSigns = 0x8000'8000;

/// A matrix in shared memory, in the canonical layouts of the PTX ISA. It is made of 8 x 8 *core
/// matrices*, each of which is eight chunks. The swizzle acts on the shared address, as a tensor
/// copy's does. CUTLASS relies on that, with tiles that start within the pattern and no base
/// offset.
class SharedMatrix {
public:
  MPK_INLINE SharedMatrix(const Issuer &by, int slot, bool isMnMajor)
      : by(by), isMnMajor(isMnMajor) {
    constexpr std::array<U32, 4> kSpans = {kChunkBytes, 128, 64, 32};
    constexpr U64 kField = 0x3fff;
    U64 bits = wideSource(*by.warp, by.op, slot, 0);
    auto half = [&](int index) { return loadAs<Lanes>(&by.warp->source(by.op->operands[index])); };
    if (__builtin_reduce_or((half(slot) ^ U32(bits)) | (half(slot + 1) ^ U32(bits >> 32))))
      by.refuse("the lanes of a wgmma give different matrix descriptors");
    U64 &digest = by.warp->products.digest;
    digest = std::rotl(digest, 7) * 3 + bits;

    start = U32(bits & kField) * kChunkBytes;
    leading = U32(bits >> 16 & kField) * kChunkBytes;
    stride = U32(bits >> 32 & kField) * kChunkBytes;
    span = kSpans[bits >> 62];
    if (bits >> 49 & 7)
      by.refuse("the virtual GPU lacks matrix descriptors with a base offset, as {:#x} has", bits);
  }

  /// As `ldmatrix` would load it. `block` counts eights of rows of A or of columns of B. Those of
  /// its chunks that have a bit in `shown` are shown to the checker.
  MPK_INLINE void load(U32 block, U32 step, U32 signs, U8 shown, Row &fragment) const {
    U32 across = span / kChunkBytes;
    U32 first = span == kChunkBytes ? block * stride + step * leading
                : isMnMajor
                    ? block % across * kChunkBytes + block / across * leading + step * stride
                    : block * stride + step * kChunkBytes;
    Warp &warp = *by.warp;
    std::array<MatrixRow, 8> rows;
#pragma unroll
    for (U32 row = 0; row < 8; ++row) {
      U32 address = swizzled(start + first + row * span, span);
      U64 offset = U32(address - kSharedBase);
      if (offset + kChunkBytes > warp.shared.size) [[unlikely]]
        refuseAccess(warp, by.op, 0, {Space::Shared, 0, 0, kChunkBytes, 1, false}, address,
                     Space::Shared, warp.shared.size);
      if (warp.checker && (shown >> row & 1)) [[unlikely]]
        warp.checker->readForProduct(warp, by.op, {Space::Shared, offset, kChunkBytes});
      rows[row] = loadAs<MatrixRow>(warp.shared.data + offset);
    }
    if (isMnMajor)
      transposeInPlace(rows);
    storeAs(&fragment, loadAs<Lanes>(&rows) ^ signs);
  }

private:
  Issuer by;
  bool isMnMajor;
  U32 start;
  U32 leading;
  U32 stride;
  U32 span;
};

MPK_INLINE bool gatherInWarpgroup(Warp &warp, const Op *op, Mask lanes) {
  if (roundUp(warp.index + 1, kWarpgroupWarps) * kWarpSize > volume(warp.launch.blockSize))
    Issuer{&warp, op, 0}.refuse("the block has fewer than 128 threads for warpgroup {}",
                                warp.index / kWarpgroupWarps);
  return gatherWholeWarp(warp, op, lanes);
}

MPK_INLINE Row &sumAt(const Warp &warp, const Op *product, int index) {
  return warp.result(product[1 + index / kSumsPerAppendix].operands[index % kSumsPerAppendix]);
}

/// Clears the accumulators unless scale-d says to add to them.
MPK_INLINE void startSums(Warp &warp, const Op *op) {
  Mask adding = warp.predicate(op->operands[kProductAdds]);
  if (adding == kAllLanes)
    return;
  if (adding != 0)
    Issuer{&warp, op, 0}.refuse("the lanes of a wgmma disagree about scale-d");
  for (int index = 0; index < sumCountOf(op); ++index)
    sumAt(warp, op, index).fill(0);
}

template <Type::Kind Kind>
MPK_INLINE const Op *multiply(Warp &warp, const Op *op, Mask lanes) {
  if (!gatherInWarpgroup(warp, op, lanes))
    return nullptr;
  Issuer by{&warp, op, 0};
  U32 quarter = warp.index % kWarpgroupWarps;
  warp.products.digest += op->rank;

  std::array<Row, kFragmentRegisters> a;
  U32 signsOfA = op->mode & kProductNegatesA ? kSigns : 0;
  if (op->mode & kProductHasFragment) {
    for (int index = 0; index < kFragmentRegisters; ++index)
      storeAs(&a[index], loadAs<Lanes>(&warp.source(op->operands[kProductA + index])) ^ signsOfA);
  } else {
    SharedMatrix matrix(by, kProductA, op->mode & kProductTransposesA);
#pragma nounroll
    for (U32 index = 0; index < kFragmentRegisters; ++index)
      matrix.load(2 * quarter + index % 2, index / 2, signsOfA, 0xff, a[index]);
  }

  SharedMatrix matrix(by, kProductB, op->mode & kProductTransposesB);
  startSums(warp, op);
  for (int block = 0; block < sumCountOf(op) / kTensorSums; ++block) {
    std::array<Row, 2> b;
    // All four warps read all of B. The checker sees each read a scattered quarter, which is enough
    // to show a warp that comes too early, and takes a quarter of the time.
#pragma nounroll
    for (U32 step = 0; step < 2; ++step)
      matrix.load(block, step, op->mode & kProductNegatesB ? kSigns : 0,
                  0x11 << (quarter + block + step) % kWarpgroupWarps, b[step]);
    auto sum = [&](int index) -> Row & { return sumAt(warp, op, kTensorSums * block + index); };
    multiplyTiles<Kind, 2>(
        sum, [&](int index) -> Row & { return a[index]; },
        [&](int index) -> Row & { return b[index]; }, sum);
  }
  return op + 1 + appendixCountOf(op);
}

const Op *runNothing(Warp &warp, const Op *op, Mask lanes) {
  return gatherInWarpgroup(warp, op, lanes) ? op + 1 : nullptr;
}

const Op *runFence(Warp &warp, const Op *op, Mask lanes) {
  if (!gatherInWarpgroup(warp, op, lanes))
    return nullptr;
  ++warp.products.fences;
  return op + 1;
}

const Op *runCommit(Warp &warp, const Op *op, Mask lanes) {
  if (!gatherInWarpgroup(warp, op, lanes))
    return nullptr;
  ++warp.products.committed;
  warp.block.meetWarpgroup(warp, op, std::exchange(warp.products.digest, 0));
  return op + 1;
}

const Op *runWait(Warp &warp, const Op *op, Mask lanes) {
  if (!gatherInWarpgroup(warp, op, lanes))
    return nullptr;
  Products &products = warp.products;
  if (S64 due = products.committed - op->immediate; due > products.awaited) {
    products.awaited = U32(due);
    if (warp.checker)
      warp.checker->awaitProducts(warp);
  }
  return op + 1;
}

std::string shapeOf(U32 columns) { return fmt::format("m64n{}k16", columns); }

/// The bit `flag` if the operand is `set`, and none if it is `clear`.
U8 flagOf(const Emitter &emitter, size_t index, S32 clear, S32 set, U8 flag) {
  S64 value = S64(emitter.integer(index));
  if (value != clear && value != set)
    emitter.refuse("operand {} must be {} or {}", index + 1, clear, set);
  return value == set ? flag : 0;
}

template <Type::Kind Kind>
void decodeProduct(Emitter &emitter) {
  U32 columns = 8;
  while (!emitter.has(shapeOf(columns)))
    columns += 8;
  bool hasFragment = emitter.operand(1).kind == ptx::Operand::Vector;
  emitter.expectOperands(hasFragment ? 7 : 8);
  U8 mode = flagOf(emitter, 4, 1, -1, kProductNegatesA) |
            flagOf(emitter, 5, 1, -1, kProductNegatesB) |
            (hasFragment ? kProductHasFragment : flagOf(emitter, 6, 0, 1, kProductTransposesA)) |
            flagOf(emitter, hasFragment ? 6 : 7, 0, 1, kProductTransposesB);
  Values sources = {emitter.operand(3).kind == ptx::Operand::Name
                        ? emitter.source(3, kPredicate)
                        : Value::constant(flagOf(emitter, 3, 0, 1, 1), kPredicate),
                    emitter.source(2, kB64)};
  for (const Value &part :
       hasFragment ? emitter.sources(1, kFragmentRegisters, kB32) : Values{emitter.source(1, kB64)})
    sources.push_back(part);
  Values sums = emitter.results(0, columns / 2, kF32);
  if (std::ranges::any_of(sums, [](const Value &sum) { return sum.low.isTemporary; }))
    emitter.refuse("every accumulator must be a register");

  Op &op = emitter.emit(kVectorised<multiply<Kind>>, {}, sources).op;
  op.immediate = columns;
  op.mode = mode;
  for (size_t first = 0; first < sums.size(); first += kSumsPerAppendix) {
    Values some(sums.begin() + first,
                sums.begin() + std::min(first + kSumsPerAppendix, sums.size()));
    emitter.emit(runNothing, some, some).isAppendix = true;
  }
}

Decode withoutOperands(Handler handler) {
  return [=](Emitter &emitter) {
    emitter.expectOperands(0);
    emitter.emit(handler, {}, {});
  };
}

void decodeWait(Emitter &emitter) {
  emitter.expectOperands(1);
  S64 spared = U32(emitter.integer(0));
  emitter.emit(runWait, {}, {}).op.immediate = spared;
}

/// Registers are not scarce here, so only the count is checked.
void decodeRegisterLimit(Emitter &emitter) {
  emitter.expectOperands(1);
  if (U64 count = emitter.integer(0); count < 24 || count > 256 || count % 8 != 0)
    emitter.refuse("{} is not a multiple of 8 from 24 to 256", count);
  emitter.emit(runNothing, {}, {});
}

} // namespace

const Op *omitWarpgroupProduct(Warp &warp, const Op *op, Mask lanes) {
  if (!gatherInWarpgroup(warp, op, lanes))
    return nullptr;
  startSums(warp, op);
  return op + 1 + appendixCountOf(op);
}

void addWarpgroupForms(Forms &forms) {
  std::string shapes = shapeOf(8);
  for (U32 columns = 16; columns <= kMostColumns; columns += 8)
    shapes += "|" + shapeOf(columns);
  auto add = [&](const std::string &pattern, Decode decode) {
    forms.add("wgmma." + pattern, std::move(decode), 90, Form::ThatTargetAlone);
  };
  add("mma_async.sync.aligned." + shapes + ".f32.bf16.bf16", decodeProduct<Type::BrainFloat>);
  add("mma_async.sync.aligned." + shapes + ".f32.f16.f16", decodeProduct<Type::Float>);
  add("fence.sync.aligned", withoutOperands(runFence));
  add("commit_group.sync.aligned", withoutOperands(runCommit));
  add("wait_group.sync.aligned", decodeWait);
  forms.add("setmaxnreg.inc|dec.sync.aligned.u32", decodeRegisterLimit, 90, Form::SpecificTargets);
}

} // namespace mpk::vgpu
