#include "tools/measure/Extension.h"

#include "compiler/Reschedule.h"
#include "runtime/program/TargetTiming.h"
#include "support/Arithmetic.h"
#include "tools/measure/ChunkSample.h"
#include "tools/measure/TimedRuns.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace mpk {
namespace {

using enum TimedRuns::Products;

/// A whole run takes about so many steps.
constexpr double kStepsOfWholeRun = 5;
/// That stand for a prompt's full chunks.
constexpr int64_t kMostChunks = 8;
/// The smallest sample has so many layers in all its terms.
constexpr double kFewestLayers = 3;
/// An empty L2 costs a launch some microseconds, which show in one that reads less than this many
/// times coldBytesOf().
constexpr int64_t kShortLaunch = 8;

/// What a cut's step took without the output head.
struct TermFigures {
  double microseconds = 0;
  vgpu::Counts counts;
  Benchmark::BaselineTime baseline = {};
};

vgpu::Counts takeCounts(const Devices &devices) {
  return vgpu::takeCounts(devices.ranks().front()->gpu().handle);
}

void extendCounts(vgpu::Counts &counts, const LayerSample &sample,
                  std::span<const TermFigures> terms, const std::vector<int64_t> &scheduled) {
  auto extended = [&](auto countOf) {
    auto sum = static_cast<double>(std::invoke(countOf, counts));
    for (size_t index = 0; index < terms.size(); ++index)
      sum += sample.terms[index].weight *
             static_cast<double>(std::invoke(countOf, terms[index].counts));
    return std::max<int64_t>(std::llround(sum), 0);
  };
  using vgpu::Counts;
  for (auto member :
       {&Counts::dramBytesRead, &Counts::dramBytesWritten, &Counts::requestedBytes,
        &Counts::sectorBytes, &Counts::linkBytes, &Counts::warpInstructions, &Counts::roundTrips})
    counts.*member = extended(member);
  // Layers take turns to give an SM more, so a few would overstate the imbalance. The whole's
  // schedule gives each SM its weights and caches, and the rest is spread evenly.
  int64_t rest = extended([](const Counts &some) {
                   return std::reduce(some.bytesReadBySm.begin(), some.bytesReadBySm.end());
                 }) -
                 std::reduce(scheduled.begin(), scheduled.end());
  counts.bytesReadBySm.clear();
  for (int64_t bytes : scheduled)
    counts.bytesReadBySm.push_back(std::max<int64_t>(bytes + rest / std::ssize(scheduled), 0));
}

} // namespace

double Extension::effortOf(const StepShape &shape) const {
  std::vector<double> efforts = effortByOperator(whole.program, shape);
  return std::accumulate(efforts.begin(), efforts.end(), 0.0) * static_cast<double>(gpus.size());
}

std::optional<LayerSample> Extension::sampleLayers(const StepShape &shape, double effort,
                                                   int64_t baseBytes) {
  if (!std::exchange(hasLookedForLayers, true)) {
    stack = LayerStack::of(whole);
    // A cut gets a new schedule, which would hide what an edit does.
    if (stack && !hasCompilersSchedule(whole.program))
      stack.reset();
  }
  if (!stack)
    return std::nullopt;
  return LayerSample::of(*stack, whole.program, shape, effort / static_cast<double>(gpus.size()),
                         baseBytes);
}

