// Each thread has an mbarrier of its own at the start of its cell.

#include "test/runtime/vgpu/Cases.h"

namespace mpk::test {
namespace {

/// `check` in the steps tests for the completion of phase 0. The result has a digit for each: 1 if
/// it failed, 2 if it succeeded.
void addPhases(Cases &cases, int count, std::string steps, U64 digits,
               const std::string &test = "mbarrier.test_wait.parity.shared.b64 p1, [cell], 0") {
  std::string check = test + "; selp.u32 r1, 2, 1, p1; mad.lo.u32 x32, x32, 10, r1";
  for (size_t at; (at = steps.find("check")) != steps.npos;)
    steps.replace(at, 5, check);
  cases.example(fmt::format("mov.u32 x32, 0; mbarrier.init.shared.b64 [cell], {}; "
                            "fence.mbarrier_init.release.cluster; {}",
                            count, steps),
                digits);
}

void addMbarriers(Cases &cases) {
  std::string arrive = "mbarrier.arrive.shared::cta.b64 d1, [cell]";
  for (const char *test : {"mbarrier.test_wait.shared.b64 p1, [cell], d1",
                           "mbarrier.test_wait.parity.acquire.cta.shared.b64 p1, [cell], 0",
                           "mbarrier.try_wait.relaxed.cluster.shared.b64 p1, [cell], d1, 1000",
                           "mbarrier.try_wait.parity.shared::cta.b64 p1, [cell], 0"})
    addPhases(cases, 2, arrive + "; check; " + arrive + "; check; check", 122, test);
  // Parity tells only the current phase from the previous one.
  addPhases(cases, 1, "check; " + arrive + "; check; " + arrive + "; check", 121);
  addPhases(cases, 1, "check; " + arrive + "; check", 21,
            "mbarrier.try_wait.parity.shared.b64 p1, [cell], 1");
  addPhases(cases, 1048575,
            "mbarrier.arrive.noComplete.shared.b64 _, [cell], 1048572; check; "
            "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [cell], 2; check; "
            "cvt.u64.u32 d2, cell; cvta.shared.u64 d2, d2; mbarrier.arrive.relaxed.cta.b64 _, "
            "[d2]; check",
            112);
  addPhases(cases, 1,
            "mbarrier.expect_tx.relaxed.cta.shared.b64 [cell], 1048570; "
            "mbarrier.arrive.expect_tx.shared.b64 _, [cell], 5; check; "
            "mbarrier.complete_tx.shared.b64 [cell], 1048574; check; "
            "mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [cell], 1; check",
            112);
  addPhases(cases, 1,
            "mbarrier.complete_tx.shared.b64 [cell], 48; check; "
            "mbarrier.arrive.expect_tx.release.cta.shared.b64 _, [cell], 48; check",
            12);
  addPhases(cases, 1,
            arrive + "; check; mbarrier.inval.shared.b64 [cell]; mbarrier.init.shared::cta.b64 "
                     "[cell], 1; check",
            21);
}

void addBulkCopies(Cases &cases) {
  for (const char *load :
       {"cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [cell+16], [slot+16], 16, "
        "[cell+8]",
        "mov.u32 r1, 16; "
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
        "[cell+16], [slot+16], r1, [cell+8], a64"})
    cases.add(fmt::format("mbarrier.init.shared.b64 [cell+8], 1; {}; "
                          "mbarrier.arrive.expect_tx.shared.b64 d1, [cell+8], 16; "
                          "again: mbarrier.try_wait.shared.b64 p1, [cell+8], d1; @!p1 bra again; "
                          "ld.shared.u64 x64, [cell+24]",
                          load),
              [](const Thread &t) { return t.e; });

  for (auto [count, arrivals] : {std::pair(1, "cp.async.mbarrier.arrive.noinc.shared.b64 [cell+8]"),
                                 std::pair(2, "cp.async.mbarrier.arrive.shared::cta.b64 [cell+8]; "
                                              "mbarrier.arrive.shared.b64 _, [cell+8], 2")})
    cases.add(fmt::format("mbarrier.init.shared.b64 [cell+8], {}; "
                          "cp.async.cg.shared.global [cell+16], [slot+16], 16; {}; again: "
                          "mbarrier.test_wait.parity.shared.b64 p1, [cell+8], 0; @!p1 bra again; "
                          "ld.shared.u64 x64, [cell+24]",
                          count, arrivals),
              [](const Thread &t) { return t.e; });

  auto second = [](const Thread &t) { return t.b; };
  cases.add("cp.async.bulk.prefetch.L2.global [slot], 32; mov.b64 x64, b64", second);
  for (const char *policy : {"L2::evict_first.b64 d1, 1.0", "L2::evict_last.b64 d1"})
    cases.add(fmt::format("createpolicy.fractional.{}; ld.global.L2::cache_hint.u64 x64, "
                          "[slot+24], d1",
                          policy),
              [](const Thread &t) { return t.e; });
  std::string fill = "st.shared.v2.u64 [cell], {a64, b64}; fence.proxy.async; ";
  cases.add(
      fill + "cp.async.bulk.global.shared::cta.bulk_group [slot+16], [cell], 16; "
             "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; ld.global.u64 x64, [slot+24]",
      second);
  cases.add(
      fill +
          "fence.proxy.async.global; fence.proxy.async.shared::cta; "
          "cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [slot+16], [cell], 16, a64; "
          "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; st.shared.u64 [cell+8], "
          "c64; "
          "cp.async.bulk.wait_group 0; ld.global.u64 x64, [slot+24]",
      second);
}

} // namespace

Cases asyncCases() {
  Cases cases;
  addMbarriers(cases);
  addBulkCopies(cases);
  cases.add("st.shared.u64 [cell], a64; mapa.shared::cluster.u32 r1, cell, 0; "
            "ld.shared.u64 x64, [r1]",
            [](const Thread &t) { return t.a; });
  cases.add("elect.sync _|xp, -1", [](const Thread &t) { return t.lane == 0; });
  cases.add("setp.lt.u32 p1, lane, 5; selp.b32 r1, 31, -32, p1; elect.sync x32|p2, r1",
            [](const Thread &t) { return t.lane < 5 ? 0 : 5; });
  return cases;
}

} // namespace mpk::test
