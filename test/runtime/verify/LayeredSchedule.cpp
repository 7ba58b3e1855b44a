#include "test/runtime/verify/LayeredSchedule.h"

#include <algorithm>
#include <fmt/core.h>

namespace mpk::test {
namespace {

using Kind = Schedule::BufferKind;

constexpr int64_t kRows = 64;
constexpr int64_t kRowBytes[] = {24576, 8192, 16384, 49152, 16384};
constexpr int64_t kSlotBytes = kRows * 49152;
constexpr int64_t kSlots = 3;
constexpr int64_t kColumnTileBytes = 32;
constexpr int64_t kWeightSliceBytes = 1 << 18;

int64_t rowBytes(uint32_t layer) { return kRowBytes[layer % std::size(kRowBytes)]; }
/// Some layers pad their rows, so that a whole buffer is not one range.
int64_t rowStride(uint32_t layer) { return rowBytes(layer) + (layer % 5 == 1 ? 64 : 0); }
uint32_t activationsOf(uint32_t layer) { return 2 * layer; }
uint32_t weightOf(uint32_t layer) { return 2 * layer + 1; }

Schedule::Task makeTask(uint32_t layer, uint32_t worker, uint32_t workers) {
  Schedule::Task task;
  task.name = fmt::format("layer{}.{}", layer, worker);
  task.worker = worker;
  if (layer > 0)
    task.waits = {{layer - 1, workers}};
  task.signals = {layer};
  task.reads = {{weightOf(layer), worker * kWeightSliceBytes, kWeightSliceBytes}};
  for (uint32_t source = layer - std::min(layer, 2U); source < layer; ++source)
    task.reads.push_back({activationsOf(source), 0, rowBytes(source), kRows, rowStride(source)});
  auto edge = [&](int64_t slice) {
    return rowBytes(layer) / kColumnTileBytes * slice / workers * kColumnTileBytes;
  };
  task.writes = {{activationsOf(layer), edge(worker), edge(worker + 1) - edge(worker), kRows,
                  rowStride(layer)}};
  return task;
}

} // namespace

Schedule layeredSchedule(uint32_t layers, uint32_t workers) {
  Schedule schedule;
  schedule.workers = workers;
  for (uint32_t layer = 0; layer < layers; ++layer) {
    schedule.buffers.push_back({fmt::format("h{}", layer), Kind::Scratch, kRows * rowStride(layer),
                                layer % kSlots * kSlotBytes});
    schedule.buffers.push_back(
        {fmt::format("w{}", layer), Kind::Weight, workers * kWeightSliceBytes, std::nullopt});
    schedule.events.push_back(fmt::format("h{}.ready", layer));
    for (uint32_t worker = 0; worker < workers; ++worker)
      schedule.tasks.push_back(makeTask(layer, worker, workers));
  }
  return schedule;
}

} // namespace mpk::test