std::optional<StepFigures> Extension::timeStep(Workload workload, bool addsBaseline) {
  const Program &program = whole.program;
  Work work = workOfStep(program, workload);
  if (effortOf(StepShape::of(workload)) <= limits.quick)
    return std::nullopt;
  std::optional<LayerSample> sample =
      sampleLayers(StepShape::of(workload), limits.step, coldBytesOf(gpus.front().target));
  if (!sample)
    return std::nullopt;

  TimedRuns runs(gpus);
  StepFigures figures{.layersTimed = sample->layers};
  auto onBase = [&](double steps, const std::function<void(Benchmark &, const Devices &)> &run) {
    runs.add(steps * sample->baseEffort, Computed, [&, run](const Devices &devices) {
      Benchmark benchmark(devices, sample->base, weights, workload, &program);
      run(benchmark, devices);
    });
  };
  bool warms = work.bytes < kShortLaunch * coldBytesOf(gpus.front().target);
  onBase(1 + warms + 2 * addsBaseline, [&](Benchmark &benchmark, const Devices &devices) {
    figures.times.launchMicroseconds = benchmark.timeLaunch();
    figures.counts = takeCounts(devices);
    std::vector<float> logits = benchmark.readLogits();
    if (warms)
      figures.times.launchMicroseconds = benchmark.timeLaunch();
    if (addsBaseline)
      figures.baseline = benchmark.timeBaseline(logits);
  });
  std::array<double, 2> loops = {};
  figures.times.isFromLoop = Benchmark::hasLoop(workload, program);
  for (int steps = 1; figures.times.isFromLoop && steps <= 2; ++steps)
    onBase(steps, [&, steps](Benchmark &benchmark, const Devices &) {
      loops[steps - 1] = benchmark.timeLoop(steps);
    });
  std::vector<TermFigures> terms(sample->terms.size());
  for (size_t index = 0; index < terms.size(); ++index) {
    const LayerSample::Term &term = sample->terms[index];
    runs.add(term.effort, Omitted, [&, &own = terms[index]](const Devices &devices) {
      Benchmark benchmark(devices, term.cut, nullptr, workload, &program);
      own.microseconds = benchmark.timeLayers();
      own.counts = takeCounts(devices);
    });
    if (addsBaseline)
      runs.add(2 * term.effort, Omitted, [&, &own = terms[index]](const Devices &devices) {
        own.baseline =
            Benchmark(devices, term.cut, nullptr, workload, &program).timeLayersAsBaseline();
      });
  }
  runs.finish();

  auto added = [&](auto figureOf) {
    double sum = 0;
    for (size_t index = 0; index < terms.size(); ++index)
      sum += sample->terms[index].weight * static_cast<double>(figureOf(terms[index]));
    return sum;
  };
  double layers = added([](const TermFigures &term) { return term.microseconds; });
  figures.times.launchMicroseconds += layers;
  figures.times.stepMicroseconds =
      figures.times.isFromLoop ? loops[1] - loops[0] + layers : figures.times.launchMicroseconds;
  if (figures.baseline) {
    figures.baseline->microseconds +=
        added([](const TermFigures &term) { return term.baseline.microseconds; });
    figures.baseline->kernels +=
        std::llround(added([](const TermFigures &term) { return term.baseline.kernels; }));
  }
  extendCounts(figures.counts.value(), *sample, terms, scheduledBytesByWorker(program, workload));
  return figures;
}

std::optional<PromptFigures> Extension::timePrompt(int64_t tokens) {
  const Program &program = whole.program;
  int64_t rows = std::min(tokens, program.options.prefillChunk);
  int64_t allChunks = divideUp(tokens, rows);
  StepShape typical{1, {(tokens - rows) / 2, (tokens + rows) / 2}, 1, /*isPrompt=*/true};
  Work work = sumOf(workByOperator(program, program.mainPlan(), typical));
  double effort = effortOf(typical);
  // Sampled chunks start from an empty L2, where those of so small a model would find weights.
  bool isWarm = static_cast<double>(work.bytes) < 2 * timingOf(gpus.front().target).l2Bytes;
  if (isWarm || effort * static_cast<double>(allChunks) <= kStepsOfWholeRun * limits.quick)
    return std::nullopt;

  // Effort goes to more chunks before it goes to more layers.
  auto layers = static_cast<double>(
      std::ranges::count(program.mainPlan().operators, "attention", &Operator::kind));
  auto affordable =
      static_cast<int64_t>(limits.prompt / (effort * std::min(kFewestLayers / layers, 1.0)));
  std::vector<Chunk> chunks =
      sampleChunks(tokens, rows, std::clamp<int64_t>(affordable, 1, kMostChunks));
  std::optional<LayerSample> sample =
      sampleLayers(typical, limits.prompt / static_cast<double>(2 * chunks.size()), 0);
  if (!sample && std::ssize(chunks) >= allChunks)
    return std::nullopt;

  std::optional<int64_t> chunksTimed =
      std::ssize(chunks) < allChunks ? std::optional(std::ssize(chunks)) : std::nullopt;
  TimedRuns runs(gpus);
  std::deque<double> parts;
  auto add = [&](const Artifact &cut, double cutEffort, Range positions, int64_t outputs,
                 double weight) {
    runs.add(cutEffort, Omitted,
             [&, positions, outputs, weight, &part = parts.emplace_back()](const Devices &devices) {
               Benchmark benchmark(devices, cut, nullptr, {.context = tokens}, &program);
               part = weight * benchmark.timeChunk(positions, outputs);
             });
  };
  // One chunk of the base is timed with the output head, as the prompt's last has it.
  const Artifact &base = sample ? sample->base : whole;
  add(base, sample ? sample->baseEffort : effort, chunks.back().positions, 1, 1);
  for (const Chunk &chunk : chunks) {
    double ofBase = chunk.weight - (&chunk == &chunks.back() ? 1 : 0);
    if (!sample && ofBase != 0)
      add(whole, effort, chunk.positions, 0, ofBase);
    // The base has the last layer alone, as the first term has.
    for (size_t index = 0; sample && index < sample->terms.size(); ++index) {
      const LayerSample::Term &term = sample->terms[index];
      add(term.cut, term.effort, chunk.positions, 0,
          chunk.weight * term.weight + (index == 0 ? ofBase : 0));
    }
  }
  runs.finish();
  return PromptFigures{.microseconds = std::accumulate(parts.begin(), parts.end(), 0.0),
                       .layersTimed = sample ? std::optional(sample->layers) : std::nullopt,
                       .chunksTimed = chunksTimed};
}

} // namespace mpk
