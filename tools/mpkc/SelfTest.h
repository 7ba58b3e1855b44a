#ifndef MPK_TOOLS_MPKC_SELFTEST_H
#define MPK_TOOLS_MPKC_SELFTEST_H

#include "runtime/artifact/Artifact.h"
#include "runtime/host/Group.h"

namespace mpk::cli {

std::vector<int32_t> idsOf(const JsonValue &list);

/// The L2 norm of the difference over that of `expected`. Infinite if the sizes differ.
double relativeError(std::span<const float> found, std::span<const float> expected);

/// How a kernel compares with a folder's expected.json and logits.npy, which transformers made.
struct SelfTestResult {
  /// Relative L2, over the logits of all expected tokens.
  double error = 0;
  double bound = 0;
  /// Empty if all is well.
  std::string problem;
  /// Those of a captured step that gave the right bits.
  size_t replays = 0;
};

/// Feeds the expected tokens a step at a time, then generates in one launch. The first must be as
/// accurate as the artifact promises, and the second must give the same bits. So must a step that
/// is captured in a CUDA graph and replayed.
SelfTestResult selfTest(const Devices &devices, const Artifact &artifact,
                        const std::filesystem::path &folder);

} // namespace mpk::cli

#endif
