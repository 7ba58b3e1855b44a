#include "tools/mpkc/Bench.h"

#include "compiler/codegen/KernelCompiler.h"
#include "runtime/api/Statistics.h"
#include "runtime/host/Footprint.h"
#include "support/Arithmetic.h"
#include "support/Sizes.h"
#include "tools/measure/CriticalPath.h"
#include "tools/measure/Extension.h"
#include "tools/measure/TimedRuns.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Progress.h"

#include <algorithm>
#include <numeric>

namespace mpk::cli {
namespace {

constexpr int64_t kQuickToModelBytes = 1 << 30;

using Json = nlohmann::ordered_json;

double ratio(uint64_t part, uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<uint64_t>(whole, 1));
}

/// As the user wrote it, where widening would give 0.699999988.
double shortest(float value) { return std::stod(fmt::format("{}", value)); }

Json describeCounts(const vgpu::Counts &counts, const Program &program, int64_t layers) {
  std::vector<uint64_t> bySm = counts.bytesReadBySm;
  // SMs beyond the workers read nothing.
  std::ranges::sort(bySm, std::greater());
  bySm.resize(program.options.workers);
  uint64_t total = std::accumulate(bySm.begin(), bySm.end(), uint64_t(0));
  return {{"dram_bytes", counts.dramBytesRead + counts.dramBytesWritten},
          {"dram_bytes_from", "execution"},
          {"link_bytes", counts.linkBytes},
          {"sector_efficiency", ratio(counts.requestedBytes, counts.sectorBytes)},
          {"warp_instructions", counts.warpInstructions},
          {"warp_instructions_per_weight_byte",
           ratio(counts.warpInstructions, streamedWeightBytes(program))},
          {"round_trips", counts.roundTrips},
          {"round_trips_per_layer", ratio(counts.roundTrips, layers)},
          {"sm_bytes_least", ratio(bySm.back() * bySm.size(), total)},
          {"sm_bytes_most", ratio(bySm.front() * bySm.size(), total)}};
}

/// A cut would fit where the whole does not, and a list must not fail halfway.
void requireRoom(const BenchSetup &setup, Workload workload) {
  const Program &program = setup.model->program();
  const Target &card = setup.gpu.target;
  int64_t weights = program.bytesOfKind(BufferKind::Weight);
  int64_t cache = workload.batch * roundUp(workload.context, program.options.pageSize) *
                  program.bytesOfKind(BufferKind::Cache);
  if (weights + cache + program.arenaBytes() <= card.memoryBytes)
    return;
  if (std::optional<std::string> oversize = describeOversize(program))
    throw Failure("the model cannot be loaded: {}", *oversize);
  throw Failure("{} has {}; batch {} at context {} needs {} for weights, {} for the KV cache and "
                "{} of scratch",
                card.name, formatBytes(card.memoryBytes), workload.batch, workload.context,
                formatBytes(weights), formatBytes(cache), formatBytes(program.arenaBytes()));
}

void checkDecoder(const BenchSetup &setup, const Arguments &arguments) {
  const Program &program = setup.model->program();
  if (arguments.addsBaseline && setup.gpus.size() > 1)
    throw BadInput("--baseline is for one GPU, since its kernels wait for nothing");
  for (Workload workload : setup.workloads) {
    if (arguments.addsPrefill && workload.context == program.options.maxContext)
      throw BadInput("--prefill needs room for a new token; lower --context");
    if (!Benchmark::hasLoop(workload, program) && workload.sampling.temperature != 0)
      throw BadInput("only the token loop samples, and --rows or --max-context rules one out");
  }
  for (Workload workload : setup.workloads)
    requireRoom(setup, workload);
}

struct Figures {
  StepFigures step;
  std::optional<PromptFigures> prompt;
};

StepFigures timeWholeStep(Benchmark &benchmark, const Gpu &gpu, bool addsBaseline) {
  StepFigures figures;
  std::vector<float> logits = benchmark.step();
  if (gpu.isTimed)
    figures.counts = vgpu::takeCounts(gpu.handle);
  figures.times = benchmark.time();
  if (addsBaseline)
    figures.baseline = benchmark.timeBaseline(logits);
  return figures;
}

/// What `extension` leaves, or all without one, is timed whole. A prompt is one sequence at any
/// batch, so `prompts` keeps those that have been timed, by their length.
Figures measure(const BenchSetup &setup, Workload workload, Extension *extension,
                std::map<int64_t, PromptFigures> &prompts, const Arguments &arguments) {
  Progress progress("timing a step");
  const Artifact &artifact = setup.model->artifact();
  std::optional<Benchmark> benchmark;
  auto whole = [&]() -> Benchmark & {
    if (benchmark)
      return *benchmark;
    if (int64_t bytes = workOfStep(artifact.program, workload).bytes * std::ssize(setup.gpus);
        setup.gpu.isTimed && bytes > kQuickToModelBytes)
      say(fmt::format("modelling whole steps that each read {}, at some 10 s for each GiB",
                      formatBytes(bytes)));
    return benchmark.emplace(Devices(setup.gpus), artifact, setup.weights(), workload);
  };
  std::optional<StepFigures> step =
      extension ? extension->timeStep(workload, arguments.addsBaseline) : std::nullopt;
  Figures figures{step ? *step : timeWholeStep(whole(), setup.gpu, arguments.addsBaseline), {}};
  if (!arguments.addsPrefill)
    return figures;
  if (!prompts.contains(workload.context)) {
    Progress progress("timing a prompt");
    std::optional<PromptFigures> extended =
        extension ? extension->timePrompt(workload.context) : std::nullopt;
    prompts[workload.context] = extended ? *extended : PromptFigures{whole().timePrompt()};
  }
  figures.prompt = prompts.at(workload.context);
  return figures;
}

Json describe(const BenchSetup &setup, Workload workload, const Figures &figures,
              const Arguments &arguments) {
  const Artifact &artifact = setup.model->artifact();
  const Program &program = artifact.program;
  const auto &[step, prompt] = figures;
  DependencyPoints points =
      countDependencyPoints(program, workload.rows(), workload.lastPosition());
  Json facts = {{"timing", kindOfTiming(setup.gpu)},
                {"device", labelOf(setup.gpus)},
                {"gpu", setup.gpu.target.name},
                {"batch", workload.batch},
                {"context", workload.context},
                {"weights", setup.weights() ? "given" : "synthetic"},
                {"step_us", step.times.stepMicroseconds},
                {"step_from", step.times.isFromLoop ? "token loop" : "launch"},
                {"launch_us", step.times.launchMicroseconds}};
  if (workload.sequenceRows != 1)
    facts["rows"] = workload.sequenceRows;
  facts.update(floorFacts(workOfStep(program, workload), setup.card));
  if (std::optional<double> used = ExpertUse(program, workload.rows()).mean())
    facts["experts_used"] = *used;
  if (const device::Sampling &sampling = workload.sampling; sampling.temperature != 0)
    facts["sampling"] = {{"temperature", shortest(sampling.temperature)},
                         {"top_k", sampling.topK},
                         {"top_p", shortest(arguments.givenSampling.topP.value_or(1))}};
  if (step.baseline) {
    facts["baseline_step_us"] = step.baseline->microseconds;
    facts["baseline_kernels"] = step.baseline->kernels;
  }
  int64_t layersTimed = step.layersTimed.value_or(points.layers);
  if (prompt) {
    facts["prefill_us"] = prompt->microseconds;
    facts["prefill_floor_us"] =
        floorFacts(workOfPrompt(program, workload.context), setup.card).at("floor_us");
    if (prompt->chunksTimed)
      facts["prefill_chunks_timed"] = *prompt->chunksTimed;
    layersTimed = std::min(layersTimed, prompt->layersTimed.value_or(points.layers));
  }
  if (layersTimed < points.layers)
    facts.update({{"layers_timed", layersTimed}, {"layers", points.layers}});
  if (step.counts) {
    facts.update(describeCounts(*step.counts, program, points.layers));
  } else {
    std::vector<int64_t> scheduled = scheduledBytesByWorker(program, workload);
    facts.update({{"dram_bytes", std::reduce(scheduled.begin(), scheduled.end())},
                  {"dram_bytes_from", "schedule"}});
  }
  facts["dependency_points"] = points.inStep;
  if (points.perLayer)
    facts["dependency_points_per_layer"] = *points.perLayer;
  facts.update(statisticsOf(program, &artifact.kernel));
  facts.update(modelFacts(setup.gpu));
  return facts;
}

/// Returns its critical path.
Json tracePrompt(const BenchSetup &setup, const Artifact &tracing, const std::string &file) {
  Progress progress("tracing a prompt");
  std::vector<Trace> traces;
  auto trace = [&](const Devices &devices) {
    traces = Benchmark(devices, tracing, setup.weights(), {.context = setup.workload().context})
                 .tracePrompt();
  };
  if (setup.gpu.isTimed) {
    TimedRuns runs(setup.gpus);
    runs.add(1, TimedRuns::Products::Omitted, trace);
    runs.finish();
  } else {
    trace(Devices(setup.gpus));
  }
  return writeTrace(file, tracing.program, traces, kindOfTiming(setup.gpu));
}

} // namespace

