#include "runtime/vgpu/decode/Forms.h"
#include "test/runtime/vgpu/Cases.h"

#include <cmath>
#include <random>
#include <set>
#include <sstream>

namespace mpk::test {

double HalfType::operator()(U64 raw) const {
  int top = (1 << (15 - fractionBits)) - 1;
  int exponent = int(raw & 0x7fff) >> fractionBits;
  double fraction = std::ldexp(double(raw % (1 << fractionBits)), -fractionBits);
  double magnitude = exponent == top ? (fraction == 0 ? INFINITY : NAN)
                     : exponent == 0 ? std::ldexp(fraction, 1 - top / 2)
                                     : std::ldexp(1 + fraction, exponent - top / 2);
  return raw & 0x8000 ? -magnitude : magnitude;
}

U64 HalfType::nearest(long double value) const {
  if (std::isnan(value))
    return 0x7fff;
  U64 infinity = 0x8000 - (1 << fractionBits);
  U64 below = 0;
  for (U64 step = 0x4000; step != 0; step /= 2)
    if (below + step < infinity && (*this)(below + step) <= std::abs(value))
      below += step;
  double gap = below + 1 < infinity ? (*this)(below + 1) - (*this)(below)
                                    : (*this)(below) - (*this)(below - 1);
  double middle = (*this)(below) + gap / 2;
  bool roundsUp = std::abs(value) > middle || (std::abs(value) == middle && below % 2 == 1);
  return below + roundsUp + (std::signbit(value) ? 0x8000 : 0);
}

namespace {

constexpr U32 kBlockThreads = 64;
constexpr U64 kUntouched = 0x5a5a5a5a5a5a5a5a;

std::vector<U64> edgeValues(Domain domain) {
  switch (domain) {
  case Domain::Integers:
    return {0,
            1,
            2,
            7,
            16,
            31,
            32,
            33,
            63,
            64,
            0x80,
            0x108,
            0x7fff,
            0x8000,
            0x800001,
            0x7fffffff,
            0x80000000,
            0xffffffff,
            U64(1) << 32,
            U64(1) << 63,
            ~U64(0) >> 1,
            ~U64(0),
            ~U64(6),
            0x0123456789abcdef,
            0xfedcba9876543210};
  case Domain::F16:
    return {0x80000000, 0x00008000, 0x3c003c00, 0x3c01bc00, 0x10003c01, 0x3c001000, 0x00010001,
            0x03ff83ff, 0x7bff7bff, 0x7c00fc00, 0xfc007c00, 0x7e00fe01, 0x4248c170, 0x35554900};
  case Domain::Bf16:
    return {0x80000000, 0x00008000, 0x3f803f80, 0x3f81bf80, 0x3b803f81, 0x3f803b80,
            0x7f80ff80, 0xff807f80, 0x7fc0ffc1, 0x4049c02e, 0x3eab4120};
  case Domain::F32:
    return {0,          0x80000000, 1,          0x807fffff, 0x00800000, 0x33000000, 0x33000001,
            0x387fe000, 0x3eaaaaab, 0x3f000000, 0x3f800000, 0xbf800000, 0x3f800001, 0x3f801000,
            0x3f803000, 0x3f808000, 0x3f818000, 0xbfc00000, 0x40200000, 0x40490fdb, 0x42ff0000,
            0xc30c8000, 0x477fefff, 0x477ff000, 0x4f000000, 0xcf000001, 0x5f800000, 0x7f7fffff,
            0x7f800000, 0xff800000, 0x7fc00000, 0xff800001};
  case Domain::F64:
    break;
  }
  std::vector<U64> values;
  for (double value : {0.0,
                       -0.0,
                       0x1p-1074,
                       -0x1p-1022,
                       0x1.8p-149,
                       1 / 3.0,
                       0.5,
                       1.0,
                       -1.0,
                       1 + 0x1p-52,
                       1 + 0x1p-24,
                       1 + 0x1p-11 + 0x1p-40,
                       -1.5,
                       2.5,
                       0x1p31,
                       -0x1p63,
                       0x1p64,
                       1e308,
                       double(INFINITY),
                       -double(INFINITY),
                       double(NAN)})
    values.push_back(std::bit_cast<U64>(value));
  return values;
}

/// Every pair of edge values as `a` and `b`, twice, with random ones as `c` and `e`.
std::vector<Inputs> inputsOf(Domain domain) {
  std::vector<U64> values = edgeValues(domain);
  size_t count = values.size();
  std::mt19937 random(count);
  std::vector<Inputs> inputs(vgpu::roundUp(2 * count * count, kBlockThreads));
  for (size_t index = 0; index < inputs.size(); ++index)
    inputs[index] = {values[index % count], values[index / count % count], values[random() % count],
                     values[random() % count]};
  return inputs;
}

bool uses(const Case &test, const char *text) { return test.ptx.find(text) != std::string::npos; }

int resultBits(const Case &test) {
  return uses(test, "x64") ? 64 : uses(test, "x32") ? 32 : uses(test, "x16") ? 16 : 1;
}

/// In the second half of the grid every third thread skips the case, unless that needs whole warps.
std::string kernelOf(const Case &test, size_t firstSkipper) {
  std::string body = fmt::format(R"(
    .reg .b16 h<4>, x16; .reg .b32 x32, cell; .reg .b64 x64, slot; .reg .pred xp;
    .shared .align 32 .b8 cells[{}]; .local .align 32 .b8 frame[32];
    mad.wide.u32 slot, r0, 32, in; mad.wide.u32 mine, r0, 8, out;
    mov.u32 cell, cells; mad.lo.u32 cell, tid, 32, cell;
    mov.b64 x64, {}; cvt.u32.u64 x32, x64; cvt.u16.u64 x16, x64; mov.pred xp, 0;
    setp.ge.u32 p0, r0, {}; rem.u32 r0, r0, 3; setp.eq.and.u32 p0, r0, 0, p0;)",
                                 32 * kBlockThreads, kUntouched, firstSkipper);
  for (int index = 0; index < 4; ++index)
    body += fmt::format(R"(
      .reg .b16 {0}16; .reg .b32 {0}32; .reg .b64 {0}64; .reg .pred {0}p;
      ld.global.u64 {0}64, [slot+{1}]; cvt.u32.u64 {0}32, {0}64; cvt.u16.u64 {0}16, {0}64;
      and.b32 r0, {0}32, 1; setp.ne.u32 {0}p, r0, 0;)",
                        "abce"[index], 8 * index);
  body += "\n@p0 bra skip;\n" + test.ptx + ";\nskip:\n";
  if (resultBits(test) == 1)
    body += "selp.u64 x64, 1, 0, xp;";
  else
    body += fmt::format("cvt.u64.u{0} x64, x{0};", resultBits(test));
  return kernelWith(body + "st.global.u64 [mine], x64;");
}

