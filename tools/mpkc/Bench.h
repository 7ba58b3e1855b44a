#ifndef MPK_TOOLS_MPKC_BENCH_H
#define MPK_TOOLS_MPKC_BENCH_H

#include "tools/measure/Benchmark.h"
#include "tools/measure/TraceFile.h"
#include "tools/mpkc/BenchFacts.h"
#include "tools/mpkc/BenchReport.h"
#include "tools/mpkc/Devices.h"
#include "tools/mpkc/Model.h"

namespace mpk::cli {

/// One for each batch and context, batch by batch. Throws BadInput unless the program takes all.
std::vector<Workload> workloadsOf(const Arguments &arguments, const Program &program);

/// What `bench`, `tune` and `inspect --html` all take from their arguments.
struct BenchSetup {
  DeviceChoice devices;
  /// Whether prompts are timed too.
  bool hasPrompts;
  Model model;
  /// Only `bench` has more than one.
  std::vector<Workload> workloads;
  /// Real ones or timed virtual ones, and the first of them.
  std::vector<Gpu> gpus;
  Gpu gpu;
  /// For floors: the GPU itself, or a target that was named for it if its read rate is not known.
  Target card;

  /// Throws BadInput for all that can be refused before code generation.
  explicit BenchSetup(const Arguments &arguments);

  Workload workload() const { return workloads.front(); }
  /// Null where random ones must do.
  const WeightStore *weights() const { return model.weights(); }
  /// With `--sanitize`, runs each workload's step, and the end of its prompt, in checked mode.
  /// Throws Failure at a finding.
  void sanitize(const Artifact &artifact) const;
};

int benchNetwork(BenchSetup &setup, const Arguments &arguments);

} // namespace mpk::cli

#endif
