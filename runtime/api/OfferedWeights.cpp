#include "runtime/api/OfferedWeights.h"

#include "runtime/api/Borrowing.h"

#include <list>

namespace mpk::api {
namespace {

/// In row-major order.
std::string readDensely(const Device &device, const Tensor &tensor, const Shape &shape) {
  std::string spanned(tensor.bytes(), 0);
  if (spanned.empty())
    return spanned;
  device.read(tensor.borrow(device).address(), spanned.data(), std::ssize(spanned));
  int64_t run = tensor.elementBytes();
  size_t outer = shape.size();
  while (outer > 0 && (shape[outer - 1] == 1 || tensor.stride(outer - 1) == run))
    run *= shape[--outer];
  if (outer == 0)
    return spanned;
  std::string dense;
  for (int64_t index = 0; index < volumeOf(std::span(shape).first(outer)); ++index) {
    int64_t offset = 0;
    for (int64_t rest = index, axis = int64_t(outer) - 1; axis >= 0; rest /= shape[axis--])
      offset += rest % shape[axis] * tensor.stride(axis);
    dense.append(spanned, offset, run);
  }
  return dense;
}

} // namespace

GraphJudge graphJudge = nullptr;

void refuseForeignWeights(const Device &device, const Artifact &artifact,
                          std::span<const mpk_tensor> given, const WeightStore *stored) {
  ForeignWeights foreign(artifact.graph, artifact.manifest, artifact.provenance,
                         !artifact.program.options.hiddenStates,
                         artifact.program.options.maxContext);
  if (stored)
    foreign.refuseIn(*stored, graphJudge);

  std::set<std::string> fused = fusedNamesOf(artifact);
  std::list<std::string> copies;
  OfferedTensors offered;
  for (const mpk_tensor &weight : given) {
    if (fused.contains(weight.name))
      continue;
    auto values = [&]() -> StoredTensor {
      if (!weight.data)
        return {};
      Tensor tensor(weight, weight.name, Tensor::Extents::Any);
      Shape shape(weight.shape, weight.shape + weight.rank);
      std::string_view bytes = copies.emplace_back(readDensely(device, tensor, shape));
      return {"", elementTypeOf(weight.dtype), shape, bytes, "", /*isMapped=*/false};
    };
    offered[weight.name] = {"weights", weight.data, values};
  }
  foreign.refuseAmong(offered, stored);
}

} // namespace mpk::api
