#include "runtime/vgpu/instructions/Access.h"
#include "runtime/vgpu/instructions/Lanewise.h"
#include "runtime/vgpu/instructions/Rounding.h"

#include <cmath>

namespace mpk::vgpu {
namespace {

/// The new contents of memory, from the old and the operands. Only the type's bits count.
using Update = U64 (*)(U64 old, U64 b, U64 c, Space space);

/// `mode` says that the old value is wanted, as by a thread that polls.
template <typename Bits, Update Compute>
const Op *runAtomic(Warp &warp, const Op *op, Mask lanes) {
  for (int lane : SetBits(lanes)) {
    Access access = Access::of(op, 2, sizeof(Bits), true);
    Place place = locate(warp, op, lane, access);
    if (place.space == Space::Local)
      warp.fault(op, kLaneBit[lane], CUDA_ERROR_INVALID_ADDRESS_SPACE,
                 "atomic access to local memory");
    auto b = Bits(wideSource(warp, op, 4, lane));
    auto c = Bits(wideSource(warp, op, 6, lane));
    auto flip = Bits(S32(place.storage.flip));
    std::atomic_ref<Bits> word(*reinterpret_cast<Bits *>(place.pointer()));
    Bits old = word.load();
    Bits updated = 0;
    do
      updated = Bits(Compute(Bits(old ^ flip), b, c, place.space)) ^ flip;
    while (!word.compare_exchange_weak(old, updated));
    if (warp.checker)
      warp.checker->modify(warp, op, lane, access, Bits(old ^ flip) == b);
    setWideResult(warp, op, lane, Bits(old ^ flip));
    warp.hasPublished |= updated != old;
  }
  if (op->mode)
    warp.notePoll(op);
  return op + 1;
}

Decode atomicDecoder(Handler handler) {
  return [=](Emitter &emitter) {
    size_t returns = emitter.has("atom");
    bool compares = emitter.has("cas");
    emitter.expectOperands(returns + 2 + compares + emitter.has("L2::cache_hint"));
    auto source = [&](size_t index) {
      Value value = emitter.source(index, emitter.type());
      return value.high ? value : Value::join(value, value);
    };
    Value result = returns ? emitter.result(0, emitter.type()) : emitter.temporary(kB64);
    if (!result.high)
      result = Value::join(result, emitter.temporary(kB32));
    Op &op = emitAccess(emitter, handler, {result}, returns,
                        {source(returns + 1), source(returns + 1 + compares)});
    op.mode = returns;
    op.bytes = emitter.type().bits / 8;
  };
}

U64 sum(U64 old, U64 b, U64, Space) { return old + b; }
U64 conjunction(U64 old, U64 b, U64, Space) { return old & b; }
U64 disjunction(U64 old, U64 b, U64, Space) { return old | b; }
U64 exclusiveOr(U64 old, U64 b, U64, Space) { return old ^ b; }
U64 exchange(U64, U64 b, U64, Space) { return b; }
U64 compareAndSwap(U64 old, U64 b, U64 c, Space) { return old == b ? c : old; }
U64 increment(U64 old, U64 b, U64, Space) { return old >= b ? 0 : old + 1; }
U64 decrement(U64 old, U64 b, U64, Space) { return old == 0 || old > b ? b : old - 1; }

template <typename T>
U64 minimum(U64 old, U64 b, U64, Space) {
  return T(b) < T(old) ? b : old;
}

template <typename T>
U64 maximum(U64 old, U64 b, U64, Space) {
  return T(b) > T(old) ? b : old;
}

/// In global memory, subnormals are flushed.
U64 sumOfF32(U64 old, U64 b, U64, Space space) {
  auto flush = [&](float x) {
    return space == Space::Global && std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0f, x)
                                                                        : x;
  };
  return laneBits(
             flush(flush(std::bit_cast<float>(U32(old))) + flush(std::bit_cast<float>(U32(b)))))
      .low;
}

U64 sumOfF64(U64 old, U64 b, U64, Space) {
  return std::bit_cast<U64>(laneBits(std::bit_cast<double>(old) + std::bit_cast<double>(b)));
}

/// The sum is rounded twice, first to so many bits that it does no harm.
template <Type::Kind Kind>
U64 sumOfHalves(U64 old, U64 b, U64, Space) {
  Type type{Kind, 16};
  U64 packed = 0;
  for (int shift : {0, 16})
    packed |= encodeFloat(decodeNumber(old >> shift, type) + decodeNumber(b >> shift, type), type,
                          Rounding::NearestEven)
              << shift;
  return packed;
}

void addAtomic(Forms &forms, const std::string &operation, const std::string &types,
               Handler handler, int since = 0) {
  bool onlyReturning = operation == "exch" || operation == "cas";
  forms.add(
      fmt::format("{}.relaxed|acquire|release|acq_rel?.cta|gpu|sys?.global|shared|shared::cta?"
                  ".{}.L2::cache_hint?.{}",
                  onlyReturning ? "atom" : "atom|red", operation, types),
      atomicDecoder(handler), since);
}

template <typename T>
void addIntegerAtomics(Forms &forms) {
  using Signed = std::make_signed_t<T>;
  std::string bits = fmt::format("b{}", 8 * sizeof(T));
  addAtomic(forms, "add", typeName<T>() + "|" + typeName<Signed>(), runAtomic<T, sum>);
  addAtomic(forms, "min", typeName<T>(), runAtomic<T, minimum<T>>);
  addAtomic(forms, "max", typeName<T>(), runAtomic<T, maximum<T>>);
  addAtomic(forms, "min", typeName<Signed>(), runAtomic<T, minimum<Signed>>);
  addAtomic(forms, "max", typeName<Signed>(), runAtomic<T, maximum<Signed>>);
  addAtomic(forms, "and", bits, runAtomic<T, conjunction>);
  addAtomic(forms, "or", bits, runAtomic<T, disjunction>);
  addAtomic(forms, "xor", bits, runAtomic<T, exclusiveOr>);
  addAtomic(forms, "exch", bits, runAtomic<T, exchange>);
  addAtomic(forms, "cas", bits, runAtomic<T, compareAndSwap>);
}

} // namespace

void addAtomicForms(Forms &forms) {
  addIntegerAtomics<U32>(forms);
  addIntegerAtomics<U64>(forms);
  addAtomic(forms, "cas", "b16", runAtomic<U16, compareAndSwap>);
  addAtomic(forms, "inc", "u32", runAtomic<U32, increment>);
  addAtomic(forms, "dec", "u32", runAtomic<U32, decrement>);
  addAtomic(forms, "add", "f32", runAtomic<U32, sumOfF32>);
  addAtomic(forms, "add", "f64", runAtomic<U64, sumOfF64>);
  addAtomic(forms, "add.noftz", "f16", runAtomic<U16, sumOfHalves<Type::Float>>);
  addAtomic(forms, "add.noftz", "f16x2", runAtomic<U32, sumOfHalves<Type::Float>>);
  addAtomic(forms, "add.noftz", "bf16", runAtomic<U16, sumOfHalves<Type::BrainFloat>>, 90);
  addAtomic(forms, "add.noftz", "bf16x2", runAtomic<U32, sumOfHalves<Type::BrainFloat>>, 90);
}

} // namespace mpk::vgpu
