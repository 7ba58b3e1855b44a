#include "runtime/vgpu/instructions/Lanewise.h"

namespace mpk::vgpu {
namespace {

const Op *movePredicate(Warp &warp, const Op *op, Mask lanes) {
  warp.setPredicate(op->operands[0], warp.predicate(op->operands[1]), lanes);
  return op + 1;
}

/// The type of the elements that `mov` packs or unpacks.
Type elementType(const Emitter &emitter, size_t count) {
  if ((count != 2 && count != 4) || emitter.type().bits / count < 8)
    emitter.refuse("cannot be split into {} elements", count);
  return {Type::Bits, U8(emitter.type().bits / count)};
}

void decodePacking(Emitter &emitter, size_t count) {
  Type element = elementType(emitter, count);
  Values parts = emitter.sources(1, count, element);
  for (U32 bits = element.bits; bits < 32 && parts.size() > 1; bits *= 2) {
    Values joined;
    for (size_t index = 0; index < parts.size(); index += 2) {
      joined.push_back(emitter.temporary(kB32));
      emitter.emit(handlersOf([](U32 low, U32 high, U32 width) {
                     return (low & ((1u << width) - 1)) | high << width;
                   }),
                   {joined.back()}, {parts[index], parts[index + 1], Value::constant(bits)});
    }
    parts = joined;
  }
  emitMove(emitter, emitter.result(0, emitter.type()),
           parts.size() == 2 ? Value::join(parts[0], parts[1]) : parts[0]);
}

void decodeUnpacking(Emitter &emitter, size_t count) {
  Type element = elementType(emitter, count);
  Values parts = emitter.results(0, count, element);
  Value whole = emitter.source(1, emitter.type());
  if (element.bits == 32)
    return emitMove(emitter, Value::join(parts[0], parts[1]), whole);
  for (size_t index = 0; index < count; ++index) {
    size_t position = index * element.bits;
    emitter.emit(
        handlersOf([](U32 word, U32 shift) { return word >> shift; }), {parts[index]},
        {position < 32 ? whole.lowHalf() : whole.highHalf(), Value::constant(position % 32)});
  }
}

/// See Monitor.
const Op *setLabel(Warp &warp, const Op *op, Mask lanes) {
  warp.label = warp.source(op->operands[0])[std::countr_zero(lanes)];
  return op + 1;
}

void decodeMove(Emitter &emitter) {
  emitter.expectOperands(2);
  if (emitter.operand(0).name == "vgpu_label")
    emitter.emit(setLabel, {}, {emitter.source(1, kB32)});
  if (emitter.operand(1).kind == ptx::Operand::Vector)
    return decodePacking(emitter, emitter.operand(1).elements.size());
  if (emitter.operand(0).kind == ptx::Operand::Vector)
    return decodeUnpacking(emitter, emitter.operand(0).elements.size());
  emitMove(emitter, emitter.result(0, emitter.type()), emitter.source(1, emitter.type()));
}

void decodeAddressConversion(Emitter &emitter) {
  emitter.expectOperands(2);
  U64 window = genericWindow(emitter.space());
  Value source = emitter.source(1, kB64);
  if (window == 0)
    return emitMove(emitter, emitter.result(0, kB64), source);
  emitter.emit(handlersOf([](U64 a, U64 b) { return a + b; }), {emitter.result(0, kB64)},
               {source, Value::constant(emitter.has("to") ? -window : window, kB64)});
}

/// Every block is a cluster of its own.
const Op *requireOwnBlock(Warp &warp, const Op *op, Mask lanes) {
  for (int lane : SetBits(lanes))
    if (U32 rank = warp.source(op->operands[0])[lane])
      warp.fault(op, kLaneBit[lane], CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 fmt::format("a cluster of one block has no block {}", rank));
  return op + 1;
}

void decodeClusterAddress(Emitter &emitter) {
  emitter.expectOperands(3);
  emitter.emit(requireOwnBlock, {}, {emitter.source(2, kB32)});
  emitMove(emitter, emitter.result(0, emitter.type()), emitter.source(1, emitter.type()));
}

void decodeSpaceTest(Emitter &emitter) {
  emitter.expectOperands(2);
  emitter.emit(
      handlersOf([](U64 address, U32 space) { return U32(spaceOfGeneric(address)) == space; }),
      {emitter.result(0, kPredicate)},
      {emitter.source(1, kB64), Value::constant(U32(emitter.space()))});
}

} // namespace

void emitMove(Emitter &emitter, const Value &to, const Value &from) {
  if (to.low.isPredicate())
    emitter.emit(movePredicate, {to}, {from});
  else if (to.high)
    emitter.emit(handlersOf([](Halves a) { return a; }), {to}, {from});
  else
    emitter.emit(handlersOf([](U32 a) { return a; }), {to}, {from});
}

void addMoveForms(Forms &forms) {
  forms.add("mov.pred|b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64", decodeMove);
  forms.add("cvta.to?.global|const|shared|shared::cta|local|param.u64", decodeAddressConversion);
  forms.add("mapa.shared::cluster?.u32|u64", decodeClusterAddress, 90);
  forms.add("isspacep.global|shared|shared::cta|local|param", decodeSpaceTest);
}

} // namespace mpk::vgpu
