#include "runtime/host/TensorMaps.h"

#include "runtime/device/tasks/TiledLayout.h"

#include <utility>

namespace mpk {
namespace {

static_assert(sizeof(CUtensorMap) == device::kTensorMapBytes);

std::set<uint32_t> copiedBuffers(const CheckedPlan &plan) {
  std::set<uint32_t> found;
  for (uint32_t source = 0; source < plan.plan.operators.size(); ++source)
    for (unsigned slot = 0; slot < device::kMaxOperands; ++slot)
      if (std::optional<uint32_t> buffer = plan[source].slots()[slot];
          buffer && plan[source].takesTensorMaps(slot))
        found.insert(*buffer);
  return found;
}

CUtensorMap encode(const Device &device, const Buffer &matrix, const Placement &placement,
                   uint32_t boxRows) {
  const cuuint64_t extents[] = {cuuint64_t(matrix.columns()), cuuint64_t(matrix.rows())};
  const cuuint64_t stride = matrix.rows() == 1 ? matrix.pitch() : placement.stride;
  const cuuint32_t box[] = {device::kLineBytes / sizeof(uint16_t), boxRows};
  const cuuint32_t steps[] = {1, 1};
  CUtensorMap map{};
  device.call("describing a matrix for tensor copies", &Driver::tensorMapEncodeTiled, &map,
              CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, reinterpret_cast<void *>(placement.address),
              extents, &stride, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
              CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

} // namespace

TensorMaps::TensorMaps(const Device &device, const CheckedProgram &checked,
                       std::span<const Placement> placements)
    : firstMaps(placements.size()) {
  std::set<uint32_t> copied = copiedBuffers(checked.plans().back());
  if (copied.empty())
    return;
  std::vector<CUtensorMap> all;
  for (uint32_t index : copied)
    for (uint32_t height = 1; height <= device::kBoxHeights; ++height)
      all.push_back(encode(device, checked.program.buffers[index], placements[index],
                           height * device::kBoxUnit));
  maps = DeviceMemory::holding(device, all);
  uint64_t next = maps.address();
  for (uint32_t index : copied)
    firstMaps[index] = std::exchange(next, next + device::kBoxHeights * sizeof(CUtensorMap));
}

} // namespace mpk
