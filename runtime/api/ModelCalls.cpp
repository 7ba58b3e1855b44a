#include "runtime/api/Borrowing.h"
#include "runtime/api/Calls.h"
#include "runtime/api/Handles.h"
#include "runtime/api/OfferedWeights.h"
#include "runtime/host/Footprint.h"
#include "runtime/tasks/Attention.h"
#include "support/Arithmetic.h"

#include <algorithm>

namespace mpk::api {
namespace {

constexpr int64_t kMostPositions = INT32_MAX;

int64_t ownedPages(const Device &device, const Program &program, int64_t copiedBytes,
                   int64_t positions) {
  if (positions < 0 || positions > kMostPositions)
    throw BadInput("cache_positions is {}; expected 1 to {}", positions, kMostPositions);
  int64_t pageSize = program.options.pageSize;
  if (positions != 0)
    return divideUp(positions, pageSize);
  // With room for none, the instance says what is lacking.
  return std::max<int64_t>(
      affordablePages(device, program, copiedBytes, divideUp(program.options.maxContext, pageSize)),
      1);
}

[[noreturn]] void refuseAbsentWeight(const Program &program, uint32_t buffer) {
  std::optional<LentForm> form = lentFormOf(program, buffer);
  if (!form)
    throw BadInput("'{}' is quantised, so it is packed as it is loaded and cannot be borrowed; "
                   "give a weights_path",
                   program.buffers[buffer].name);
  throw BadInput("the model needs '{}'; give it among the weights, or give a weights_path",
                 *form->name);
}

/// Whether every cache group can take a sequence of any length by reusing its pages.
bool reusesAllPages(const Program &program, std::span<const int64_t> groupPages) {
  return std::ranges::equal(cacheWindowsOf(program), groupPages,
                            [&](int64_t window, int64_t pages) {
                              return window != 0 && pages >= pagesOfWindow(program, window);
                            });
}

Instance instanceOf(const Device &device, const Module &module, const mpk_model_options &options,
                    std::vector<BorrowedMemory> &windows) {
  const Artifact &artifact = module.artifact;
  const Program &program = artifact.program;
  if (options.timeout_ms < 0 || options.timeout_ms > INT32_MAX)
    throw BadInput("timeout_ms is {}; expected 1 to {}", options.timeout_ms, INT32_MAX);
  Borrowing borrowing(device, artifact, windows);
  std::span<const mpk_tensor> given = listOf(options.weights, options.weight_count, "weights");
  borrowing.addWeights(given);
  int64_t copiedBytes = 0;
  for (uint32_t index = 0; index < program.buffers.size(); ++index) {
    const Buffer &buffer = program.buffers[index];
    if (buffer.kind != BufferKind::Weight || borrowing.placements.contains(index))
      continue;
    if (!options.weights_path)
      refuseAbsentWeight(program, index);
    copiedBytes += buffer.bytes();
  }
  std::optional<WeightStore> store;
  if (options.weights_path) {
    store = WeightStore::open(options.weights_path);
    store->useAliases(artifact.manifest.aliases);
  }
  refuseForeignWeights(device, artifact, given, store ? &*store : nullptr);

  if (options.cache_count != 0 && options.cache_positions != 0)
    throw BadInput("cache_positions is for a cache that the model owns, and caches are given");
  std::vector<int64_t> groupPages;
  if (options.cache_count != 0)
    groupPages = borrowing.addCaches(listOf(options.caches, options.cache_count, "caches"));
  int64_t pages = groupPages.empty()
                      ? ownedPages(device, program, copiedBytes, options.cache_positions)
                      : std::ranges::max(groupPages);
  int64_t positions = program.options.maxContext;
  if (!reusesAllPages(program, groupPages))
    positions = std::min(positions, pages * program.options.pageSize);
  return {device,
          artifact,
          store ? &*store : nullptr,
          {.positions = positions,
           .waitLimit = options.timeout_ms != 0 ? std::chrono::milliseconds(options.timeout_ms)
                                                : InstanceOptions().waitLimit,
           .cachePages = pages,
           .groupPages = std::move(groupPages),
           .borrowed = std::move(borrowing.placements),
           .gpu = options.rank,
           .isProved = module.isProved}};
}

DeviceMemory uploadFixedLists(const Device &device) {
  FixedLists lists{};
  for (uint32_t row = 0; row < device::kMaxRows; ++row) {
    lists.starts[row + 1][1] = row + 1;
    lists.eachRow[row] = row;
  }
  return DeviceMemory::holding(device, std::vector{lists});
}

} // namespace

BoundModel::BoundModel(std::shared_ptr<OpenDevice> device, std::shared_ptr<const Module> compiled,
                       const mpk_model_options &options)
    : opened(std::move(device)), module(std::move(compiled)),
      device(opened->copier.gpu(), opened->context), ownsCache(options.cache_count == 0),
      instance(instanceOf(this->device, *module, options, borrowed)),
      fixedLists(uploadFixedLists(this->device)) {
  module->isProved = true;
}

std::vector<BoundModel *> BoundModel::ranks() {
  if (program().options.gpus == 1)
    return {this};
  if (joined.empty())
    throw BadInput("an engine drives all {} ranks, so mpk_model_join must come first",
                   program().options.gpus);
  return joined;
}

Group BoundModel::group() {
  std::vector<Instance *> instances;
  for (BoundModel *rank : ranks())
    instances.push_back(&rank->instance);
  return Group(instances);
}

void BoundModel::requireFree() const {
  if (hasEngine)
    throw BadInput("an engine has this model; destroy that first, or create another model");
}

void BoundModel::requireDecoder() const {
  if (program().isNetwork)
    throw BadInput("the model is a network, which has only the graph level: use mpk_model_run");
}

extern "C" {

mpk_status mpk_model_create(mpk_device *device, const mpk_module *module,
                            const mpk_model_options *options, mpk_model **model) {
  return guarded([&] {
    required(model, "model");
    required(module, "module").state->requireCode();
    *model = new mpk_model{std::make_shared<BoundModel>(
        required(device, "device").state, module->state, optionsOf(options, "mpk_model_options"))};
  });
}

void mpk_model_destroy(mpk_model *model) { destroy(model); }

} // extern "C"

} // namespace mpk::api
