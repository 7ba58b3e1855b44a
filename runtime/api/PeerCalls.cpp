// How the models of one module find each other on their GPUs.

#include "runtime/api/Calls.h"
#include "runtime/api/Handles.h"
#include "runtime/host/Workspace.h"

#include <utility>

namespace mpk::api {
namespace {

BoundModel &shardedModel(const mpk_model *model, size_t count) {
  BoundModel &bound = *required(model, "model").state;
  bound.requireFree();
  if (int64_t gpus = bound.program().options.gpus; std::cmp_not_equal(count, gpus))
    throw BadInput("count is {}, and the module's tensor_parallel is {}", count, gpus);
  return bound;
}

/// As far as the driver tells. Memory of a GPU that this process cannot see is taken on trust.
void checkReach(const BoundModel &model, std::span<void *const> workspaces, size_t rank) {
  const Device &device = model.device;
  const Gpu &own = device.gpu();
  int ordinal = 0;
  if (device.attempt(&Driver::pointerGetAttribute, static_cast<void *>(&ordinal),
                     CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                     reinterpret_cast<CUdeviceptr>(workspaces[rank])) != CUDA_SUCCESS)
    throw BadInput("workspaces[{}] is not memory that {} can reach; map it there, with peer access",
                   rank, own.label);
  std::vector<Gpu> all = Gpu::allCuda();
  if (ordinal < 0 || ordinal >= std::ssize(all) || all[ordinal].isSameAs(own))
    return;
  if (std::cmp_equal(rank, model.instance.gpu()))
    throw BadInput("the model is rank {0} on {1}, and workspaces[{0}] is on {2}", rank, own.label,
                   all[ordinal].label);
  requirePeers(std::vector{own, all[ordinal]});
}

void connect(BoundModel &model, std::span<void *const> workspaces) {
  const Device &device = model.device;
  if (!model.joined.empty())
    throw BadInput("the model has been joined with its peers; to reset them, join them again");
  if (device.gpu().isChecked)
    throw BadInput("the sanitizer sees other GPUs only in models that mpk_model_join has joined");
  int64_t bytes = WorkspaceLayout(model.program()).bytes;
  std::vector<BorrowedMemory> windows;
  std::vector<uint64_t> addresses;
  for (size_t rank = 0; rank < workspaces.size(); ++rank) {
    auto start = reinterpret_cast<int64_t>(workspaces[rank]);
    if (start == 0 || start % 16 != 0)
      throw BadInput("workspaces[{}] is null, or not at a multiple of 16 bytes", rank);
    for (size_t other = 0; other < rank; ++other)
      if (std::abs(start - reinterpret_cast<int64_t>(workspaces[other])) < bytes)
        throw BadInput("workspaces[{}] and [{}] overlap; each needs {} bytes", other, rank, bytes);
    if (!device.gpu().isVirtual())
      checkReach(model, workspaces, rank);
    addresses.push_back(windows.emplace_back(device, workspaces[rank], bytes).address());
  }
  device.synchronise();
  model.instance.connect(addresses);
  model.workspaces = std::move(windows);
}

} // namespace

extern "C" {

mpk_status mpk_model_connect(mpk_model *model, void *const *workspaces, size_t count) {
  return guarded([&] {
    BoundModel &bound = shardedModel(model, count);
    std::span<void *const> given = listOf(workspaces, count, "workspaces");
    if (count > 1)
      connect(bound, given);
  });
}

mpk_status mpk_model_join(mpk_model *const *models, size_t count) {
  return guarded([&] {
    if (count == 0)
      throw BadInput("count is 0; expected a model for each rank");
    auto together = std::make_shared<std::vector<std::shared_ptr<BoundModel>>>();
    std::vector<BoundModel *> ranks;
    std::vector<Instance *> instances;
    for (mpk_model *model : listOf(models, count, "models")) {
      ranks.push_back(&shardedModel(model, count));
      instances.push_back(&ranks.back()->instance);
      together->push_back(model->state);
    }
    for (const BoundModel *rank : ranks)
      if (!rank->joined.empty() && rank->joined != ranks)
        throw BadInput("rank {} has been joined with other models; create all ranks anew",
                       rank->instance.gpu());
    Group(instances).connect();
    if (!ranks.front()->joined.empty())
      return;
    // Each writes to the others' memory, so all last until the last handle is gone.
    for (size_t rank = 0; rank < count; ++rank) {
      ranks[rank]->joined = ranks;
      ranks[rank]->workspaces.clear();
      models[rank]->state = {together, ranks[rank]};
    }
  });
}

} // extern "C"

} // namespace mpk::api
