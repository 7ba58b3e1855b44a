// The graph and step levels.

#include "runtime/api/Calls.h"
#include "runtime/api/NetworkLaunch.h"
#include "runtime/api/Steps.h"
#include "runtime/host/Faults.h"

#include <algorithm>

namespace mpk::api {
namespace {

BoundModel &freeModel(const mpk_model *model) {
  BoundModel &bound = *required(model, "model").state;
  bound.requireFree();
  return bound;
}

CUstream streamOf(const BoundModel &model, void *given) {
  if (!model.device.gpu().isVirtual())
    return static_cast<CUstream>(given);
  if (given)
    throw BadInput("the virtual GPU takes no stream; give null");
  return model.device.stream();
}

void start(BoundModel &model, const NetworkLaunch &launch, void *stream) {
  model.instance.launchNetwork(launch.addresses, streamOf(model, stream));
  if (model.device.gpu().isVirtual())
    model.device.synchronise();
}

void start(BoundModel &model, const CallerLaunch &launch, void *stream) {
  bool isVirtual = model.device.gpu().isVirtual();
  if (isVirtual && !model.inUse.empty() && !model.device.isBusy())
    model.inUse.clear();
  model.instance.launch(launch.parameters(), streamOf(model, stream));
  // This thread may yet have to launch the peers.
  if (isVirtual && model.program().options.gpus > 1)
    std::ranges::copy(launch.borrowed(), std::back_inserter(model.inUse));
  else if (isVirtual)
    model.device.synchronise();
}

/// Throws the first fault or refusal of the model's own.
void checkOwnLaunches(const BoundModel &model) {
  const Instance &instance = model.instance;
  try {
    instance.checkOwnFault();
  } catch (const Failure &) {
    // Its peers' counters are out of step too.
    if (model.program().options.gpus == 1)
      instance.reset();
    throw;
  }
  device::Refusal refusal = instance.takeRefusal();
  if (refusal.code == device::RefusalCode::None)
    return;
  std::string reason =
      describe(refusal, model.program(), instance.positions(), instance.cacheGroups());
  if (refusal.code == device::RefusalCode::NotFinite)
    throw Failure("{}", reason);
  if (refusal.code == device::RefusalCode::Index)
    throw BadInput("{}", reason);
  throw BadInput("a step was refused: {}", reason);
}

mpk_step stepOf(const mpk_step *step) {
  return optionsOf(&required(step, "step"), "mpk_step", offsetof(mpk_step, block_tables));
}

} // namespace

extern "C" {

mpk_status mpk_model_run(mpk_model *model, const mpk_tensor *tensors, size_t count, void *stream) {
  return guarded([&] {
    BoundModel &bound = freeModel(model);
    std::span<const mpk_tensor> given = listOf(tensors, count, "tensors");
    if (bound.program().isNetwork)
      start(bound, NetworkLaunch(bound, given), stream);
    else
      start(bound, CallerLaunch(bound, given), stream);
  });
}

mpk_status mpk_model_check_step(const mpk_model *model, const mpk_step *step) {
  return guarded([&] { CallerLaunch checked(freeModel(model), stepOf(step)); });
}

mpk_status mpk_model_step(mpk_model *model, const mpk_step *step, void *stream) {
  return guarded([&] {
    BoundModel &bound = freeModel(model);
    start(bound, CallerLaunch(bound, stepOf(step)), stream);
  });
}

mpk_status mpk_model_status(mpk_model *model, void *stream) {
  return guarded([&] {
    BoundModel &bound = freeModel(model);
    bound.device.call("waiting for the GPU", &Driver::streamSynchronize, streamOf(bound, stream));
    bound.inUse.clear();
    checkOwnLaunches(bound);
    bound.instance.checkPeers();
  });
}

} // extern "C"

} // namespace mpk::api
