// For tests of the C API. On the virtual GPU, a vector's data is device memory.

#ifndef MPK_TEST_COMPILER_API_APIRIG_H
#define MPK_TEST_COMPILER_API_APIRIG_H

#include "mpk/mpk.hpp"
#include "test/support/TestSupport.h"

#include <deque>
#include <span>

namespace mpk::test {

/// One of the test checkpoints, with what transformers made of it.
struct Checkpoint {
  explicit Checkpoint(const std::string &name);

  /// With four workers unless `options` say otherwise. A test program compiles each kernel once.
  mpkc::Module compile(mpk_compile_options options = {}) const;
  /// With the checkpoint's weights unless `options` have some.
  mpkc::Model bind(const mpkc::Module &module, mpk_model_options options = {},
                   bool isChecked = true) const;
  /// Whether the last rows of `logits` are as near the reference as transformers' bfloat16 is.
  bool matches(std::span<const float> logits) const;

  std::string folder;
  std::vector<int32_t> prompt;
  std::vector<int32_t> tokens;
  /// The prompt and all tokens but the last.
  std::vector<int32_t> sequence;
};

mpkc::Device virtualGpu(bool isChecked = true);

template <typename T>
mpk_tensor tensorOf(const std::vector<T> &values, std::vector<int64_t> shape = {},
                    const char *name = nullptr) {
  if (shape.empty())
    shape = {std::ssize(values)};
  mpk_dtype type = std::is_same_v<T, float> ? MPK_F32
                   : sizeof(T) == 2         ? MPK_BF16
                   : sizeof(T) == 4         ? MPK_I32
                                            : MPK_I64;
  mpk_tensor tensor{name, const_cast<T *>(values.data()), type, int32_t(shape.size()), {}, {}};
  std::copy(shape.begin(), shape.end(), tensor.shape);
  return tensor;
}

/// The lists of one step, in the types that vLLM keeps them in.
struct Batch {
  Batch(int64_t pageSize, int64_t tableWidth, int64_t resultWidth)
      : pageSize(pageSize), tableWidth(tableWidth), resultWidth(resultWidth) {}

  /// Rows that continue a sequence at `position`, each with an output.
  void add(std::span<const int32_t> ids, int64_t position, std::span<const int32_t> pages);
  /// A row of the last sequence whose slot is -1, and whose other entries are nonsense.
  void pad();
  /// With every list, and logits and tokens as results. Valid until the lists change size.
  mpk_step step();
  /// Runs step(), and returns the logits.
  std::vector<float> runOn(const mpkc::Model &model);
  /// Valid for as long as the batch.
  const mpk_tensor *keep(mpk_tensor tensor) { return &kept.emplace_back(tensor); }

  int64_t pageSize;
  int64_t tableWidth;
  int64_t resultWidth;
  bool isPrompt = false;
  std::vector<int32_t> tokenIds;
  std::vector<int64_t> positions;
  std::vector<int64_t> slots;
  std::vector<int32_t> queryStarts = {0};
  std::vector<int32_t> lengths;
  std::vector<int32_t> blockTable;
  std::vector<int64_t> outputRows;
  std::vector<float> logits;
  std::vector<int64_t> chosen;

private:
  std::deque<mpk_tensor> kept;
};

/// The logits of a new sequence, from the graph level.
std::vector<float> logitsOf(const mpkc::Model &model, const std::vector<int32_t> &tokens,
                            int64_t vocabulary);

/// The message of the bad-input status that `action` throws. Anything else fails the test.
std::string badInput(const std::function<void()> &action);

} // namespace mpk::test

#endif
