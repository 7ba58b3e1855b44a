// The graph level and the step level.

#ifndef MPK_TOOLS_PYTHON_NATIVE_MODEL_H
#define MPK_TOOLS_PYTHON_NATIVE_MODEL_H

#include "tools/python/native/Module.h"

#include <cstring>
#include <mutex>
#include <set>
#include <utility>

namespace mpk::python {

/// An mpk_step of tensors that are named after its fields.
struct Step {
  /// It comes before the name of each of `named_outputs`.
  static constexpr std::string_view kNamedOutput = "named_outputs.";

  Step(const std::vector<Tensor> &tensors, bool isPrompt) : views(viewsOf(tensors)) {
    step.is_prompt = isPrompt;
    step.token_ids = find("token_ids");
    step.embeddings = find("embeddings");
    step.query_starts = find("query_starts");
    step.sequence_lengths = find("sequence_lengths");
    step.positions = find("positions");
    step.block_table = find("block_table");
    while (const mpk_tensor *table =
               find(("block_tables[" + std::to_string(blockTables.size()) + "]").c_str()))
      blockTables.push_back(*table);
    step.block_tables = blockTables.data();
    step.block_table_count = blockTables.size();
    step.block_table_starts = find("block_table_starts");
    step.slot_mapping = find("slot_mapping");
    step.output_rows = find("output_rows");
    step.logits = find("logits");
    step.tokens = find("tokens");
    step.hidden_states = find("hidden_states");
    for (mpk_tensor view : views)
      if (std::string_view(view.name).starts_with(kNamedOutput)) {
        view.name += kNamedOutput.size();
        namedOutputs.push_back(view);
      }
    step.named_outputs = namedOutputs.data();
    step.named_output_count = namedOutputs.size();
    if (const mpk_tensor *sampling = find("sampling"))
      setSampling(tensors[sampling - views.data()]);
  }

  const mpk_tensor *find(const char *name) const {
    for (const mpk_tensor &view : views)
      if (std::strcmp(view.name, name) == 0)
        return &view;
    return nullptr;
  }

  /// The C API takes a bare pointer here, so it cannot check the extent.
  void setSampling(const Tensor &tensor) {
    static_assert(sizeof(mpk_sampling) == 3 * sizeof(int64_t), "Sampling.pack() gives 3 words");
    const mpk_tensor *counted = step.output_rows ? step.output_rows : step.sequence_lengths;
    int64_t outputs = counted ? counted->shape[0] : 0;
    mpk_tensor view = tensor.view();
    if (view.dtype != MPK_I64 || view.rank != 2 || view.shape[0] < outputs || view.shape[1] != 3 ||
        !tensor.isDense())
      throw StatusError(MPK_BAD_INPUT, "sampling must be dense int64 [" + std::to_string(outputs) +
                                           ", 3], with a Sampling.pack() for each output");
    step.sampling = static_cast<const mpk_sampling *>(view.data);
  }

  std::vector<mpk_tensor> views;
  std::vector<mpk_tensor> blockTables;
  std::vector<mpk_tensor> namedOutputs;
  mpk_step step = sized<mpk_step>();
};

class Model {
  using Tensors = std::vector<Tensor>;

public:
  /// The last two are only shown to the library, which refuses those of another model.
  Model(const Device &device, const Module &module, std::vector<Tensor> weights,
        const Path &weightsPath, const std::vector<Tensor> &caches, int64_t cachePositions,
        int64_t rank, int64_t timeoutMs, const std::vector<Tensor> &otherWeights,
        const std::vector<std::string> &unreadableWeights) {
    std::vector<mpk_tensor> weightViews = viewsOf(weights);
    for (const Tensor &other : otherWeights)
      weightViews.push_back(other.view());
    for (const std::string &name : unreadableWeights)
      weightViews.emplace_back().name = name.c_str();
    std::vector<mpk_tensor> cacheViews = viewsOf(caches);
    lent = {std::make_shared<Tensors>(std::move(weights)), std::make_shared<Tensors>(caches)};
    auto options = sized<mpk_model_options>();
    options.weights = weightViews.data();
    options.weight_count = weightViews.size();
    options.weights_path = orNull(weightsPath);
    options.caches = cacheViews.data();
    options.cache_count = cacheViews.size();
    options.cache_positions = cachePositions;
    options.rank = rank;
    options.timeout_ms = timeoutMs;
    WithoutGil released;
    check(mpk_model_create(device.handle, module.handle, &options, &model.handle));
  }

  /// The collector does not know of launches in flight.
  ~Model() {
    if (mayBeRunning)
      mpk_model_status(model.handle, latestStream);
  }

  void connect(const std::vector<uintptr_t> &addresses) {
    std::vector<void *> workspaces;
    workspaces.reserve(addresses.size());
    for (uintptr_t address : addresses)
      workspaces.push_back(reinterpret_cast<void *>(address));
    std::lock_guard lock(mutex);
    check(mpk_model_connect(model.handle, workspaces.data(), workspaces.size()));
  }

  /// An engine on any of them reads what all have borrowed.
  static void join(const std::vector<Model *> &ranks) {
    std::vector<mpk_model *> handles;
    std::set<std::shared_ptr<Tensors>> all;
    for (Model *rank : ranks) {
      handles.push_back(rank->model.handle);
      all.insert(rank->lent.begin(), rank->lent.end());
    }
    check(mpk_model_join(handles.data(), handles.size()));
    for (Model *rank : ranks)
      rank->lent = all;
  }

  void run(const std::vector<Tensor> &tensors, uintptr_t stream) {
    std::vector<mpk_tensor> views = viewsOf(tensors);
    launch(stream,
           [&](void *on) { return mpk_model_run(model.handle, views.data(), views.size(), on); });
  }

  void step(const std::vector<Tensor> &tensors, bool isPrompt, uintptr_t stream) {
    Step step(tensors, isPrompt);
    launch(stream, [&](void *on) { return mpk_model_step(model.handle, &step.step, on); });
  }

  void checkStep(const std::vector<Tensor> &tensors, bool isPrompt) {
    Step step(tensors, isPrompt);
    std::lock_guard lock(mutex);
    check(mpk_model_check_step(model.handle, &step.step));
  }

  void status(uintptr_t stream) {
    std::lock_guard lock(mutex);
    void *on = reinterpret_cast<void *>(stream);
    mayBeRunning = mayBeRunning && on != latestStream;
    check(mpk_model_status(model.handle, on));
  }

  mpk_engine *createEngine(const mpk_engine_options &options) {
    std::lock_guard lock(mutex);
    // The engine's own stream would overtake a step.
    if (std::exchange(mayBeRunning, false))
      check(mpk_model_status(model.handle, latestStream));
    mpk_engine *engine = nullptr;
    check(mpk_engine_create(model.handle, &options, &engine));
    return engine;
  }

private:
  void launch(uintptr_t stream, const auto &call) {
    std::lock_guard lock(mutex);
    check(call(reinterpret_cast<void *>(stream)));
    latestStream = reinterpret_cast<void *>(stream);
    mayBeRunning = true;
  }

  std::set<std::shared_ptr<Tensors>> lent;
  Handle<mpk_model, mpk_model_destroy> model;
  /// A model is for one thread at a time, and the GIL no longer sees to that.
  std::mutex mutex;
  void *latestStream = nullptr;
  bool mayBeRunning = false;
};

} // namespace mpk::python

#endif
