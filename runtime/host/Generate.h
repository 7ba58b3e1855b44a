#ifndef MPK_RUNTIME_HOST_GENERATE_H
#define MPK_RUNTIME_HOST_GENERATE_H

#include "runtime/formats/Npy.h"
#include "runtime/host/Instance.h"
#include "runtime/host/Stopwatch.h"

#include <functional>

namespace mpk {

struct GenerationRequest {
  std::vector<int32_t> prompt;
  int64_t maxTokens = 0;
  std::vector<int32_t> stopTokens = {};
  /// Prompt rows in a step, or 0 for as many as the artifact takes.
  int64_t prefillChunk = 0;
  bool keepsLogits = false;
  /// On a GPU with a watchdog, a launch ends at the first step after this long.
  std::chrono::nanoseconds watchdogSlice = std::chrono::milliseconds(250);
  /// Once this is true, the kernel stops after the step that it is in.
  const std::atomic<bool> *interrupted = nullptr;
  /// So many of the prompt's tokens are already in the cache. At least one must be left.
  int64_t cachedTokens = 0;
  /// It times each launch.
  const Stopwatch *stopwatch = nullptr;

  /// The last token is chosen but never fed back, so it needs no slot.
  int64_t positions() const { return std::ssize(prompt) + maxTokens - 1; }
  /// Throws BadInput if `program` cannot serve the request.
  void check(const Program &program) const;
};

struct GenerationResult {
  /// The new tokens, with the stop token if there was one.
  std::vector<int32_t> tokens;
  bool stopped = false;
  /// Row i chose token i.
  FloatArray logits;
};

/// Greedy generation, in one launch unless a watchdog forces more. `onToken` is
/// called while the kernel runs. If it throws, or the run is interrupted, which throws Failure, the
/// kernel is stopped and the instance reset.
GenerationResult generate(Instance &instance, const GenerationRequest &request,
                          const std::function<void(int32_t)> &onToken = {});

} // namespace mpk

#endif
