#ifndef MPK_RUNTIME_API_STEPS_H
#define MPK_RUNTIME_API_STEPS_H

#include "runtime/api/Handles.h"
#include "runtime/api/Tensor.h"

namespace mpk::api {

/// A caller's step as the kernel takes it. Making one checks all types and shapes, and calls no
/// driver function. The data is checked on the device.
class CallerLaunch {
public:
  /// The step level.
  CallerLaunch(const BoundModel &model, const mpk_step &step);
  /// The graph level.
  CallerLaunch(const BoundModel &model, std::span<const mpk_tensor> tensors);

  const device::DecoderLaunchParams &parameters() const { return launch; }
  const std::vector<BorrowedMemory> &borrowed() const { return windows; }

private:
  explicit CallerLaunch(const BoundModel &model);

  uint64_t addressOf(const Tensor &tensor);
  /// Absent for null.
  device::List integers(const mpk_tensor *given, const char *name, int64_t least, int64_t most);
  void takeTokens(const mpk_tensor &given, const char *name);
  /// A program without a prompt plan runs prompts as any other step.
  void markAsPrompt() { caller.isPrompt = model.program().promptPlan() != nullptr; }
  int64_t mostRows() const;
  void checkRowCount(const Tensor &rows, const char *unit) const;
  void takeRowCount(int64_t rows);
  void takeEmbeddings(const mpk_tensor &given);
  void takeSequences(const mpk_step &step);
  void takeBlockTables(const mpk_step &step);
  /// Returns its address.
  uint64_t takeBlockTable(const Tensor &table);
  void takeOutputRows(const mpk_tensor *given);
  void takeSampling(const mpk_sampling &given);
  void takeLogits(const mpk_tensor *logits, const mpk_tensor *tokens, const char *tokensName);
  void takeNamedOutput(const mpk_tensor &given, const std::string &name);
  /// The proof takes different results to be different bytes.
  void addResult(const Tensor &result);
  void requireResult(const char *tokensName) const;

  const BoundModel &model;
  device::DecoderLaunchParams launch;
  device::CallerStep &caller = launch.caller;
  std::vector<BorrowedMemory> windows;
  std::vector<Tensor> results;
};

} // namespace mpk::api

#endif
