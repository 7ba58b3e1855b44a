#ifndef MPK_RUNTIME_VGPU_INSTRUCTIONS_INSTRUCTIONS_H
#define MPK_RUNTIME_VGPU_INSTRUCTIONS_INSTRUCTIONS_H

#include "runtime/vgpu/decode/Forms.h"

namespace mpk::vgpu {

// One file each.
void addAsyncCopyForms(Forms &forms);
void addAsyncProxyForms(Forms &forms);
void addAtomicForms(Forms &forms);
void addBarrierForms(Forms &forms);
void addBitForms(Forms &forms);
void addCollectiveForms(Forms &forms);
void addCompareForms(Forms &forms);
void addControlForms(Forms &forms);
void addConvertForms(Forms &forms);
void addFloatForms(Forms &forms);
void addHalfForms(Forms &forms);
void addIntegerForms(Forms &forms);
void addLoadStoreForms(Forms &forms);
void addMatrixForms(Forms &forms);
void addMbarrierForms(Forms &forms);
void addMoveForms(Forms &forms);
void addTensorCopyForms(Forms &forms);
void addWarpgroupForms(Forms &forms);

// Steps that several instructions are made of.

/// The 64-bit value of a register such as %tid.x, if there is one of that name.
std::optional<Value> readSpecialRegister(Emitter &emitter, std::string_view name);

void emitMove(Emitter &emitter, const Value &to, const Value &from);

/// Extends the `type` in the low bits of `from` through all of `to`, with its sign if it has one.
void emitExtension(Emitter &emitter, const Value &to, const Value &from, Type type);

/// Flushes a subnormal `from` to a zero of its sign. It is f32, or f64 if it has 64 bits.
void emitFlush(Emitter &emitter, const Value &to, const Value &from);

/// A source of a floating-point instruction, flushed if that has .ftz.
Value floatSource(Emitter &emitter, size_t index, Type type);

} // namespace mpk::vgpu

#endif
