// Control flow, barriers and exchanges. A block has 64 threads.

#include "test/runtime/vgpu/Cases.h"

#include <algorithm>

namespace mpk::test {
namespace {

U32 ballot(const Thread &t, const std::function<bool(const Inputs &)> &votes) {
  U32 mask = 0;
  for (int lane = 0; lane < 32; ++lane)
    mask |= U32(votes(t.warp[lane])) << lane;
  return mask;
}

/// What CUDA's __shfl functions give for a width.
void addShuffles(Cases &cases, U32 width) {
  auto add = [&](const char *mode, U32 clamp, S32 (*origin)(S32 place, S32 by, S32 width)) {
    auto source = [=](const Thread &t) { return origin(t.lane % width, t.c % width, width); };
    auto ptx = [&](const char *results) {
      return fmt::format("rem.u32 r1, c32, {}; shfl.sync.{}.b32 {}, a32, r1, {}, -1", width, mode,
                         results, (32 - width) << 8 | clamp);
    };
    cases.add(ptx("x32"), [=](const Thread &t) {
      return U32(source(t)) < width ? t.warp[t.lane / width * width + source(t)].a : t.a;
    });
    cases.add(ptx("a32|xp"), [=](const Thread &t) { return U32(source(t)) < width; });
  };
  add("up", 0, [](S32 place, S32 by, S32) { return place - by; });
  add("down", 31, [](S32 place, S32 by, S32) { return place + by; });
  add("bfly", 31, [](S32 place, S32 by, S32) { return place ^ by; });
  add("idx", 31, [](S32, S32 by, S32 size) { return by % size; });
}

void addVotes(Cases &cases) {
  auto odd = [](const Thread &t) { return ballot(t, [](const Inputs &i) { return i.b & 1; }); };
  cases.add("vote.sync.ballot.b32 x32, !bp, -1", [=](const Thread &t) { return ~odd(t); });
  cases.add("vote.sync.all.pred xp, bp, -1", [=](const Thread &t) { return odd(t) == ~0u; });
  cases.add("vote.sync.any.pred xp, bp, -1", [=](const Thread &t) { return odd(t) != 0; });
  cases.add("vote.sync.uni.pred xp, bp, -1",
            [=](const Thread &t) { return odd(t) == 0 || odd(t) == ~0u; });
  cases.add("and.b32 r1, lane, 24; shl.b32 r1, 255, r1; vote.sync.ballot.b32 x32, bp, r1",
            [=](const Thread &t) { return odd(t) & 255u << (t.lane & 24); });
  cases.add("match.any.sync.b64 x32, c64, -1",
            [](const Thread &t) { return ballot(t, [&](const Inputs &i) { return i.c == t.c; }); });
  cases.example("match.all.sync.b32 x32|p1, block, -1", ~0u);
  cases.example("match.all.sync.b32 x32|p1, lane, -1; @p1 mov.u32 x32, 1", 0);
  cases.add("mov.u32 x32, 0; @!bp bra over; activemask.b32 x32; over: not.b32 x32, x32",
            [=](const Thread &t) { return t.b & 1 ? ~odd(t) : ~0u; });
}

void addReductions(Cases &cases) {
  auto add = [&](const std::string &operation, U32 (*combine)(U32, U32)) {
    cases.add("redux.sync." + operation + " x32, c32, -1", [=](const Thread &t) {
      U32 total = t.warp[0].c;
      for (const Inputs &other : t.warp.subspan(1))
        total = combine(total, other.c);
      return total;
    });
  };
  add("add.u32", [](U32 a, U32 b) { return a + b; });
  add("min.s32", [](U32 a, U32 b) { return U32(std::min<S32>(a, b)); });
  add("max.u32", [](U32 a, U32 b) { return std::max(a, b); });
  add("and.b32", [](U32 a, U32 b) { return a & b; });
  add("or.b32", [](U32 a, U32 b) { return a | b; });
  add("xor.b32", [](U32 a, U32 b) { return a ^ b; });
}

void addBarriers(Cases &cases) {
  cases.example("st.shared.u32 [cell], tid; bar.sync 0; xor.b32 r1, tid, 32; mov.u32 r2, cells; "
                "mad.lo.u32 r1, r1, 32, r2; ld.shared.u32 r1, [r1]; xor.b32 x32, r1, tid",
                32);
  cases.add(
      "st.shared.u32 [cell], a32; bar.warp.sync -1; xor.b32 r1, cell, 32; ld.shared.u32 x32, [r1]",
      [](const Thread &t) { return t.warp[t.lane ^ 1].a; });
  cases.example("setp.lt.u32 p1, tid, 41; bar.red.popc.u32 x32, 1, !p1", 23);
  cases.example("setp.lt.u32 p1, tid, 41; barrier.red.popc.u32 x32, 1, 64, p1", 41);
  cases.example("setp.eq.u32 p1, tid, 40; bar.red.or.pred xp, 0, p1", 1);
  cases.example("setp.eq.u32 p1, tid, 64; bar.red.or.pred xp, 0, p1", 0);
  cases.example("setp.ne.u32 p1, tid, 40; bar.red.and.pred xp, 0, p1", 0);
  cases.example("setp.ne.u32 p1, tid, 64; barrier.cta.red.and.aligned.pred xp, 0, p1", 1);
}

void addControl(Cases &cases) {
  cases.add("mov.u32 x32, 1; @!ap bra over; mov.u32 x32, 2; bra.uni over; trap; over: add.u32 x32, "
            "x32, 1",
            [](const Thread &t) { return 2 + (t.a & 1); });
  cases.add(
      "mov.u32 x32, 0; rem.u32 r1, a32, 3; list: .branchtargets two, zero, one; brx.idx r1, list; "
      "two: add.u32 x32, x32, 1; one: add.u32 x32, x32, 1; zero: add.u32 x32, x32, 10",
      [](const Thread &t) { return std::array{12, 10, 11}[U32(t.a) % 3]; });
  // A thread that leaves stores nothing, and its result stays poison.
  for (std::string leave : {"ret", "exit"})
    cases.add("@ap " + leave + "; mov.u64 x64, 5",
              [](const Thread &t) { return t.a & 1 ? -1 : 5; });
  for (std::string timer : {"%globaltimer", "%clock64"})
    cases.example(
        fmt::format("mov.u64 d1, {0}; nanosleep.u32 100; mov.u64 d2, {0}; setp.gt.u64 xp, d2, d1",
                    timer),
        1);
}

void addLaneMasks(Cases &cases) {
  auto add = [&](const std::string &name, auto holds) {
    cases.add("mov.u32 x32, %lanemask_" + name, [=](const Thread &t) {
      return ballot(
          t, [&](const Inputs &other) { return holds(U32(&other - t.warp.data()), t.lane); });
    });
  };
  add("eq", std::equal_to());
  add("lt", std::less());
  add("le", std::less_equal());
  add("gt", std::greater());
  add("ge", std::greater_equal());
}

} // namespace

Cases warpCases() {
  Cases cases;
  addShuffles(cases, 32);
  addShuffles(cases, 8);
  addVotes(cases);
  addReductions(cases);
  addBarriers(cases);
  addControl(cases);
  addLaneMasks(cases);
  cases.example("mov.u32 r1, %warpid; mad.lo.u32 r1, r1, WARP_SZ, lane; sub.u32 x32, r1, tid", 0);
  cases.example(
      "mov.u32 r1, %smid; mov.u32 r2, %nsmid; setp.lt.u32 p1, r1, r2; selp.u32 x32, r2, 0, p1",
      132);
  return cases;
}

} // namespace mpk::test
