#include "passes/task/LinearTuning.h"

#include "passes/task/SharedMemory.h"
#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/Linear.h"

#include <algorithm>

namespace mpk {
namespace {

/// Half an `mma` tile. A smaller task would spend more on its activations than on its weights.
constexpr int64_t kFewestColumns = 8;
/// With four, the warps of a tile read 256 consecutive bytes of a weight row.
constexpr int64_t kFewestSlices = 4;
/// Six 16-byte loads in flight per lane: three times what saturates an H100, as tiles may be part
/// empty.
constexpr int64_t kDirectStepsAhead = 3;
/// What a warp takes from the ring into registers at once.
constexpr int64_t kRingStepsAhead = 4;
/// Unpacking takes registers too.
constexpr int64_t kPackedStepsAhead = 2;
/// The wide body keeps most of its registers for sums.
constexpr int64_t kMostWideStepsAhead = 2;

/// Each further worker goes to the operator whose tasks are then the largest.
std::vector<int64_t> shareWorkers(std::span<const LinearProblem> wave, int64_t workers) {
  std::vector<int64_t> tasks(wave.size(), 1);
  auto need = [&](size_t i) {
    const LinearProblem &problem = wave[i];
    double bytes = double(problem.width) * double(problem.format.rowBytes());
    bool canSplit = problem.width / (tasks[i] + 1) >= kFewestColumns;
    return canSplit ? bytes * (problem.isGated ? 2 : 1) / double(tasks[i]) : 0;
  };
  for (int64_t given = std::ssize(wave); given < workers; ++given) {
    size_t neediest = 0;
    for (size_t i = 1; i < wave.size(); ++i)
      if (need(i) > need(neediest))
        neediest = i;
    if (need(neediest) == 0)
      break;
    ++tasks[neediest];
  }
  return tasks;
}

/// The most rows, then the deepest run-ahead, then the fewest chunks that fit. If nothing does,
/// the smallest, which the program's check then refuses.
LinearBodyLayout fitBody(LinearBodyLayout body, int64_t fewestRows, int64_t fewestSteps,
                         int64_t budget) {
  for (int64_t mostSteps = body.stepsAhead;; body.rows /= 2) {
    for (body.stepsAhead = mostSteps;; body.stepsAhead -= fewestSteps) {
      int64_t units = divideUp(body.format.depth, body.chunkUnit());
      for (int64_t chunks = 1; chunks <= units; ++chunks) {
        body.chunkDepth = divideUp(units, chunks) * body.chunkUnit();
        if (body.sharedBytes() <= budget)
          return body;
      }
      if (body.stepsAhead == fewestSteps)
        break;
    }
    if (body.rows == fewestRows)
      return body;
  }
}

/// Whether there is room for the activations of a round of so many steps, at any row count. A step
/// of a packed matrix is up to four times as many columns.
bool canStage(LinearBodyLayout body, int64_t steps, const CompileOptions &options) {
  body.rows = 2 * int64_t(device::kRowTile);
  body.stepsAhead = steps;
  body.chunkDepth = body.chunkUnit();
  return !body.format.packing || body.sharedBytes() <= taskSharedBudget(options);
}

/// A round is whole slots, and must fit the ring beside the slots in flight. Changes nothing if the
/// ring does not suit.
bool fitRoundsToRing(LinearBodyLayout &fitted, const RingLayout &ring, int64_t wantedSteps,
                     const CompileOptions &options) {
  if (fitted.format.slotSteps(ring.segmentBytes) == 0)
    return false;
  LinearBodyLayout body = fitted;
  int64_t freeSlots = ring.slots - ring.inFlight;
  body.slices = std::max(body.slices, device::kWarps / powerOfTwoBelow(freeSlots));
  // Scales take registers too, so a round has fewer steps.
  if (body.format.packing && body.format.packing->scaleDepth != 0) {
    wantedSteps = std::min(wantedSteps, kPackedStepsAhead);
    body.slices = std::max(
        body.slices, std::min<int64_t>(body.format.slotSteps(ring.segmentBytes) / kPackedStepsAhead,
                                       device::kWarps));
  }
  while (body.stepsInSlot(ring.segmentBytes) == 0)
    body.slices /= 2;
  int64_t stepsInSlot = body.stepsInSlot(ring.segmentBytes);
  int64_t mostSlots = powerOfTwoBelow(freeSlots * body.slices / device::kWarps);
  body.stepsAhead =
      stepsInSlot * std::max<int64_t>(std::min(wantedSteps / stepsInSlot, mostSlots), 1);
  if (mostSlots == 0 || !canStage(body, stepsInSlot, options))
    return false;
  fitted = body;
  return true;
}

std::map<std::string, Parameter> parametersFor(const LinearProblem &problem, int64_t slices,
                                               const CompileOptions &options) {
  std::optional<int64_t> stepsAhead = options.tuning.find("steps_ahead");
  LinearBodyLayout body{.format = problem.format,
                        .isNormed = problem.isNormed,
                        .isCentred = problem.isCentred,
                        .slices = slices,
                        .stepsAhead = stepsAhead.value_or(
                            problem.format.packing ? kPackedStepsAhead : kDirectStepsAhead),
                        .rows = device::kRowTile,
                        .chunkDepth = 0};
  std::map<std::string, Parameter> parameters;
  std::optional<RingLayout> ring = tuneRing(options);
  if (ring && !fitRoundsToRing(body, *ring, stepsAhead.value_or(kRingStepsAhead), options))
    ring.reset();
  while (!ring && body.slices > 1 && !canStage(body, 1, options))
    body.slices /= 2;
  if (ring) {
    parameters = {{"ring_slots", ring->slots},
                  {"ring_segment", ring->segmentBytes},
                  {"ring_in_flight", ring->inFlight}};
  }
  parameters["slices"] = body.slices;

  int64_t fewestSteps = ring ? body.stepsInSlot(ring->segmentBytes) : 1;
  auto addBody = [&](const std::string &prefix, int64_t fewestRows) {
    LinearBodyLayout fitted = fitBody(body, fewestRows, fewestSteps, taskSharedBudget(options));
    parameters[prefix + "chunk"] = fitted.chunkDepth;
    parameters[prefix + "steps_ahead"] = fitted.stepsAhead;
    return fitted;
  };
  addBody("", body.rows);
  if (options.maxRows > device::kRowTile) {
    body.rows = powerOfTwoAbove(options.maxRows);
    body.stepsAhead = ring ? fewestSteps : std::min(body.stepsAhead, kMostWideStepsAhead);
    parameters["wide_rows"] = addBody("wide_", 2 * int64_t(device::kRowTile)).rows;
  }
  return parameters;
}

} // namespace

std::vector<LinearChoice> tuneLinears(std::span<const LinearProblem> wave,
                                      const CompileOptions &options) {
  std::vector<int64_t> tasks = shareWorkers(wave, options.workers);
  // One count for the wave, so that operators which differ only in width are one kind of task.
  int64_t tiles = 1;
  for (size_t i = 0; i < wave.size(); ++i)
    tiles = std::max(tiles, divideUp(divideUp(wave[i].width, tasks[i]), wave[i].isGated ? 8 : 16));
  int64_t slices = std::max(options.tuning.find("fewest_slices").value_or(kFewestSlices),
                            device::kWarps / powerOfTwoAbove(tiles));

  std::vector<LinearChoice> choices;
  choices.reserve(wave.size());
  for (size_t i = 0; i < wave.size(); ++i)
    choices.push_back({tasks[i], parametersFor(wave[i], slices, options)});
  return choices;
}

} // namespace mpk
