#include "passes/task/Tuning.h"

#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/Linear.h"
#include "runtime/tasks/Operations.h"

#include <algorithm>
#include <bit>

namespace mpk {
namespace {

/// Shared memory comes out of L1, which holds the weight loads in flight.
constexpr int64_t kMostSharedBytes = 128 << 10;
/// Half an `mma` tile. A smaller task would spend more on its activations than on its weights.
constexpr int64_t kFewestColumns = 8;
/// With four, the warps of a tile read 256 consecutive bytes of a weight row.
constexpr int64_t kFewestSlices = 4;
/// Four 16-byte loads in flight per lane: twice what saturates an H100, as tiles may be part empty.
constexpr int64_t kStepsAhead = 3;
/// The keys and values of one stage of attention.
constexpr int64_t kAttentionTileKib = 64;

/// What a ring leaves to the tasks, at least.
constexpr int64_t kFewestSharedBytes = 40 << 10;

/// None where the target has no room for enough slots.
std::optional<RingLayout> tuneRing(const CompileOptions &options) {
  int64_t bytes = std::min(options.tuning.find("ring_kib").value_or(0) << 10,
                           taskSharedLimit(options.target) - kFewestSharedBytes);
  RingLayout ring{0, options.tuning.find("ring_segment").value_or(1024), 0, 0,
                  options.tuning.find("ring_loaders").value_or(4)};
  ring.slots = std::min((bytes - ring.sharedBytes()) / ring.slotBytes(), kMaxRingSlots);
  int64_t inFlightBytes = options.tuning.find("ring_in_flight_kib").value_or(48) << 10;
  ring.inFlight = std::min(divideUp(inFlightBytes, 16 * ring.segmentBytes), ring.slots - 2);
  int64_t aheadBytes = options.tuning.find("ring_ahead_kib").value_or(inFlightBytes >> 10) << 10;
  ring.inFlightAhead = std::min(divideUp(aheadBytes, 16 * ring.segmentBytes), ring.inFlight);
  return ring.inFlight > 0 ? std::optional(ring) : std::nullopt;
}

int64_t sharedBudget(const CompileOptions &options) {
  std::optional<RingLayout> ring = tuneRing(options);
  return std::min(kMostSharedBytes,
                  taskSharedLimit(options.target) - (ring ? ring->sharedBytes() : 0));
}

int64_t powerOfTwoAbove(int64_t value) { return std::bit_ceil(static_cast<uint64_t>(value)); }

/// Each further worker goes to the operator whose tasks are then the largest.
std::vector<int64_t> shareWorkers(std::span<const LinearProblem> wave, int64_t workers) {
  std::vector<int64_t> tasks(wave.size(), 1);
  auto need = [&](size_t i) {
    const LinearProblem &problem = wave[i];
    double bytes = double(problem.width) * double(problem.depth * bytesOf(problem.weight));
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
      int64_t units = divideUp(body.depth, body.chunkUnit());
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

} // namespace

std::vector<Range> splitEvenly(int64_t extent, int64_t parts) {
  parts = std::clamp<int64_t>(parts, 1, extent);
  std::vector<Range> ranges;
  ranges.reserve(parts);
  for (int64_t part = 0; part < parts; ++part)
    ranges.push_back({extent * part / parts, extent * (part + 1) / parts});
  return ranges;
}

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
  for (size_t i = 0; i < wave.size(); ++i) {
    LinearBodyLayout body{.product = LinearBodyLayout::Product::of(wave[i].weight, options.precise),
                          .depth = wave[i].depth,
                          .isNormed = wave[i].isNormed,
                          .slices = slices,
                          .stepsAhead = options.tuning.find("steps_ahead").value_or(kStepsAhead),
                          .rows = device::kRowTile,
                          .chunkDepth = 0};
    LinearChoice choice{tasks[i], {}};
    std::optional<RingLayout> ring =
        body.suitsRing(wave[i].weight) ? tuneRing(options) : std::nullopt;
    if (ring) {
      int64_t mostTiles = std::bit_floor(static_cast<uint64_t>(ring->slots - ring->inFlight));
      body.slices = std::max(body.slices, device::kWarps / mostTiles);
      while (body.stepsIn(ring->segmentBytes) == 0)
        body.slices /= 2;
      choice.parameters = {{"ring_slots", ring->slots},
                           {"ring_segment", ring->segmentBytes},
                           {"ring_in_flight", ring->inFlight},
                           {"ring_in_flight_ahead", ring->inFlightAhead},
                           {"ring_loaders", ring->loaders}};
    }
    choice.parameters["slices"] = body.slices;
    int64_t fewestSteps = ring ? body.stepsIn(ring->segmentBytes) : 1;
    auto addBody = [&](const std::string &prefix, int64_t fewestRows) {
      LinearBodyLayout fitted = fitBody(body, fewestRows, fewestSteps, sharedBudget(options));
      choice.parameters[prefix + "chunk"] = fitted.chunkDepth;
      choice.parameters[prefix + "steps_ahead"] = fitted.stepsAhead;
      return fitted;
    };
    if (ring) {
      int64_t mostSlots = (ring->slots - ring->inFlight) * body.slices / device::kWarps;
      body.stepsAhead =
          fewestSteps *
          std::clamp<int64_t>(options.tuning.find("steps_ahead").value_or(4) / fewestSteps, 1,
                              std::bit_floor(static_cast<uint64_t>(mostSlots)));
    }
    addBody("", body.rows);
    if (options.maxRows > device::kRowTile) {
      body.rows = powerOfTwoAbove(options.maxRows);
      body.stepsAhead = ring ? fewestSteps : std::min<int64_t>(body.stepsAhead, 2);
      choice.parameters["wide_rows"] = addBody("wide_", 2 * device::kRowTile).rows;
    }
    choices.push_back(std::move(choice));
  }
  return choices;
}

AttentionLayout tuneAttention(ElementType cache, int64_t headSize, int64_t kvHeads, int64_t group,
                              const CompileOptions &options) {
  int64_t positionBytes = 2 * powerOfTwoAbove(headSize) * bytesOf(cache);
  AttentionLayout layout{
      .cache = cache,
      .headSize = headSize,
      .group = group,
      .tilePositions = std::clamp<int64_t>(
          (options.tuning.find("attention_tile_kib").value_or(kAttentionTileKib) << 10) /
              positionBytes,
          16, 256),
      .runPositions = 0,
      .splits = 0,
      .blockQueries = 8};
  while (layout.tilePositions > 16 && layout.sharedBytes() > sharedBudget(options))
    layout.tilePositions /= 2;

  // Both stages are requested before the wait, so a first run costs one round trip to memory.
  layout.runPositions =
      options.tuning.find("attention_run_tiles").value_or(1) * layout.tilePositions;
  layout.splits = std::clamp(options.workers / kvHeads, int64_t(1),
                             std::min(options.tuning.find("attention_splits").value_or(kMaxSplits),
                                      divideUp(options.maxContext, layout.runPositions)));

  layout.blockQueries = std::clamp<int64_t>(powerOfTwoAbove(options.maxRows * group), 8, 64);
  while (layout.blockQueries > 8 && layout.sharedBytes() > sharedBudget(options))
    layout.blockQueries /= 2;
  return layout;
}

} // namespace mpk
