#include "tools/measure/Benchmark.h"

#include "runtime/host/Faults.h"
#include "tools/measure/Synthetic.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace mpk {
namespace {

constexpr int64_t kLoopSteps = 16;

/// Tokens that every embedding of the program has.
std::vector<int32_t> someTokens(const Program &program, int64_t count) {
  int64_t known = std::min(program.logitsWidth(), program.tokenLimit());
  std::vector<int32_t> tokens(count);
  for (int64_t i = 0; i < count; ++i)
    tokens[i] = static_cast<int32_t>((i + 1) % known);
  return tokens;
}

std::vector<float> requireFinite(const Program &program, std::vector<float> logits) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
    throw Failure("{}", describeNotFinite(program, "of the step"));
  return logits;
}

} // namespace

void Workload::check(const CompileOptions &options) const {
  if (batch < 1 || batch > options.maxRows)
    throw BadInput("--batch is {}; expected 1 to {}, the most rows in a step", batch,
                   options.maxRows);
  if (context < 1 || context > options.maxContext)
    throw BadInput("--context is {}; expected 1 to {}, or a greater --max-context", context,
                   options.maxContext);
  if (int64_t most = std::min(options.maxRows / batch, context);
      sequenceRows < 1 || sequenceRows > most)
    throw BadInput("--rows is {}; expected 1 to {}, for this batch and context", sequenceRows,
                   most);
}

std::vector<int64_t> scheduledBytesByWorker(const Program &program, Workload workload) {
  std::vector<int64_t> totals(program.options.workers);
  CheckedProgram checked(program);
  const CheckedPlan &plan = checked.planFor(workload.rows());
  ExpertUse use(program, workload.rows());
  for (const Task &task : plan.plan.tasks) {
    const Operator &op = plan.plan.operators[task.source];
    int64_t bytes = plan[task.source].streamedBytes(task.tile, workload.position());
    if (op.operand("router"))
      bytes = bytes / op.integer("top_k") * use.of(op);
    totals[task.worker.value()] += op.operand("key_cache") ? workload.batch * bytes : bytes;
  }
  return totals;
}

Benchmark::Loop::Loop(Workload workload, const Program &program, bool isModelled) {
  const CompileOptions &options = program.options;
  workload.check(options);
  if (options.hiddenStates)
    throw BadInput("the model was compiled for hidden states, so it has no decode step to time");
  // A generation needs room for its last token too.
  int64_t room = workload.sequenceRows == 1 ? std::max<int64_t>(options.maxContext - 2, 0) : 0;
  timedSteps = std::min(room, isModelled ? 1 : kLoopSteps);
  start = std::clamp<int64_t>(workload.position() - timedSteps, 0, room - timedSteps);
  // Outgrowing a rotary variant would put a whole prompt among the timed steps.
  std::set<int64_t> limits = program.variantLimits();
  for (int64_t limit : std::vector(limits.rbegin(), limits.rend()))
    if (start < limit && start + timedSteps >= limit) {
      timedSteps = std::min(timedSteps, limit - 1);
      start = limit - 1 - timedSteps;
    }
}

Benchmark::Benchmark(const Devices &devices, const Artifact &artifact, const WeightStore *weights,
                     Workload workload, const Program *whole)
    : workload(workload), isModelled(devices.ranks().front()->gpu().isTimed),
      loop(workload, artifact.program, isModelled),
      group(devices, artifact, weights,
            {.positions = std::max(workload.context, loop.start + 1 + loop.timedSteps),
             .sequences = workload.batch,
             .makeWeight = makeRandomWeight}),
      stopwatch(instance.device()), whole(whole ? *whole : artifact.program) {
  for (Instance *rank : group.ranks())
    fillCachesAtRandom(*rank);
}

bool Benchmark::hasLoop(Workload workload, const Program &program) {
  return Loop(workload, program, /*isModelled=*/true).timedSteps != 0;
}

void Benchmark::route(int64_t rows, StepKind kind) {
  if (std::exchange(routed, {rows, kind}) == std::pair(rows, kind))
    return;
  ExpertUse use(whole, rows);
  routings.clear();
  for (Instance *rank : group.ranks())
    routings.emplace_back(*rank, use, kind);
}

void Benchmark::writeStep() {
  route(workload.rows());
  for (Instance *rank : group.ranks())
    rank->writeBatchStep(someTokens(instance.program(), workload.rows()),
                         workload.context - workload.sequenceRows, workload.sequenceRows);
}

void Benchmark::writeStepWithoutHead() {
  writeStep();
  const device::U32 none = 0;
  for (Instance *rank : group.ranks())
    rank->device().write(rank->launchParams().step + offsetof(device::Step, outputCount), &none,
                         sizeof none);
}

