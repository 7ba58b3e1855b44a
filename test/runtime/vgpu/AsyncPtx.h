#ifndef MPK_TEST_RUNTIME_VGPU_ASYNCPTX_H
#define MPK_TEST_RUNTIME_VGPU_ASYNCPTX_H

#include <fmt/core.h>
#include <string>

/// Pieces of PTX for kernelWith(), around some shared bytes and two mbarriers.
namespace mpk::test::async {

constexpr const char *kShared =
    ".shared .align 16 .b8 data[64]; .shared .b64 full; .shared .b64 empty;";

inline const std::string kInit = "mbarrier.init.shared.b64 [full], 1;";
inline const std::string kCommit = "cp.async.bulk.commit_group;";

inline std::string expect(unsigned bytes) {
  return fmt::format("mbarrier.arrive.expect_tx.shared.b64 _, [full], {};", bytes);
}

inline std::string await(const char *mbarrier = "full", int parity = 0, const char *ordering = "") {
  return fmt::format(
      "{{ again: mbarrier.try_wait.parity{}.shared.b64 p0, [{}], {}; @!p0 bra again; }}", ordering,
      mbarrier, parity);
}

inline std::string load(const std::string &operands = "[data], [in], 16") {
  return "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes " + operands + ", [full];";
}

inline std::string store(const std::string &operands = "[in], [data], 16") {
  return "cp.async.bulk.global.shared::cta.bulk_group " + operands + ";";
}

} // namespace mpk::test::async

#endif
