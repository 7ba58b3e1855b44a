#include "passes/task/LinearTuning.h"

#include "passes/task/SharedMemory.h"
#include "runtime/tasks/Linear.h"
#include "support/Arithmetic.h"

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
/// For each warp. They hold the activations of a round trip to L2 behind the stream of weights.
constexpr int64_t kPipelineBuffers = 2;
constexpr int64_t kMostPipelineTiles = 4;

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
LinearLayout fitBody(LinearLayout body, int64_t fewestRows, int64_t fewestSteps, int64_t budget) {
  for (int64_t mostSteps = body.stepsAhead;; body.rows /= 2) {
    for (body.stepsAhead = mostSteps;; body.stepsAhead -= fewestSteps) {
      int64_t unit = chunkUnitOf(body);
      int64_t units = divideUp(body.depth, unit);
      for (int64_t chunks = divideUp(units, kMaxChunkDepth / unit); chunks <= units; ++chunks) {
        body.chunkDepth = divideUp(units, chunks) * unit;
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

/// The most rows, then the most buffers that fit. Each pass reads all activations again, which
/// costs more than to read a small enough matrix twice, so that one gets fewer rows and more tiles.
LinearLayout fitPipeline(LinearLayout body, const MatrixFormat &format, int64_t taskTiles,
                         const RingLayout &ring, int64_t budget) {
  body.pipelineTiles = body.warpsInSlice();
  while (format.packing && body.pipelineTiles < std::min(taskTiles, kMostPipelineTiles) &&
         2 * body.pipelineTiles + ring.inFlight <= ring.slots) {
    body.pipelineTiles *= 2;
    body.rows = std::min(body.rows, device::kMaxRows * body.warpsInSlice() / body.pipelineTiles);
  }
  for (;; body.rows /= 2) {
    body.stepsAhead = kPipelineBuffers;
    while (body.stepsAhead > 1 && body.sharedBytes() > budget)
      --body.stepsAhead;
    if (body.sharedBytes() <= budget || body.rows == 2 * device::kRowTile)
      return body;
  }
}

/// Whether there is room for the activations of an iteration of so many k-steps, at any row count.
/// A k-step of a packed matrix is up to four times as many columns.
bool canStage(LinearLayout body, const MatrixFormat &format, int64_t steps,
              const CompileOptions &options) {
  body.rows = 2 * device::kRowTile;
  body.stepsAhead = steps;
  body.chunkDepth = chunkUnitOf(body);
  return !format.packing || body.sharedBytes() <= taskSharedBudget(options);
}

/// An iteration is whole slots, and must fit the ring beside the slots in flight. Changes nothing
/// if the ring does not suit.
bool fitIterationsToRing(LinearLayout &fitted, const MatrixFormat &format, const RingLayout &ring,
                         int64_t wantedSteps, const CompileOptions &options) {
  int64_t slotSteps = format.stepsInSlot(ring);
  if (slotSteps == 0)
    return false;
  int64_t freeSlots = ring.slots - ring.inFlight;
  int64_t slices = std::max<int64_t>(fitted.slices, device::kWarps / powerOfTwoBelow(freeSlots));
  // Scales take registers too, so an iteration has fewer k-steps.
  if (format.layout().scaleBytes != 0) {
    wantedSteps = std::min(wantedSteps, kPackedStepsAhead);
    slices = std::max(slices, std::min<int64_t>(slotSteps / kPackedStepsAhead, device::kWarps));
  }
  LinearLayout body = fitted;
  body.slices = std::min(slices, slotSteps);
  int64_t ownSteps = slotSteps / body.slices;
  int64_t mostSlots = powerOfTwoBelow(freeSlots / body.passTiles());
  body.stepsAhead = ownSteps * std::max<int64_t>(std::min(wantedSteps / ownSteps, mostSlots), 1);
  if (mostSlots == 0 || !canStage(body, format, ownSteps, options))
    return false;
  fitted = body;
  return true;
}

std::map<std::string, Parameter> parametersFor(const LinearProblem &problem, int64_t rows,
                                               int64_t slices, int64_t taskTiles,
                                               const CompileOptions &options) {
  const MatrixFormat &format = problem.format;
  std::optional<int64_t> stepsAhead = options.tuning.find("steps_ahead");
  LinearLayout body = linearLayoutFor(format, problem.isNormed, problem.isCentred);
  body.slices = slices;
  body.stepsAhead = stepsAhead.value_or(format.packing ? kPackedStepsAhead : kDirectStepsAhead);
  std::optional<RingLayout> ring = tuneRing(options);
  if (ring &&
      !fitIterationsToRing(body, format, *ring, stepsAhead.value_or(kRingStepsAhead), options))
    ring.reset();
  while (!ring && body.slices > 1 && !canStage(body, format, 1, options))
    body.slices /= 2;
  body.isPipelined =
      ring && problem.isOfDecoder && suitsPipeline(format, problem.isCentred, problem.isReordered);
  std::map<std::string, Parameter> parameters = parametersOf(ring);
  parameters["slices"] = body.slices;
  if (body.isPipelined)
    parameters["pipelined"] = 1;

  int64_t fewestSteps = ring ? format.stepsInSlot(*ring) / body.slices : 1;
  auto addBody = [&](const std::string &prefix, int64_t fewestRows) {
    LinearLayout fitted = fitBody(body, fewestRows, fewestSteps, taskSharedBudget(options));
    parameters[prefix + "chunk"] = fitted.chunkDepth;
    parameters[prefix + "steps_ahead"] = fitted.stepsAhead;
    return fitted;
  };
  if (problem.worksOnOutputs)
    rows = options.maxRows;
  if (problem.worksOnOutputs || rows <= device::kRowTile)
    addBody("", body.rows);
  if (rows <= device::kRowTile)
    return parameters;
  body.rows = powerOfTwoAbove(rows);
  if (body.isPipelined) {
    LinearLayout fitted = fitPipeline(body, format, taskTiles, *ring, taskSharedBudget(options));
    parameters["wide_rows"] = fitted.rows;
    parameters["wide_tiles"] = fitted.pipelineTiles;
    parameters["wide_steps_ahead"] = fitted.stepsAhead;
  } else {
    body.stepsAhead = ring ? fewestSteps : std::min<int64_t>(body.stepsAhead, kMostWideStepsAhead);
    parameters["wide_rows"] = addBody("wide_", 2 * int64_t(device::kRowTile)).rows;
  }
  return parameters;
}

} // namespace

std::vector<LinearChoice> tuneLinears(std::span<const LinearProblem> wave, int64_t rows,
                                      const CompileOptions &options) {
  std::vector<int64_t> tasks = shareWorkers(wave, options.workers);
  // One count for the wave, so that operators which differ only in width are one kind of task.
  int64_t tiles = 1;
  for (size_t i = 0; i < wave.size(); ++i)
    tiles = std::max(
        tiles, divideUp(divideUp(wave[i].width, tasks[i]), device::tileColumns(wave[i].isGated)));
  int64_t slices = std::max(options.tuning.find("fewest_slices").value_or(kFewestSlices),
                            device::kWarps / powerOfTwoAbove(tiles));

  std::vector<LinearChoice> choices;
  choices.reserve(wave.size());
  for (size_t i = 0; i < wave.size(); ++i)
    choices.push_back({tasks[i], parametersFor(wave[i], rows, slices, tiles, options)});
  return choices;
}

} // namespace mpk
