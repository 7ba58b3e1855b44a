#include "runtime/vgpu/instructions/Access.h"
#include "runtime/vgpu/instructions/Instructions.h"

namespace mpk::vgpu {
namespace {

/// The `mode` of an access that is volatile, relaxed, acquire or release.
constexpr U8 kStrong = 1;

/// Elements of up to 32 bits have a row each.
int rowCount(const Op *op) { return op->bytes / std::min<int>(op->elementBytes, 4); }

template <typename Visit>
void visitElementType(const Op *op, Visit visit) {
  switch (op->elementBytes) {
  case 1:
    return visit(U8(0));
  case 2:
    return visit(U16(0));
  case 4:
    return visit(U32(0));
  default:
    return visit(U64(0));
  }
}

/// Any load, one lane at a time. Each element is read atomically and acquires.
const Op *loadEach(Warp &warp, const Op *op, Mask lanes) {
  Access access = Access::of(op, rowCount(op), op->bytes, false);
  announce(warp, op, lanes, access);
  visitElementType(op, [&]<typename T>(T) {
    for (int lane : SetBits(lanes)) {
      Place place = locate(warp, op, lane, access);
      const Operand *row = op->operands.data();
      for (size_t offset = 0; offset < op->bytes; offset += sizeof(T)) {
        U64 value =
            T(__atomic_load_n(reinterpret_cast<T *>(place.pointer() + offset), __ATOMIC_ACQUIRE) ^
              S32(place.storage.flip));
        warp.result(*row++)[lane] = U32(value);
        if (sizeof(T) == 8)
          warp.result(*row++)[lane] = U32(value >> 32);
      }
    }
  });
  if (op->mode == kStrong)
    warp.notePoll(op);
  return op + 1;
}

/// Any store, one lane at a time. Each element is written atomically and releases.
const Op *storeEach(Warp &warp, const Op *op, Mask lanes) {
  Access access = Access::of(op, 0, op->bytes, true);
  announce(warp, op, lanes, access);
  visitElementType(op, [&]<typename T>(T) {
    for (int lane : SetBits(lanes)) {
      Place place = locate(warp, op, lane, access);
      int slot = 2;
      for (size_t offset = 0; offset < op->bytes;
           offset += sizeof(T), slot += sizeof(T) == 8 ? 2 : 1) {
        T value = sizeof(T) == 8 ? wideSource(warp, op, slot, lane)
                                 : warp.source(op->operands[slot])[lane];
        __atomic_store_n(reinterpret_cast<T *>(place.pointer() + offset),
                         T(value ^ S32(place.storage.flip)), __ATOMIC_RELEASE);
      }
      warp.hasPublished |= place.space == Space::Global || op->mode == kStrong;
    }
  });
  return op + 1;
}

MPK_INLINE void gatherQuads(const Span &span, const ResultRows<4> &results) {
#pragma unroll
  for (int lane = 0; lane < kWarpSize; lane += 8) {
    std::array<Octet, 4> loaded;
#pragma unroll
    for (int index = 0; index < 4; ++index)
      loaded[index] = __builtin_shufflevector(loadAs<Quad>(span.pointer(lane + index)),
                                              loadAs<Quad>(span.pointer(lane + index + 4)), 0, 1, 2,
                                              3, 4, 5, 6, 7);
    std::array<Octet, 4> words = transpose(loaded);
#pragma unroll
    for (int index = 0; index < 4; ++index)
      storeAs(&results[index][lane], words[index] ^ span.first.storage.flip);
  }
}

/// A weak load of `Count` rows.
template <typename T, int Count>
MPK_INLINE const Op *load(Warp &warp, const Op *op, Mask lanes) {
  Row offsets;
  Access access = Access::of(op, Count, Count * sizeof(T), false);
  Span span = locateAll(warp, op, lanes, access, offsets);
  if (span.shape == Span::Scattered)
    return loadEach(warp, op, lanes);
  announce(warp, op, lanes, access);
  T flip = T(span.first.storage.flip);
  if (span.shape == Span::OneAddress) {
#pragma unroll
    for (int index = 0; index < Count; ++index)
      writeLanes(warp.result(op->operands[index]),
                 U32(loadAs<T>(span.first.pointer() + index * sizeof(T)) ^ flip), lanes);
    return op + 1;
  }

  ResultRows<Count> results(warp, op, lanes);
  if constexpr (Count == 4) {
    gatherQuads(span, results);
  } else {
#pragma unroll
    for (int index = 0; index < Count; ++index) {
      // Whole vectors, because the next op would stall on reading what was stored in pieces.
      Lanes values;
#pragma unroll
      for (int lane = 0; lane < kWarpSize; ++lane)
        values[lane] = loadAs<T>(span.pointer(lane) + index * sizeof(T));
      storeAs(&results[index], values ^ U32(flip));
    }
  }
  results.commit();
  return op + 1;
}

template <typename T, int Count>
MPK_INLINE const Op *store(Warp &warp, const Op *op, Mask lanes) {
  Row offsets;
  Access access = Access::of(op, 0, Count * sizeof(T), true);
  Span span = locateAll(warp, op, lanes, access, offsets);
  if (span.shape == Span::Scattered)
    return storeEach(warp, op, lanes);
  announce(warp, op, lanes, access);
  std::array<const Row *, Count> rows;
  for (int index = 0; index < Count; ++index)
    rows[index] = &warp.source(op->operands[2 + index]);
  for (int lane : SetBits(lanes)) {
    std::byte *to = span.pointer(lane);
#pragma unroll
    for (int index = 0; index < Count; ++index)
      storeAs(to + index * sizeof(T), T((*rows[index])[lane] ^ span.first.storage.flip));
  }
  warp.hasPublished |= span.first.space == Space::Global;
  return op + 1;
}

/// What the modifiers of `ld` and `st` say.
struct Transfer {
  explicit Transfer(const Emitter &emitter)
      : type(emitter.type()), count(1 << (emitter.which({"v2", "v4", "v8"}) + 1) % 4),
        bytes(count * type.bits / 8),
        isStrong(emitter.which({"volatile", "relaxed", "acquire", "release"}) < 4) {
    emitter.expectOperands(2 + emitter.has("L2::cache_hint"));
    if (bytes > 32)
      emitter.refuse("a thread moves at most 32 bytes");
  }

