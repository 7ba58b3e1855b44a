#include "runtime/host/Constants.h"
#include "tools/measure/NetworkBenchmark.h"
#include "tools/mpkc/Bench.h"
#include "tools/mpkc/Progress.h"
#include "tools/mpkc/Requests.h"

#include <algorithm>

namespace mpk::cli {
namespace {

constexpr int64_t kDefaultContext = 128;

} // namespace

std::vector<Workload> workloadsOf(const Arguments &arguments, const Program &program) {
  const GivenSampling &given = arguments.givenSampling;
  if (program.isNetwork) {
    if (!arguments.batches.empty() || !arguments.contexts.empty())
      throw BadInput("--batch and --context are for decoders; a network's sizes come from --shape");
    if (given.temperature || given.topK || given.topP)
      throw BadInput("--temperature, --top-k and --top-p are for decoders, and this is a network");
    return {Workload()};
  }
  auto orDefault = [](const std::vector<int64_t> &values, int64_t value) {
    return values.empty() ? std::vector{value} : values;
  };
  mpk_sampling sampling = samplingOf(given);
  std::vector<Workload> workloads;
  for (int64_t batch : orDefault(arguments.batches, 1))
    for (int64_t context :
         orDefault(arguments.contexts, std::min(kDefaultContext, program.options.maxContext))) {
      workloads.push_back({batch,
                           context,
                           {sampling.temperature, sampling.top_p, sampling.top_k, sampling.seed},
                           arguments.sequenceRows});
      workloads.back().check(program.options);
    }
  return workloads;
}

BenchSetup::BenchSetup(const Arguments &arguments)
    : devices(deviceChoiceOf(arguments)),
      hasPrompts(arguments.addsPrefill || arguments.prefillTrace),
      model(arguments.model, {.device = arguments.device}) {
  const Program &program = model->program();
  workloads = workloadsOf(arguments, program);
  if (weights())
    checkWeights(program, *weights());
  gpus = pickWithClock(devices, program, arguments.model);
  gpu = gpus.front();
  card = gpu.target.gigabytesPerSecond == 0 && arguments.model.target()
             ? findTarget(*arguments.model.target())
             : gpu.target;
}

void BenchSetup::sanitize(const Artifact &artifact) const {
  if (!devices.checking)
    return;
  const CompileOptions &options = artifact.program.options;
  Progress progress("checking a step");
  Devices checked(makeVirtual(devices, options.target).withSiblings(options.gpus));
  if (artifact.program.isNetwork)
    NetworkBenchmark(*checked.ranks().front(), artifact, weights()).run();
  else
    for (Workload workload : workloads) {
      Benchmark benchmark(checked, artifact, weights(), workload);
      benchmark.step();
      if (hasPrompts)
        benchmark.stepOfRows(std::min(workload.context, options.maxRows), StepKind::Prompt);
    }
}

} // namespace mpk::cli
