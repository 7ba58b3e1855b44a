#include "compiler/codegen/KernelCompiler.h"
#include "runtime/host/NetworkBenchmark.h"
#include "runtime/support/Sizes.h"
#include "tools/mpkc/Bench.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Statistics.h"
#include "tools/mpkc/TraceFile.h"

namespace mpk::cli {

int benchNetwork(BenchSetup &setup, const Arguments &arguments) {
  if (arguments.batch || arguments.context || arguments.addsBaseline || arguments.addsPrefill)
    throw BadInput("--batch, --context, --baseline and --prefill are for decoders; a network's "
                   "sizes come from --shape");
  const Artifact &artifact = setup.model.artifact();
  if (setup.devices.checking) {
    Device checked(setup.devices.makeVirtual(artifact.program.options.target));
    NetworkBenchmark(checked, artifact, setup.weights()).run();
  }
  Device device(setup.gpu);
  NetworkBenchmark benchmark(device, artifact, setup.weights());
  benchmark.run();
  int64_t floor = networkFloorBytes(artifact.program);
  std::optional<vgpu::Counts> counts =
      setup.gpu.isTimed ? std::optional(vgpu::takeCounts(setup.gpu.handle)) : std::nullopt;
  double microseconds = benchmark.time();

  using Json = nlohmann::ordered_json;
  int64_t rate = setup.readRate(arguments);
  Json facts = {
      {"timing", kindOfTiming(setup.gpu)},
      {"device", setup.gpu.label},
      {"gpu", setup.gpu.target.name},
      {"weights", setup.weights() ? "given" : "synthetic"},
      {"step_us", microseconds},
      {"step_from", "launch"},
      {"floor_us", rate > 0 ? Json(double(floor) / double(rate) / 1e3) : Json()},
      {"floor_bytes", floor},
      {"dram_bytes", counts ? Json(counts->dramBytesRead + counts->dramBytesWritten) : Json()}};
  facts.update(statisticsOf(artifact.program, &artifact.kernel));
  std::string text = fmt::format("launch     {:.1f} us ({}) on {}, with {} workers\n"
                                 "floor      {} of inputs, outputs and weights\n",
                                 microseconds, kindOfTiming(setup.gpu), setup.gpu.target.name,
                                 artifact.program.options.workers, formatBytes(floor));
  if (arguments.trace) {
    Artifact tracing = withTracing(artifact);
    facts["critical_path"] = writeTrace(
        *arguments.trace, artifact.program,
        {NetworkBenchmark(device, tracing, setup.weights()).trace()}, kindOfTiming(setup.gpu));
    text += "\n" + describeCriticalPath(facts["critical_path"]) + "\n";
  }
  if (arguments.json)
    printJsonLine(facts);
  else
    print(text);
  return 0;
}

} // namespace mpk::cli
