// What the handles of the C API hold. Each shares what it needs of the others, so that they can be
// destroyed in any order.

#ifndef MPK_RUNTIME_API_HANDLES_H
#define MPK_RUNTIME_API_HANDLES_H

#include "runtime/api/Borrowing.h"
#include "runtime/api/Calls.h"
#include "runtime/host/Engine.h"

namespace mpk::api {

struct OpenDevice {
  explicit OpenDevice(const Gpu &gpu, CUcontext context = nullptr)
      : context(context), copier(gpu, context) {}

  DeviceCount counted;
  /// The caller's, or null.
  CUcontext context;
  /// Why it stands in for a real GPU, if mpk_device_choose made it so.
  std::string fallbackReason;
  /// Its stream serves the caller's copies alone.
  Device copier;
  std::mutex mutex;
  /// Those of mpk_device_allocate.
  std::map<void *, std::shared_ptr<void>> allocations;
};

struct Module {
  /// Throws BadInput if its operators are not sound.
  explicit Module(Artifact compiled);
  Module(const Module &) = delete;
  Module &operator=(const Module &) = delete;

  /// Throws BadInput for a network.
  const Program &decoder() const;
  /// Throws BadInput for one of mpk_source_schedule.
  void requireCode() const;

  Artifact artifact;
  /// The texts of mpk_module_info.
  std::string statistics;
  std::string notFiniteCauses;
  /// By mpk_tensor_role. Their names point into the artifact.
  std::array<std::vector<mpk_tensor>, 4> tensors;
  WeightNames weightNames;
  /// In the order of MPK_CACHES.
  std::vector<mpk_cache_info> caches;
  /// Once a model has been made of it.
  mutable std::atomic<bool> isProved = false;
};

/// Where a decoder's lists for a new sequence come from, at the graph level.
struct FixedLists {
  /// Entry n is the query starts of n rows, whose second is also the sequence's length.
  uint32_t starts[device::kMaxRows + 1][2];
  uint32_t eachRow[device::kMaxRows];
};

struct BoundModel {
  BoundModel(std::shared_ptr<OpenDevice> device, std::shared_ptr<const Module> compiled,
             const mpk_model_options &options);

  const Program &program() const { return module->artifact.program; }
  /// Throws BadInput while an engine has the model.
  void requireFree() const;
  void requireDecoder() const;
  /// Itself, or all ranks. Throws BadInput if those are not joined.
  std::vector<BoundModel *> ranks();
  /// Of those.
  Group group();

  std::shared_ptr<OpenDevice> opened;
  std::shared_ptr<const Module> module;
  /// With a stream of its own, so that no model waits for another.
  Device device;
  std::vector<BorrowedMemory> borrowed;
  /// Those of mpk_model_connect.
  std::vector<BorrowedMemory> workspaces;
  /// On the virtual GPU, the tensors of launches that may still be waiting for peers.
  std::vector<BorrowedMemory> inUse;
  /// Those of mpk_model_join.
  std::vector<BoundModel *> joined;
  bool ownsCache;
  Instance instance;
  DeviceMemory fixedLists;
  std::atomic<bool> hasEngine = false;
};

} // namespace mpk::api

// NOLINTBEGIN(readability-identifier-naming): the C API's names.

struct mpk_device {
  std::shared_ptr<mpk::api::OpenDevice> state;
};

struct mpk_module {
  std::shared_ptr<const mpk::api::Module> state;
};

struct mpk_model {
  std::shared_ptr<mpk::api::BoundModel> state;
};

// NOLINTEND(readability-identifier-naming)

#endif
