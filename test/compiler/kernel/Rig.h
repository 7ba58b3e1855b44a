#ifndef MPK_TEST_COMPILER_KERNEL_RIG_H
#define MPK_TEST_COMPILER_KERNEL_RIG_H

#include "compiler/Compilation.h"
#include "runtime/host/Generate.h"
#include "tools/mpkc/SelfTest.h"

#include <random>

namespace mpk::test {

/// How a kernel loads its weights. Tests name it, since the default depends on the target.
enum class Loads { Direct, Ring };

std::ostream &operator<<(std::ostream &stream, Loads loads);
CompileOptions with(Loads loads, CompileOptions options);
/// A kernel that may have a ring has none if no weight suits one.
Loads loadsOf(const Program &program);

/// A value for every choice.
Tuning randomTuning(std::mt19937_64 &random);

/// `weights` is null for a config alone.
Compilation lowered(const JsonValue &model, const WeightStore *weights,
                    const CompileOptions &options);

/// A compiled model with its weights and a virtual GPU like its target, checked unless it is told
/// not to be.
struct Rig {
  WeightStore weights;
  Artifact artifact;
  Device device;

  Rig(const JsonValue &model, const std::filesystem::path &weightPath,
      const CompileOptions &options, std::optional<vgpu::Checking> checking = vgpu::Checking());
  Rig(const std::filesystem::path &checkpoint, const CompileOptions &options,
      std::optional<vgpu::Checking> checking = vgpu::Checking())
      : Rig(JsonValue::load(checkpoint / "config.json"), checkpoint, options, checking) {}

  Instance instance(const InstanceOptions &options) const {
    return {device, artifact, weights, options};
  }
  /// On as many GPUs of that kind as it was compiled for.
  Group group(InstanceOptions options) const {
    return {Devices(device.gpu().withSiblings(artifact.program.options.gpus)), artifact, &weights,
            std::move(options)};
  }
};

/// The logits of some rows of one sequence, which takes steps of `chunk` rows in the prompt plan.
/// `outputs` are in order, and no step may have more of them than a decode step has rows.
std::vector<float> promptLogits(const Group &group, std::span<const int32_t> tokens, int64_t chunk,
                                std::span<const int64_t> outputs);

/// A model's config.json, at the widths of its public one.
JsonValue realConfig(const std::string &name);

} // namespace mpk::test

#endif
