#include "test/compiler/kernel/Rig.h"

#include "runtime/tasks/CheckedProgram.h"
#include "test/support/TestSupport.h"

namespace mpk::test {

std::ostream &operator<<(std::ostream &stream, Loads loads) {
  return stream << (loads == Loads::Ring ? "ring" : "direct");
}

CompileOptions with(Loads loads, CompileOptions options) {
  options.tuning.set("ring_kib", loads == Loads::Ring ? 128 : 0);
  return options;
}

Loads loadsOf(const Program &program) {
  return CheckedProgram(program).ring() ? Loads::Ring : Loads::Direct;
}

Tuning randomTuning(std::mt19937_64 &random) {
  Tuning tuning;
  for (const Choice &choice : allChoices())
    tuning.set(choice.name, choice.values[random() % choice.values.size()]);
  return tuning;
}

Compilation lowered(const JsonValue &model, const WeightStore *weights,
                    const CompileOptions &options) {
  Compilation compilation = Compilation::fromJson(model, weights);
  compilation.lower(options);
  return compilation;
}

Rig::Rig(const JsonValue &model, const std::filesystem::path &weightPath,
         const CompileOptions &options, std::optional<vgpu::Checking> checking)
    : weights(WeightStore::open(weightPath)), artifact(lowered(model, &weights, options).build()),
      device(Gpu::makeVirtual(options.target, checking)) {}

std::vector<float> promptLogits(const Group &group, std::span<const int32_t> tokens, int64_t chunk,
                                std::span<const int64_t> outputs) {
  std::vector<float> logits;
  for (int64_t first = 0; first < std::ssize(tokens); first += chunk) {
    int64_t rows = std::min(chunk, std::ssize(tokens) - first);
    std::vector<uint32_t> own;
    for (int64_t output : outputs)
      if (output >= first && output < first + rows)
        own.push_back(output - first);
    for (Instance *rank : group.ranks()) {
      rank->writeStep(tokens.subspan(first, rows), first, std::ssize(own), StepKind::Prompt);
      if (!own.empty())
        rank->device().write(rank->launchParams().step + offsetof(device::Step, outputRow),
                             own.data(), own.size() * sizeof(uint32_t));
    }
    group.launch();
    group.finish();
    if (!own.empty())
      std::ranges::copy(group.leader().readLogits(std::ssize(own)), std::back_inserter(logits));
  }
  return logits;
}

JsonValue realConfig(const std::string &name) {
  return JsonValue::load(sourcePath("models/shapes") / (name + ".json"));
}

} // namespace mpk::test
