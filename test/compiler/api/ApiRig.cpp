#include "test/compiler/api/ApiRig.h"

#include "runtime/formats/Npy.h"
#include "tools/mpkc/SelfTest.h"

#include <cmath>
#include <gtest/gtest.h>

namespace mpk::test {

Checkpoint::Checkpoint(const std::string &name)
    : folder(sourcePath("test/data/checkpoints") / name) {
  JsonValue expected = JsonValue::load(folder + "/expected.json");
  prompt = sequence = cli::idsOf(expected.at("prompt"));
  tokens = cli::idsOf(expected.at("tokens"));
  sequence.insert(sequence.end(), tokens.begin(), tokens.end() - 1);
}

mpkc::Module Checkpoint::compile(mpk_compile_options options) const {
  static const ScratchFolder cache;
  options.path = folder.c_str();
  options.target = options.target ? options.target : "h100";
  options.workers = options.workers != 0 ? options.workers : 4;
  options.cache_dir = cache.path().c_str();
  options.cache_bytes = 1 << 30;
  return mpkc::Module::compile(options);
}

mpkc::Model Checkpoint::bind(const mpkc::Module &module, mpk_model_options options,
                             bool isChecked) const {
  if (!options.weights)
    options.weights_path = folder.c_str();
  return {virtualGpu(isChecked), module, options};
}

bool Checkpoint::matches(std::span<const float> logits) const {
  std::vector<float> expected = readNpy(folder + "/logits.npy").values;
  return cli::relativeError(logits.last(expected.size()), expected) <=
         JsonValue::load(folder + "/expected.json").at("bf16_error").number();
}

mpkc::Device virtualGpu(bool isChecked) {
  return mpkc::Device({0, "virtual", nullptr, nullptr, isChecked, nullptr});
}

void Batch::add(std::span<const int32_t> ids, int64_t position, std::span<const int32_t> pages) {
  for (int32_t id : ids) {
    outputRows.push_back(std::ssize(tokenIds));
    tokenIds.push_back(id);
    slots.push_back(pages[position / pageSize] * pageSize + position % pageSize);
    positions.push_back(position++);
  }
  queryStarts.push_back(static_cast<int32_t>(tokenIds.size()));
  lengths.push_back(static_cast<int32_t>(position));
  blockTable.insert(blockTable.end(), pages.begin(), pages.end());
  blockTable.resize(lengths.size() * tableWidth, -1);
}

void Batch::pad() {
  tokenIds.push_back(-7);
  positions.push_back(INT64_MAX);
  slots.push_back(-1);
  ++queryStarts.back();
}

mpk_step Batch::step() {
  logits.assign(outputRows.size() * resultWidth, NAN);
  chosen.assign(outputRows.size(), -1);
  mpk_step step{};
  step.size = sizeof step;
  step.is_prompt = isPrompt;
  step.token_ids = keep(tensorOf(tokenIds));
  step.query_starts = keep(tensorOf(queryStarts));
  step.sequence_lengths = keep(tensorOf(lengths));
  step.positions = keep(tensorOf(positions));
  step.block_table = keep(tensorOf(blockTable, {std::ssize(lengths), tableWidth}));
  step.slot_mapping = keep(tensorOf(slots));
  step.output_rows = keep(tensorOf(outputRows));
  step.logits = keep(tensorOf(logits, {std::ssize(outputRows), resultWidth}));
  step.tokens = keep(tensorOf(chosen));
  return step;
}

std::vector<float> Batch::runOn(const mpkc::Model &model) {
  model.step(step());
  model.wait();
  return logits;
}

std::vector<float> logitsOf(const mpkc::Model &model, const std::vector<int32_t> &tokens,
                            int64_t vocabulary) {
  std::vector<float> logits(tokens.size() * vocabulary);
  model.run({tensorOf(tokens, {}, "tokens"),
             tensorOf(logits, {std::ssize(tokens), vocabulary}, "logits")});
  model.wait();
  return logits;
}

std::string badInput(const std::function<void()> &action) {
  try {
    action();
  } catch (const mpkc::Error &error) {
    EXPECT_EQ(error.status(), MPK_BAD_INPUT) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "it was accepted";
  return "";
}

} // namespace mpk::test
