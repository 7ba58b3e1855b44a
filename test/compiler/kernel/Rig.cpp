#include "test/compiler/kernel/Rig.h"

#include "test/support/TestSupport.h"

namespace mpk::test {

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

JsonValue realConfig(const std::string &name) {
  return JsonValue::load(sourcePath("models/shapes") / (name + ".json"));
}

} // namespace mpk::test
