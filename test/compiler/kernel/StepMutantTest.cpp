// Mutants of the code between steps and of work stealing, on a kernel with hardly any tasks.

#include "runtime/api/Handles.h"
#include "test/compiler/api/ApiRig.h"
#include "test/compiler/kernel/PtxMutants.h"
#include "test/compiler/kernel/Rig.h"

#include <gmock/gmock.h>
#include <regex>

namespace mpk::test {
namespace {

constexpr int64_t kWidth = 16;
constexpr const char *kGraph = R"({
  "format": "mpk.graph", "version": 1, "context_length": 1024,
  "weights": [{"name": "table", "dtype": "f32", "shape": [16, 16]}],
  "nodes": [
    {"name": "ids", "op": "tokens"},
    {"name": "x", "op": "embedding", "tokens": "ids", "table": "table"},
    {"name": "a", "op": "attention", "query": "x", "key": "x", "value": "x", "head_size": 16}],
  "outputs": {"logits": "a"}})";

const Artifact &sound() {
  static const Artifact artifact =
      lowered(JsonValue::parse(kGraph, "graph"), nullptr, {.workers = 2, .maxRows = 8}).build();
  return artifact;
}

/// Requests that share steps, wait for a slot and for pages, and are greedy, sampled or cancelled.
void serve(const mpkc::Model &model) {
  std::vector<int32_t> prompt = {1, 2, 3};
  std::vector<float> kept(4 * kWidth);
  mpk_tensor logits = tensorOf(kept, {4, kWidth});
  int32_t stop = 99;
  mpkc::Engine engine(model, {0, 6, 2, 0});
  for (size_t i = 0; i < 8; ++i)
    engine.submit({0, prompt.data(), 1 + i % 3, 4, &stop, 1,
                   i % 2 == 0 ? mpk_sampling{1, 0.5F, int64_t(i / 2), i} : mpk_sampling{},
                   i == 1 ? &logits : nullptr});
  engine.cancel(7);
  while (engine.info().open_requests != 0)
    engine.poll();
}

/// One step that runs, and one that only the second worker finds wrong.
void stepTwice(const mpkc::Model &model, bool isPrompt) {
  Batch batch(16, 2, kWidth);
  batch.isPrompt = isPrompt;
  batch.add(std::vector{1, 2}, 0, std::vector{0});
  batch.add(std::vector{3}, 0, std::vector{1});
  std::vector<mpk_sampling> samplings = {{}, {1, 0, 0, 1}, {}};
  mpk_step step = batch.step();
  step.sampling = samplings.data();
  model.step(step);
  model.wait();
  batch.blockTable[2] = -1;
  batch.blockTable[3] = 1;
  batch.positions[2] = batch.slots[2] = 16;
  batch.lengths[1] = 17;
  model.step(step);
  if (mpk_model_status(model.get(), nullptr) != MPK_BAD_INPUT)
    throw Failure("a wrong step was not refused");
}

std::string reportOf(Artifact artifact, uint64_t seed) {
  std::vector<float> table(kWidth * kWidth);
  for (size_t i = 0; i < table.size(); ++i)
    table[i] = static_cast<float>(i % 7) / 4;
  mpk_tensor weight = tensorOf(table, {kWidth, kWidth}, "table");
  mpkc::Device device(new mpk_device{std::make_shared<api::OpenDevice>(
      Gpu::makeVirtual(artifact.program.options.target, vgpu::Checking{seed}))});
  mpkc::Module module(new mpk_module{std::make_shared<api::Module>(std::move(artifact))});
  try {
    mpkc::Model model(device, module, {0, &weight, 1, nullptr, nullptr, 0, 80, 0, 0});
    for (bool isPrompt : {false, true})
      stepTwice(model, isPrompt);
    serve(model);
    model.wait();
  } catch (const std::runtime_error &error) {
    return error.what();
  }
  return "";
}

TEST(StepMutants, AreCaught) {
  for (uint64_t seed = 0; seed < 6; ++seed)
    EXPECT_EQ(reportOf(sound(), seed), "");
  // Left out are barriers that only make lanes converge, that are votes or that another follows;
  // the acquires of the host's writes, which are not tracked; and the records of a refusal or a
  // fault, which this run never contests.
  const std::regex exempt(
      "bar.warp.sync|skip wait|hasFault|raiseFault|refuse:|Batcher.cuh.* acquire|"
      "(settle #2|run #4|drawTokens #3|layOut( #[23])?|awaitHost|read( #[245])?): drop|"
      "allAgree");
  std::map<std::string, bool> caught;
  for (const Mutant &mutant : findMutants(sound().kernel.ptx)) {
    if (!mutant.needsBatch() || std::regex_search(mutant.site, exempt) || caught[mutant.site])
      continue;
    Artifact artifact = sound();
    artifact.kernel.ptx = mutant.applyTo(artifact.kernel.ptx);
    caught[mutant.site] =
        (reportOf(artifact, 0) + reportOf(artifact, 1)).find("interleaving") != std::string::npos;
  }
  EXPECT_GT(caught.size(), 30U);
  for (const auto &[site, isCaught] : caught)
    EXPECT_TRUE(isCaught) << site;
}

} // namespace

} // namespace mpk::test