std::vector<float> Benchmark::step() {
  writeStep();
  group.launch();
  group.finish();
  return readLogits();
}

std::vector<float> Benchmark::readLogits() const {
  return requireFinite(instance.program(), instance.readLogits(workload.rows()));
}

std::vector<float> Benchmark::stepOfRows(int64_t rows, StepKind kind) {
  route(rows, kind);
  return requireFinite(instance.program(), group.score(someTokens(instance.program(), rows),
                                                       workload.context - rows, rows, kind));
}

double Benchmark::timeRequests(Request request, int64_t count) {
  Engine engine(group, {.maxBatch = count, .timer = &stopwatch});
  request.sampling = workload.sampling;
  for (int32_t last : someTokens(instance.program(), count)) {
    request.prompt.back() = last;
    ++request.sampling.seed;
    engine.submit(request);
  }
  if (std::ranges::count(engine.drain(), EventKind::LogitsNotFinite, &RequestEvent::kind) != 0)
    throw Failure("{}", describeNotFinite(instance.program(), std::ssize(request.prompt) - 1));
  return stopwatch.microseconds();
}

double Benchmark::timeLoop(int64_t steps) {
  route(workload.batch);
  return timeRequests({.prompt = someTokens(instance.program(), loop.start + 1),
                       .maxTokens = steps,
                       .cachedTokens = loop.start,
                       .generatedTokens = 1},
                      workload.batch);
}

double Benchmark::timePrompt() {
  route(chunkRows(), StepKind::Prompt);
  return typical([&] {
    return timeRequests(
        {.prompt = someTokens(instance.program(), workload.context), .maxTokens = 1}, 1);
  });
}

double Benchmark::timeChunk(Range positions, int64_t outputs) {
  route(chunkRows(), StepKind::Prompt);
  for (Instance *rank : group.ranks())
    rank->writeStep(someTokens(instance.program(), positions.size()), positions.begin, outputs,
                    StepKind::Prompt);
  return timeQueued([&] { group.launch(); });
}

double Benchmark::timeQueued(const std::function<void()> &launch) {
  double microseconds = stopwatch.timeQueued(isModelled, launch);
  group.finish();
  return microseconds;
}

double Benchmark::timeLaunch() {
  writeStep();
  return timeQueued([&] { group.launch(); });
}

double Benchmark::timeLayers() {
  writeStepWithoutHead();
  return timeQueued([&] { group.launch(); });
}

Benchmark::Times Benchmark::time() {
  auto typicalLaunch = [&] { return typical([&] { return timeLaunch(); }); };
  if (loop.timedSteps == 0) {
    double launch = typicalLaunch();
    return {launch, launch, false};
  }
  // The shorter loop must not be the one that fetches the code.
  if (isModelled)
    timeLoop(1);
  double one = typical([&] { return timeLoop(1); });
  double more = typical([&] { return timeLoop(1 + loop.timedSteps); });
  return {(more - one) / static_cast<double>(loop.timedSteps), typicalLaunch(), true};
}

Benchmark::BaselineTime Benchmark::timeWrittenAsBaseline() {
  Baseline baseline(instance, routings.front().queues());
  auto time = [&] { return timeQueued([&] { baseline.launch(); }); };
  // The first run depends on what the caches held before, by up to 2%.
  if (isModelled)
    time();
  return {typical(time), baseline.kernels()};
}

Benchmark::BaselineTime Benchmark::timeBaseline(const std::vector<float> &logits) {
  writeStep();
  // Timing has written to the cache.
  fillCachesAtRandom(instance);
  BaselineTime time = timeWrittenAsBaseline();
  if (instance.readLogits(workload.rows()) != logits)
    throw Failure("one kernel for each operator gives other logits than the persistent kernel");
  return time;
}

Benchmark::BaselineTime Benchmark::timeLayersAsBaseline() {
  writeStepWithoutHead();
  return timeWrittenAsBaseline();
}

std::vector<Trace> Benchmark::trace() {
  typical([&] {
    if (loop.timedSteps != 0)
      return timeLoop(2);
    step();
    return timeLaunch();
  });
  return group.readTraces();
}

std::vector<Trace> Benchmark::traceFirstLaunch() {
  step();
  return group.readTraces();
}

std::vector<Trace> Benchmark::tracePrompt() {
  int64_t first = (workload.context - 1) / chunkRows() * chunkRows();
  typical([&] { return timeChunk({first, workload.context}, 1); });
  return group.readTraces();
}

} // namespace mpk
