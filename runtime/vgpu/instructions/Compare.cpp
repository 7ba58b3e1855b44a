#include "runtime/vgpu/instructions/Lanewise.h"
#include "runtime/vgpu/instructions/Rounding.h"

#include <algorithm>

namespace mpk::vgpu {
namespace {

/// Every comparison is one of these, perhaps with its operands swapped or its result negated.
enum Test : U8 { Equal, Less, LessOrEqual, LessOrGreater, Unordered };

struct Comparison {
  std::string_view name;
  Test test;
  bool swaps;
  bool negates;
};

constexpr std::array<Comparison, 18> kComparisons = {{
    {"eq", Equal, false, false},
    {"ne", LessOrGreater, false, false},
    {"lt", Less, false, false},
    {"le", LessOrEqual, false, false},
    {"gt", Less, true, false},
    {"ge", LessOrEqual, true, false},
    {"lo", Less, false, false},
    {"ls", LessOrEqual, false, false},
    {"hi", Less, true, false},
    {"hs", LessOrEqual, true, false},
    {"equ", LessOrGreater, false, true},
    {"neu", Equal, false, true},
    {"ltu", LessOrEqual, true, true},
    {"leu", Less, true, true},
    {"gtu", LessOrEqual, false, true},
    {"geu", Less, false, true},
    {"num", Unordered, false, true},
    {"nan", Unordered, false, false},
}};

template <typename T>
Handlers handlersOfTest(Test test) {
  constexpr std::array kTests = {handlersOf([](T a, T b) { return a == b; }),
                                 handlersOf([](T a, T b) { return a < b; }),
                                 handlersOf([](T a, T b) { return a <= b; }),
                                 handlersOf([](T a, T b) { return a < b || a > b; }),
                                 handlersOf([](T a, T b) { return isNaN(a) || isNaN(b); })};
  return kTests[test];
}

Handlers handlersOfTest(Test test, Type type) {
  if (type.isFloat())
    return type == kF64 ? handlersOfTest<double>(test) : handlersOfTest<float>(test);
  bool isSigned = type.kind == Type::Signed;
  if (type.bits == 16)
    return isSigned ? handlersOfTest<S16>(test) : handlersOfTest<U16>(test);
  if (type.bits == 32)
    return isSigned ? handlersOfTest<S32>(test) : handlersOfTest<U32>(test);
  return isSigned ? handlersOfTest<S64>(test) : handlersOfTest<U64>(test);
}

/// 16-bit floats are compared as f32. Of a packed pair, `half` says which.
Value comparand(Emitter &emitter, size_t index, Type type, int half) {
  Value value = floatSource(emitter, index, type);
  if (type.element() != kF16 && type.element() != kBf16)
    return value;
  Value widened = emitter.temporary(kF32);
  emitter.emit(type.element() == kF16
                   ? handlersOf([](U32 a, U32 shift) {
                       return float(std::bit_cast<_Float16>(U16(a >> shift)));
                     })
                   : handlersOf([](U32 a, U32 shift) { return a >> shift << 16; }),
               {widened}, {value, Value::constant(16 * half)});
  return widened;
}

void emitTest(Emitter &emitter, const Value &result, Type type, int half = 0) {
  const Comparison &comparison = *std::ranges::find_if(
      kComparisons, [&](const Comparison &candidate) { return emitter.has(candidate.name); });
  Values sources = {comparand(emitter, 1, type, half), comparand(emitter, 2, type, half)};
  if (comparison.swaps)
    std::swap(sources[0], sources[1]);
  emitter.emit(handlersOfTest(comparison.test, type), {comparison.negates ? !result : result},
               sources);
}

/// p = t op c and q = !t op c, where `mode` is and, or, xor, or nothing.
const Op *runCombination(Warp &warp, const Op *op, Mask lanes) {
  Mask test = warp.predicate(op->operands[2]);
  Mask other = warp.predicate(op->operands[3]);
  auto combine = [&](Mask t) { return std::array{t & other, t | other, t ^ other, t}[op->mode]; };
  warp.setPredicate(op->operands[0], combine(test), lanes);
  warp.setPredicate(op->operands[1], combine(~test), lanes);
  return op + 1;
}

void emitComparison(Emitter &emitter, const Values &results, Type type) {
  size_t combination = emitter.which({"and", "or", "xor"});
  bool combines = combination < 3;
  emitter.expectOperands(3 + combines);
  if (!combines && emitter.operand(0).kind != ptx::Operand::Pair)
    return emitTest(emitter, results[0], type);
  Value test = emitter.temporary(kPredicate);
  emitTest(emitter, test, type);
  Value other = combines ? emitter.source(3, kPredicate) : test;
  emitter.emit(runCombination, results, {test, other}).op.mode = combination;
}

void emitSelection(Emitter &emitter, const Value &result, const Values &sources) {
  emitter.emit(result.high ? handlersOf([](Halves a, Halves b, bool p) {
                 return Halves{p ? a.low : b.low, p ? a.high : b.high};
               })
                           : handlersOf([](U32 a, U32 b, bool p) { return p ? a : b; }),
               {result}, sources);
}

void decodeSetp(Emitter &emitter) {
  emitComparison(emitter, emitter.resultAndPredicate(0, kPredicate), emitter.type());
}

void decodeSet(Emitter &emitter) {
  Values tests = {emitter.temporary(kPredicate), emitter.temporary(kPredicate)};
  emitComparison(emitter, tests, emitter.type(1));
  U32 truth = emitter.type(0) == kF32 ? std::bit_cast<U32>(1.0f) : ~U32(0);
  emitSelection(emitter, emitter.result(0, kB32),
                {Value::constant(truth), Value::constant(0), tests[0]});
}

/// Each half of the result is 1.0 or all ones where the comparison of that half holds.
void decodeHalfSet(Emitter &emitter) {
  emitter.expectOperands(3);
  Type type = emitter.type(0);
  U32 truth = type.isFloat() ? encodeFloat(1, type.element(), Rounding::NearestEven) : 0xffff;
  Values sources = {emitter.temporary(kPredicate), emitter.temporary(kPredicate),
                    Value::constant(truth)};
  for (int half : {0, 1})
    emitTest(emitter, sources[half], emitter.type(1), half);
  emitter.emit(handlersOf([](bool low, bool high, U32 one) {
                 return (low ? one : 0) | (high ? one << 16 : 0);
               }),
               {emitter.result(0, type)}, sources);
}

void emitChoice(Emitter &emitter, const Value &condition) {
  emitter.expectOperands(4);
  Type type = emitter.type();
  emitSelection(emitter, emitter.result(0, type),
                {emitter.source(1, type), emitter.source(2, type), condition});
}

void decodeSlct(Emitter &emitter) {
  Value condition = emitter.temporary(kPredicate);
  emitter.emit(handlersOfTest(LessOrEqual, emitter.type(1)), {condition},
               {Value::constant(0), floatSource(emitter, 3, emitter.type(1))});
  emitChoice(emitter, condition);
}

} // namespace

void addCompareForms(Forms &forms) {
  std::string ordered = "eq|ne|lt|le|gt|ge";
  std::string floating = ordered + "|equ|neu|ltu|leu|gtu|geu|num|nan";
  for (const auto &[tests, types] : {std::pair<std::string, std::string>("eq|ne", "b16|b32|b64"),
                                     {ordered, "s16|s32|s64"},
                                     {ordered + "|lo|ls|hi|hs", "u16|u32|u64"},
                                     {floating + ".ftz?", "f32"},
                                     {floating, "f16|bf16|f64"}}) {
    forms.add("setp." + tests + ".and|or|xor?." + types, decodeSetp);
    forms.add("set." + tests + ".and|or|xor?.u32|s32|f32." + types, decodeSet);
  }
  forms.add("set." + floating + ".f16.f16", decodeHalfSet);
  forms.add("set." + floating + ".f16x2|u32|s32.f16x2", decodeHalfSet);
  forms.add("set." + floating + ".bf16x2|u32|s32.bf16x2", decodeHalfSet, 90);
  std::string types = "b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64";
  forms.add("selp." + types,
            [](Emitter &emitter) { emitChoice(emitter, emitter.source(3, kPredicate)); });
  forms.add("slct." + types + ".s32", decodeSlct);
  forms.add("slct.ftz?." + types + ".f32", decodeSlct);
}

} // namespace mpk::vgpu