int bench(const Arguments &arguments) {
  if ((arguments.trace || arguments.prefillTrace) &&
      (arguments.batches.size() > 1 || arguments.contexts.size() > 1))
    throw BadInput("--trace writes one step; give one --batch and one --context");
  BenchSetup setup(arguments);
  if (setup.model->program().isNetwork)
    return benchNetwork(setup, arguments);
  checkDecoder(setup, arguments);
  const Artifact &artifact = setup.model->artifact();
  std::optional<Artifact> tracing;
  if (arguments.trace || arguments.prefillTrace)
    tracing = withTracing(artifact);

  setup.sanitize(artifact);
  Extension extension(setup.gpus, artifact, setup.weights(), {});
  bool extends = setup.gpu.isTimed && !arguments.timesInFull;
  std::map<int64_t, PromptFigures> prompts;
  for (const Workload &workload : setup.workloads) {
    Figures figures = measure(setup, workload, extends ? &extension : nullptr, prompts, arguments);
    Json facts = describe(setup, workload, figures, arguments);
    if (arguments.trace) {
      Progress progress("tracing a step");
      // A new context, so that a modelled trace does not depend on what was timed before it.
      Devices devices(setup.gpus);
      facts["critical_path"] = writeTrace(
          *arguments.trace, artifact.program,
          Benchmark(devices, *tracing, setup.weights(), workload).trace(), kindOfTiming(setup.gpu));
    }
    if (arguments.prefillTrace)
      facts["prefill_critical_path"] = tracePrompt(setup, *tracing, *arguments.prefillTrace);
    if (arguments.json)
      printJsonLine(facts);
    else
      print((&workload == &setup.workloads.front() ? "" : "\n") + printable(reportDecoder(facts)));
  }
  return 0;
}

} // namespace mpk::cli
