// A wave is the operators at one depth of the dependency graph. Its slowest worker holds up the
// next wave, so each wave is balanced by itself, and ties go to the worker with least in all.

#include "passes/Passes.h"
#include "passes/task/ProgramIr.h"

#include <numeric>

namespace mpk {

#define GEN_PASS_DEF_PLACE
#include "passes/Passes.h.inc"

namespace {

/// The context at which attention is weighed.
constexpr int64_t kTypicalPosition = 1023;
/// What an SM could stream during one round trip to memory, which even an empty task takes.
constexpr int64_t kBytesPerTask = 16 << 10;

/// A task that may be inactive stays in the wave that it waits for. It then avoids the workers that
/// are busy in every step, and signals at once when it has nothing to do.
std::vector<uint32_t> wavesOfOperators(const CheckedPlan &checked) {
  const Plan &plan = checked.plan;
  std::vector<uint32_t> waves(plan.operators.size());
  std::vector<std::set<uint32_t>> sources(plan.events.size());
  for (const Task &task : plan.tasks) {
    uint32_t distance = checked.activeFrom(task) == 0 ? 1 : 0;
    for (Schedule::Wait wait : task.waits)
      for (uint32_t source : sources[wait.event])
        if (source != task.source)
          waves[task.source] = std::max(waves[task.source], waves[source] + distance);
    for (uint32_t event : task.signals)
      sources[event].insert(task.source);
  }
  return waves;
}

void placeWave(std::span<Task> wave, const CheckedPlan &checked, int64_t position,
               std::vector<int64_t> &totals,
               std::vector<std::optional<uint32_t>> &workersOfEvents) {
  std::vector<std::pair<int64_t, Task *>> byCost;
  for (Task &task : wave) {
    // Its last wait is for its latest input.
    if (checked[task.source].staysWithInput() && !task.waits.empty() &&
        workersOfEvents[task.waits.back().event]) {
      task.worker = workersOfEvents[task.waits.back().event];
      continue;
    }
    int64_t bytes = kBytesPerTask + checked[task.source].streamedBytes(task.tile, position);
    byCost.emplace_back(checked.activeFrom(task) == 0 ? bytes : bytes / 2, &task);
  }
  llvm::sort(byCost, [](const auto &a, const auto &b) {
    return a.first != b.first ? a.first > b.first : a.second < b.second;
  });

  std::vector<int64_t> loads(totals.size());
  for (auto [cost, task] : byCost) {
    uint32_t best = 0;
    for (uint32_t worker = 1; worker < loads.size(); ++worker)
      if (std::pair(loads[worker], totals[worker]) < std::pair(loads[best], totals[best]))
        best = worker;
    task->worker = best;
    loads[best] += cost;
    totals[best] += cost;
  }
  for (const Task &task : wave)
    for (uint32_t event : task.signals)
      workersOfEvents[event] = task.worker;
}

void place(Plan &plan, PlanOrigins &planOrigins, const CheckedPlan &checked) {
  const Program &program = checked.program;
  std::vector<uint32_t> waves = wavesOfOperators(checked);
  auto waveOf = [&](const Task &task) { return waves[task.source]; };

  std::vector<uint32_t> order(plan.tasks.size());
  std::iota(order.begin(), order.end(), 0);
  llvm::sort(order, [&](uint32_t a, uint32_t b) {
    return std::pair(waveOf(plan.tasks[a]), a) < std::pair(waveOf(plan.tasks[b]), b);
  });
  std::vector<Task> tasks;
  std::vector<Origin> origins;
  for (uint32_t index : order) {
    tasks.push_back(std::move(plan.tasks[index]));
    origins.push_back(planOrigins.tasks[index]);
  }

  std::vector<int64_t> totals(program.options.workers);
  std::vector<std::optional<uint32_t>> workersOfEvents(plan.events.size());
  int64_t position = std::min(kTypicalPosition, program.options.maxContext - 1);
  for (auto first = tasks.begin(); first != tasks.end();) {
    auto last = std::find_if(first, tasks.end(),
                             [&](const Task &task) { return waveOf(task) != waveOf(*first); });
    placeWave({first, last}, checked, position, totals, workersOfEvents);
    first = last;
  }
  plan.tasks = std::move(tasks);
  planOrigins.tasks = std::move(origins);
}

struct Place : impl::PlaceBase<Place> {
  void runOnOperation() override {
    if (failed(rewritePlans(getOperation(), place)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mpk
