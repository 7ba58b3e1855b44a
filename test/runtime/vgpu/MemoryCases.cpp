#include "test/runtime/vgpu/Cases.h"

#include <algorithm>

namespace mpk::test {
namespace {

/// Stores and loads through one kind of address, which `setUp` leaves in `base`.
void addRoundTrips(Cases &cases, const std::string &setUp, const std::string &store,
                   const std::string &load, const std::string &base) {
  auto ptx = [&](const std::string &text) {
    return setUp + fmt::format(fmt::runtime(text), store, load, base);
  };
  for (IntegerType type :
       {IntegerType{'u', 8}, {'s', 8}, {'u', 16}, {'s', 16}, {'u', 32}, {'s', 32}}) {
    for (std::string result : {"x32", "x64"})
      cases.add(ptx("{0}.u64 [{2}+8], b64; {1}." + type.name() + " " + result + ", [{2}+12]"),
                [=](const Thread &t) { return type(t.b >> 32); });
    if (!type.isSigned())
      cases.add(ptx("{0}.u64 [{2}], a64; {0}." + type.name() + " [{2}], b64; {1}.u64 x64, [{2}]"),
                [=](const Thread &t) { return t.a - type(t.a) + type(t.b); });
  }
  cases.add(ptx("{0}.v4.b32 [{2}+16], {{a32, b32, c32, e32}}; {1}.v2.b64 {{d1, d2}}, [{2}+16]; "
                "sub.u64 x64, d1, d2"),
            [](const Thread &t) { return (t.b << 32 | U32(t.a)) - (t.e << 32 | U32(t.c)); });
  cases.add(ptx("{0}.v2.f32 [{2}], {{a32, b32}}; {1}.v4.u16 {{h0, h1, h2, h3}}, [{2}]; mov.b32 "
                "x32, {{h1, h2}}"),
            [](const Thread &t) { return U16(t.a >> 16) | t.b << 16; });
  cases.add(ptx("{0}.v4.u8 [{2}], {{a16, b16, c16, e16}}; {1}.v2.u16 {{h0, x16}}, [{2}]"),
            [](const Thread &t) { return U8(t.c) | t.e << 8; });
}

void addAtomics(Cases &cases) {
  auto add = [&](const std::string &operation, int bits,
                 const std::function<U64(const Thread &)> &updated,
                 Domain domain = Domain::Integers) {
    bool compares = operation.starts_with("cas");
    std::string sources = fmt::format(fmt::runtime(compares ? "b{0}, c{0}" : "b{0}"), bits);
    cases.add(
        fmt::format("atom.acq_rel.gpu.global.{} x{}, [slot], {}", operation, bits, sources),
        [](const Thread &t) { return t.a; }, domain);
    cases.add(fmt::format("atom.{0} x{1}, [slot], {2}; ld.global.b{1} x{1}, [slot]", operation,
                          bits, sources),
              updated, domain);
    if (!compares && !operation.starts_with("exch") && domain != Domain::F32)
      cases.add(fmt::format("st.shared.b{1} [cell], a{1}; red.release.cta.shared.{0} [cell], b{1}; "
                            "ld.shared.b{1} x{1}, [cell]",
                            operation, bits),
                updated, domain);
  };
  for (IntegerType type : {IntegerType{'u', 32}, {'u', 64}, {'s', 32}, {'s', 64}}) {
    add("min." + type.name(), type.bits,
        [=](const Thread &t) { return std::min(type(t.a), type(t.b)); });
    add("max." + type.name(), type.bits,
        [=](const Thread &t) { return std::max(type(t.a), type(t.b)); });
    if (type.isSigned())
      continue;
    std::string bits = fmt::format(".b{}", type.bits);
    add("add." + type.name(), type.bits, [](const Thread &t) { return t.a + t.b; });
    add("and" + bits, type.bits, [](const Thread &t) { return t.a & t.b; });
    add("or" + bits, type.bits, [](const Thread &t) { return t.a | t.b; });
    add("xor" + bits, type.bits, [](const Thread &t) { return t.a ^ t.b; });
    add("exch" + bits, type.bits, [](const Thread &t) { return t.b; });
    add("cas" + bits, type.bits,
        [=](const Thread &t) { return type(t.a) == type(t.b) ? t.c : t.a; });
  }
  add("cas.b16", 16, [](const Thread &t) { return U16(t.a) == U16(t.b) ? t.c : t.a; });
  add("inc.u32", 32, [](const Thread &t) { return U32(t.a) >= U32(t.b) ? 0 : t.a + 1; });
  add("dec.u32", 32,
      [](const Thread &t) { return U32(t.a) == 0 || U32(t.a) > U32(t.b) ? t.b : t.a - 1; });
  add("add.f64", 64, [](const Thread &t) { return bitsOf(f64(t.a) + f64(t.b)); }, Domain::F64);
  for (HalfType half : {kHalf, kBrain}) {
    auto sums = [=](const Thread &t) {
      return half.nearest(half(t.a) + half(t.b)) | half.nearest(half(t.a >> 16) + half(t.b >> 16))
                                                       << 16;
    };
    add(fmt::format("add.noftz.{}", half.name), 16, sums, half.domain);
    add(fmt::format("add.noftz.{}x2", half.name), 32, sums, half.domain);
  }
  auto flush = [](U64 x) { return x & 0x7f800000 ? x : x & 0x80000000; };
  add(
      "add.f32", 32,
      [=](const Thread &t) { return flush(bitsOf(f32(flush(t.a)) + f32(flush(t.b)))); },
      Domain::F32);
  cases.example(
      "st.shared.u32 [cell], 1; red.shared.add.f32 [cell], 0f00000002; ld.shared.u32 x32, [cell]",
      3);
}

void addAsyncCopies(Cases &cases) {
  auto add = [&](const std::string &copy, const std::function<U64(const Thread &)> &expected) {
    cases.add("st.shared.v2.u64 [cell+16], {0, 0}; " + copy +
                  "; cp.async.wait_all; ld.shared.u64 x64, [cell+24]",
              expected);
  };
  add("cp.async.cg.shared.global.L2::128B [cell+16], [slot+16], 16",
      [](const Thread &t) { return t.e; });
  add("cp.async.ca.shared.global [cell+24], [slot+8], 8", [](const Thread &t) { return t.b; });
  add("cp.async.ca.shared::cta.global [cell+28], [slot], 4",
      [](const Thread &t) { return t.a << 32; });
  add("mov.u32 r1, 10; cp.async.cg.shared.global [cell+16], [slot], 16, r1",
      [](const Thread &t) { return U16(t.b); });
  add("cp.async.cg.shared.global [cell+16], [slot], 16, cp",
      [](const Thread &t) { return t.c & 1 ? 0 : t.b; });
  add("mov.u64 d1, 0; cp.async.cg.shared.global [cell+16], [d1], 16, 0",
      [](const Thread &) { return 0; });
  cases.add(
      "cp.async.ca.shared.global [cell], [slot], 8; cp.async.commit_group; cp.async.wait_group 0; "
      "ld.shared.u64 x64, [cell]",
      [](const Thread &t) { return t.a; });
}

} // namespace

Cases memoryCases() {
  Cases cases;
  addRoundTrips(cases, "", "st.global", "ld.global", "slot");
  addRoundTrips(cases, "", "st.shared", "ld.shared", "cell");
  addRoundTrips(cases, "", "st.local", "ld.local", "frame");
  addRoundTrips(cases, "", "st.volatile.shared", "ld.volatile.shared", "cell");
  addRoundTrips(cases, "", "st.release.gpu.global", "ld.acquire.sys.global", "slot");
  // Generic addresses, in a different state space from lane to lane.
  addRoundTrips(cases,
                "cvt.u64.u32 d3, cell; cvta.shared.u64 d3, d3; cvta.local.u64 d4, frame; "
                "cvta.global.u64 d5, slot; "
                "selp.b64 d3, d3, d4, ap; selp.b64 d3, d3, d5, bp; ",
                "st", "ld", "d3");
  addAtomics(cases);
  addAsyncCopies(cases);

  auto second = [](const Thread &t) { return t.b; };
  cases.add("ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {r1, r2, x32, r3}, [slot]", second);
  cases.add("prefetch.global.L2 [a64]; ldu.global.u64 d1, [in+8]; ld.global.cg.u64 d2, [in+8]; "
            "setp.eq.u64 xp, d1, d2",
            [](const Thread &) { return 1; });
  cases.add("add.u64 x64, slot, 16; ld.global.u64 x64, [x64+-8]", second);
  cases.add("membar.gl; fence.acq_rel.sys; ld.relaxed.gpu.u64 x64, [slot+8]", second);
  cases.add("mov.u64 x64, 7; @ap ld.global.u64 x64, [slot+8]",
            [](const Thread &t) { return t.a & 1 ? t.b : 7; });
  cases.example(
      "mov.b64 d1, second; add.s64 d1, d1, 8; ld.param.u64 d1, [d1+-8]; sub.u64 x64, d1, in", 0);
  cases.example("cvta.shared.u64 d1, cells; cvta.to.shared.u64 d1, d1; mov.u64 d2, cells; sub.u64 "
                "x64, d1, d2",
                0);
  cases.add("cvta.shared.u64 d1, cells; selp.b64 d1, d1, slot, ap; isspacep.shared xp, d1",
            [](const Thread &t) { return t.a; });
  cases.add("cvta.local.u64 d1, frame; selp.b64 d1, slot, d1, ap; isspacep.global xp, d1",
            [](const Thread &t) { return t.a; });
  return cases;
}

} // namespace mpk::test