  template <typename T, int Count>
  static constexpr std::array<Handlers, 2> kVectorisedPair = {kVectorised<load<T, Count>>,
                                                              kVectorised<store<T, Count>>};

  Handlers handlers(bool stores) const {
    constexpr std::array kBySize = {kVectorisedPair<U8, 1>, kVectorisedPair<U16, 1>,
                                    kVectorisedPair<U32, 1>, kVectorisedPair<U32, 2>,
                                    kVectorisedPair<U32, 4>};
    if (isStrong || bytes > 16 || (type.bits < 32 && count > 1))
      return stores ? storeEach : loadEach;
    return kBySize[std::countr_zero(bytes)][stores];
  }

  void describe(Op &op) const {
    op.bytes = bytes;
    op.elementBytes = type.bits / 8;
    op.mode = isStrong ? kStrong : 0;
  }

  Type type;
  U32 count;
  U32 bytes;
  bool isStrong;
};

void decodeLoad(Emitter &emitter) {
  Transfer transfer(emitter);
  Type type = transfer.type;
  Values results = emitter.results(0, transfer.count, type, Fit::OrWider);
  Values loaded;
  for (const Value &result : results)
    loaded.push_back(type.bits == 64 ? result : result.lowHalf());
  transfer.describe(emitAccess(emitter, transfer.handlers(false), loaded, 1, {}));
  for (const Value &result : results)
    if (type.bits < 64 && (result.high || (type.kind == Type::Signed && type.bits < 32)))
      emitExtension(emitter, result, result, type);
}

void decodeStore(Emitter &emitter) {
  Transfer transfer(emitter);
  transfer.describe(emitAccess(emitter, transfer.handlers(true), {}, 0,
                               emitter.sources(1, transfer.count, transfer.type, Fit::OrWider)));
}

/// A prefetch cannot fault, and matters only to timed mode.
const Op *runPrefetch(Warp &, const Op *op, Mask) { return op + 1; }

void decodePrefetch(Emitter &emitter) {
  emitter.expectOperands(1);
  emitAccess(emitter, runPrefetch, {}, 0, {});
}

/// Its sources are the address, the displacement and the size.
void decodeBulkPrefetch(Emitter &emitter) {
  emitter.expectOperands(2 + emitter.has("L2::cache_hint"));
  Emitter::Address from = emitter.address(0, Space::Global);
  emitter.emit(runPrefetch, {},
               {from.base, Value::constant(from.displacement), emitter.source(1, kB32)});
}

} // namespace

void addLoadStoreForms(Forms &forms) {
  std::string data = ".v2|v4|v8?.b8|b16|b32|b64|u8|u16|u32|u64|s8|s16|s32|s64|f32|f64";
  std::string hints = ".L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|"
                      "L1::no_allocate?.L2::cache_hint?";
  std::string loadHints = hints + ".L2::64B|L2::128B|L2::256B?";
  std::string spaces = ".global|shared|shared::cta";
  forms.add("ld.weak?" + spaces + "|local|const|param|param::entry?.ca|cg|cs|lu|cv?" + loadHints +
                data,
            decodeLoad);
  forms.add("ld.global.nc.ca|cg|cs?" + loadHints + data, decodeLoad);
  forms.add("ld.volatile" + spaces + "|local?" + data, decodeLoad);
  forms.add("ld.relaxed|acquire.cta|gpu|sys" + spaces + "?" + loadHints + data, decodeLoad);
  forms.add("ldu.global?" + data, decodeLoad);
  forms.add("st.weak?" + spaces + "|local?.wb|cg|cs|wt?" + hints + data, decodeStore);
  forms.add("st.volatile" + spaces + "|local?" + data, decodeStore);
  forms.add("st.relaxed|release.cta|gpu|sys" + spaces + "?" + hints + data, decodeStore);
  forms.add("prefetch.global|local?.L1|L2|L2::evict_last|L2::evict_normal", decodePrefetch);
  forms.add("prefetch.const|param?.tensormap", decodePrefetch, 90);
  forms.add("cp.async.bulk.prefetch.L2.global.L2::cache_hint?", decodeBulkPrefetch, 90);
}

} // namespace mpk::vgpu
