#include "compiler/codegen/KernelCompiler.h"
#include "runtime/api/Statistics.h"
#include "tools/measure/NetworkBenchmark.h"
#include "tools/measure/TraceFile.h"
#include "tools/mpkc/Bench.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Progress.h"

namespace mpk::cli {

int benchNetwork(BenchSetup &setup, const Arguments &arguments) {
  if (arguments.addsBaseline || arguments.addsPrefill || arguments.prefillTrace ||
      arguments.sequenceRows != 1)
    throw BadInput("--baseline, --rows and --prefill are for decoders, and this is a network");
  const Artifact &artifact = setup.model->artifact();
  setup.sanitize(artifact);
  std::optional<Progress> progress("timing a launch");
  Device device(setup.gpu);
  NetworkBenchmark benchmark(device, artifact, setup.weights());
  benchmark.run();
  std::optional<vgpu::Counts> counts =
      setup.gpu.isTimed ? std::optional(vgpu::takeCounts(setup.gpu.handle)) : std::nullopt;
  double microseconds = benchmark.time();

  using Json = nlohmann::ordered_json;
  Json facts = {
      {"timing", kindOfTiming(setup.gpu)}, {"device", setup.gpu.label},
      {"gpu", setup.gpu.target.name},      {"weights", setup.weights() ? "given" : "synthetic"},
      {"step_us", microseconds},           {"step_from", "launch"}};
  facts.update(floorFacts(workOfStep(artifact.program, {}), setup.card));
  facts["dram_bytes"] = counts ? Json(counts->dramBytesRead + counts->dramBytesWritten) : Json();
  facts.update(statisticsOf(artifact.program, &artifact.kernel));
  facts.update(modelFacts(setup.gpu));
  if (arguments.trace) {
    progress.emplace("tracing a launch");
    Artifact tracing = withTracing(artifact);
    facts["critical_path"] = writeTrace(
        *arguments.trace, artifact.program,
        {NetworkBenchmark(device, tracing, setup.weights()).trace()}, kindOfTiming(setup.gpu));
  }
  progress.reset();
  if (arguments.json)
    printJsonLine(facts);
  else
    print(printable(reportNetwork(facts)));
  return 0;
}

} // namespace mpk::cli