void check(const TestGpu &gpu, const Case &test) {
  std::vector<Inputs> inputs = inputsOf(test.domain);
  size_t count = inputs.size();
  size_t firstSkipper =
      uses(test, "sync") || uses(test, "bar") || uses(test, "active") ? count : count / 2;
  std::vector<U64> expected(count);
  for (size_t index = 0; index < count; ++index) {
    U32 lane = index % 32;
    bool skips = index >= firstSkipper && index % 3 == 0;
    U64 value =
        skips ? kUntouched : test.expected({inputs[index], lane, {&inputs[index - lane], 32}});
    expected[index] = value & ~U64(0) >> (64 - resultBits(test));
  }

  std::vector<U64> firstResults;
  forEachIsa([&] {
    CUdeviceptr out = gpu.allocate(count * sizeof(U64));
    gpu.check(gpu.launch(gpu.load(kernelOf(test, firstSkipper)),
                         {{U32(count / kBlockThreads), 1, 1}, {kBlockThreads, 1, 1}}, out,
                         gpu.upload(inputs)));
    std::vector<U64> results = gpu.download<U64>(out, count);
    if (!firstResults.empty()) {
      EXPECT_TRUE(results == firstResults) << "instruction sets disagree";
      return;
    }
    firstResults = results;
    for (size_t index = 0; index < count; ++index) {
      const auto &[a, b, c, e] = inputs[index];
      if (results[index] - expected[index] + test.tolerance > 2 * test.tolerance)
        FAIL() << fmt::format("thread {} with {:#x}, {:#x}, {:#x}, {:#x} got {:#x}, not {:#x}",
                              index, a, b, c, e, results[index], expected[index]);
    }
  });
}

void check(const Cases &cases) {
  for (const Case &test : cases) {
    SCOPED_TRACE(test.ptx);
    EXPECT_NO_THROW(check(TestGpu(), test));
    // Timed mode reorders ops, and reads their operands.
    EXPECT_NO_THROW(check(TestGpu({.timing = vgpu::Timing{.l2Bytes = 1 << 16}}), test));
  }
}

TEST(Instructions, Integer) { check(integerCases()); }
TEST(Instructions, Bit) { check(bitCases()); }
TEST(Instructions, Float) { check(floatCases()); }
TEST(Instructions, Conversion) { check(conversionCases()); }
TEST(Instructions, Memory) { check(memoryCases()); }
TEST(Instructions, Warp) { check(warpCases()); }
TEST(Instructions, Async) { check(asyncCases()); }

TEST(Instructions, EveryFormHasACase) {
  std::set<std::string> words;
  for (const auto &opcodes : {matrixOpcodes(), tensorCopyOpcodes(), warpgroupOpcodes()})
    words.insert(opcodes.begin(), opcodes.end());
  for (const Cases &cases : {integerCases(), bitCases(), floatCases(), conversionCases(),
                             memoryCases(), warpCases(), asyncCases()}) {
    for (const Case &test : cases) {
      std::istringstream text(test.ptx);
      for (std::string word; text >> word;)
        words.insert(word.substr(0, word.find(';')));
    }
  }
  std::set<const vgpu::Form *> tested;
  for (const std::string &word : words)
    tested.insert(vgpu::instructionForms().find(word));
  for (const vgpu::Form &form : vgpu::instructionForms().all())
    EXPECT_TRUE(tested.contains(&form)) << "no case for " << form.pattern;
}

} // namespace
} // namespace mpk::test
