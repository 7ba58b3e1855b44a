// mpkc._native: the C API's handles and structs, without the GIL wherever a call can take long.
// The Python files beside it are the interface.

#include "mpk/compiler.h"
#include "tools/python/native/Dispatcher.h"
#include "tools/python/native/Status.h"
#include "tools/python/native/Tensor.h"
#include "tools/python/native/WithoutGil.h"

#include <cstring>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <set>
#include <span>
#include <utility>

namespace nb = nanobind;
using namespace nb::literals;

namespace mpk::python {
namespace {

using Unlocked = nb::call_guard<WithoutGil>;
using Path = std::optional<std::filesystem::path>;
using Counts = std::map<std::string, int64_t>;

template <typename Type, void (*Destroy)(Type *)>
struct Handle {
  Handle() = default;
  Handle(const Handle &) = delete;
  Handle &operator=(const Handle &) = delete;
  ~Handle() {
    // Freeing may wait for kernels.
    std::optional<WithoutGil> unlocked;
    if (PyGILState_Check())
      unlocked.emplace();
    Destroy(handle);
  }
  Type *handle = nullptr;
};

const char *orNull(const Path &path) { return path ? path->c_str() : nullptr; }

std::vector<mpk_tensor> viewsOf(const std::vector<Tensor> &tensors) {
  std::vector<mpk_tensor> views;
  views.reserve(tensors.size());
  for (const Tensor &tensor : tensors)
    views.push_back(tensor.view());
  return views;
}

struct Device : Handle<mpk_device, mpk_device_destroy> {
  Device(const std::string &name, const Path &target, bool sanitize) {
    auto options = sized<mpk_device_options>();
    options.name = name.c_str();
    options.target = orNull(target);
    options.sanitize = sanitize;
    check(mpk_device_open(&options, &handle));
  }
};

/// Owns what an mpk_compile_options points to.
struct Compilation {
  Path path, target, tuning, cacheDir;
  std::optional<std::string> weightDtype;
  nb::bytes source{""};
  std::shared_ptr<Device> device;
  int64_t workers = 0, maxRows = 0, maxContext = 0, pageSize = 0, cacheBytes = 0,
          tensorParallel = 0;
  bool precise = false, stridedWeights = false, hiddenStates = false;
  std::optional<std::string> quantize;
  int64_t form = MPK_ANY_FORM;
  Counts shapes;
  std::vector<Tensor> constants;
  std::vector<mpk_dimension> dimensions;
  std::vector<mpk_tensor> constantViews;

  mpk_compile_options options() {
    dimensions.clear();
    for (const auto &[name, extent] : shapes)
      dimensions.push_back({name.c_str(), extent});
    constantViews = viewsOf(constants);
    auto options = sized<mpk_compile_options>();
    options.form = form;
    options.dimensions = dimensions.data();
    options.dimension_count = dimensions.size();
    options.constants = constantViews.data();
    options.constant_count = constantViews.size();
    options.path = orNull(path);
    options.source_size = source.size();
    options.source = options.source_size ? source.data() : nullptr;
    options.target = orNull(target);
    options.device = device ? device->handle : nullptr;
    options.workers = workers;
    options.max_rows = maxRows;
    options.max_context = maxContext;
    options.page_size = pageSize;
    options.tensor_parallel = tensorParallel;
    options.tuning_path = orNull(tuning);
    options.weight_dtype = weightDtype ? dtypeNamed(*weightDtype) : 0;
    options.quantize = quantize ? quantize->c_str() : nullptr;
    options.precise = precise;
    options.strided_weights = stridedWeights;
    options.hidden_states = hiddenStates;
    options.cache_dir = orNull(cacheDir);
    options.cache_bytes = cacheBytes;
    return options;
  }

  void checkSupport() {
    mpk_compile_options all = options();
    WithoutGil released;
    check(mpk_compile_check(&all));
  }
};

struct Module : Handle<mpk_module, mpk_module_destroy> {
  using Spec = std::tuple<std::string, std::string, std::vector<int64_t>>;

  explicit Module(Compilation &compilation) {
    mpk_compile_options options = compilation.options();
    WithoutGil released;
    check(mpk_compile(&options, &handle));
  }

  void save(const std::filesystem::path &path) const {
    check(mpk_module_save(handle, path.c_str()));
  }

  Counts info() const {
    auto info = sized<mpk_module_info>();
    check(mpk_module_get_info(handle, &info));
    return {{"workers", info.workers},
            {"max_rows", info.max_rows},
            {"max_context", info.max_context},
            {"page_size", info.page_size},
            {"vocabulary", info.vocabulary},
            {"weight_bytes", info.weight_bytes},
            {"workspace_bytes", info.workspace_bytes},
            {"cache_bytes_per_position", info.cache_bytes_per_position},
            {"short_context", info.short_context},
            {"tensor_parallel", info.tensor_parallel},
            {"peer_workspace_bytes", info.peer_workspace_bytes}};
  }

  std::vector<Spec> tensors(mpk_tensor_role role) const {
    const mpk_tensor *first = nullptr;
    size_t count = 0;
    check(mpk_module_get_tensors(handle, role, &first, &count));
    std::vector<Spec> specs;
    for (const mpk_tensor &tensor : std::span(first, count))
      specs.emplace_back(tensor.name ? tensor.name : "", nameOfDtype(tensor.dtype),
                         std::vector(tensor.shape, tensor.shape + tensor.rank));
    return specs;
  }
};

/// An mpk_step of tensors that are named after its fields.
struct Step {
  explicit Step(const std::vector<Tensor> &tensors) : views(viewsOf(tensors)) {
    step.token_ids = find("token_ids");
    step.embeddings = find("embeddings");
    step.query_starts = find("query_starts");
    step.sequence_lengths = find("sequence_lengths");
    step.positions = find("positions");
    step.block_table = find("block_table");
    step.block_table_starts = find("block_table_starts");
    step.slot_mapping = find("slot_mapping");
    step.output_rows = find("output_rows");
    step.logits = find("logits");
    step.tokens = find("tokens");
    step.hidden_states = find("hidden_states");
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
  mpk_step step = sized<mpk_step>();
};

class Model {
  using Tensors = std::vector<Tensor>;

public:
  Model(const Device &device, const Module &module, std::vector<Tensor> weights,
        const Path &weightsPath, const std::vector<Tensor> &caches, int64_t cachePositions,
        int64_t rank, int64_t timeoutMs) {
    std::vector<mpk_tensor> weightViews = viewsOf(weights);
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

  void step(const std::vector<Tensor> &tensors, uintptr_t stream) {
    Step step(tensors);
    launch(stream, [&](void *on) { return mpk_model_step(model.handle, &step.step, on); });
  }

  void checkStep(const std::vector<Tensor> &tensors) {
    Step step(tensors);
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

class Request {
public:
  Request(std::shared_ptr<Dispatcher> dispatcher, std::shared_ptr<Dispatcher::Inbox> inbox)
      : dispatcher(std::move(dispatcher)), inbox(std::move(inbox)) {}
  ~Request() { dispatcher->cancel(*inbox); }

  void cancel() { check(dispatcher->cancel(*inbox)); }

  /// Gives up soon, so that Python can run its signal handlers.
  std::optional<std::pair<mpk_event_kind, int32_t>> take() {
    std::optional<mpk_event> event = dispatcher->take(*inbox, std::chrono::milliseconds(50));
    if (!event)
      return std::nullopt;
    if (event->kind == MPK_ENGINE_FAILED)
      throw StatusError(MPK_FAILED, "the engine failed: " + inbox->failure);
    return std::pair(static_cast<mpk_event_kind>(event->kind), event->token);
  }

private:
  std::shared_ptr<Dispatcher> dispatcher;
  std::shared_ptr<Dispatcher::Inbox> inbox;
};

struct Engine {
  Engine(const std::shared_ptr<Model> &model, int64_t maxBatch, int64_t prefillChunk) {
    auto options = sized<mpk_engine_options>();
    options.max_batch = maxBatch;
    options.prefill_chunk = prefillChunk;
    WithoutGil released;
    dispatcher = std::make_shared<Dispatcher>(model->createEngine(options), model);
  }

  Request *submit(const std::vector<int32_t> &prompt, int64_t maxTokens,
                  const std::vector<int32_t> &stopTokens, float temperature, float topP,
                  int64_t topK, uint64_t seed, const Tensor *logits) const {
    mpk_tensor logitsView = logits ? logits->view() : mpk_tensor{};
    auto request = sized<mpk_request>();
    request.prompt = prompt.data();
    request.prompt_length = prompt.size();
    request.max_tokens = maxTokens;
    request.stop_tokens = stopTokens.data();
    request.stop_token_count = stopTokens.size();
    request.sampling = {temperature, topP, topK, seed};
    request.logits = logits ? &logitsView : nullptr;
    auto lent = logits ? std::make_shared<Tensor>(*logits) : nullptr;
    return new Request(dispatcher, dispatcher->submit(request, lent));
  }

  Counts info() const {
    mpk_engine_info info = dispatcher->info();
    return {{"open_requests", info.open_requests},
            {"pages", info.pages},
            {"free_pages", info.free_pages},
            {"launches", info.launches}};
  }

  void close() const { dispatcher->close(); }

  std::shared_ptr<Dispatcher> dispatcher;
};

void translate(const std::exception_ptr &thrown, void *) {
  try {
    std::rethrow_exception(thrown);
  } catch (const StatusError &error) {
    nb::object type = nb::module_::import_("mpkc._errors")
                          .attr(error.status == MPK_BAD_INPUT ? "BadInput" : "Failure");
    // A message may quote a file that is not text.
    nb::object message =
        nb::steal(PyUnicode_DecodeUTF8(error.what(), std::strlen(error.what()), "replace"));
    PyErr_SetObject(type.ptr(), message.ptr());
  }
}

void bindCompiler(nb::module_ &scope) {
  nb::class_<Compilation>(scope, "Compilation")
      .def(nb::init<>())
      .def_rw("path", &Compilation::path)
      .def_rw("source", &Compilation::source)
      .def_rw("target", &Compilation::target)
      .def_rw("device", &Compilation::device)
      .def_rw("workers", &Compilation::workers)
      .def_rw("max_rows", &Compilation::maxRows)
      .def_rw("max_context", &Compilation::maxContext)
      .def_rw("page_size", &Compilation::pageSize)
      .def_rw("tensor_parallel", &Compilation::tensorParallel)
      .def_rw("tuning", &Compilation::tuning)
      .def_rw("weight_dtype", &Compilation::weightDtype)
      .def_rw("quantize", &Compilation::quantize)
      .def_rw("precise", &Compilation::precise)
      .def_rw("strided_weights", &Compilation::stridedWeights)
      .def_rw("hidden_states", &Compilation::hiddenStates)
      .def_rw("form", &Compilation::form)
      .def_rw("shapes", &Compilation::shapes)
      .def_rw("constants", &Compilation::constants)
      .def_rw("cache_dir", &Compilation::cacheDir)
      .def_rw("cache_bytes", &Compilation::cacheBytes)
      .def("check", &Compilation::checkSupport);

  nb::enum_<mpk_tensor_role>(scope, "Role")
      .value("INPUTS", MPK_INPUTS)
      .value("OUTPUTS", MPK_OUTPUTS)
      .value("WEIGHTS", MPK_WEIGHTS)
      .value("CACHES", MPK_CACHES);

  nb::class_<Module>(scope, "Module")
      .def(nb::init<Compilation &>(), "compilation"_a)
      .def("save", &Module::save, "path"_a, Unlocked())
      .def("info", &Module::info)
      .def("tensors", &Module::tensors, "role"_a);
}

void bindModel(nb::module_ &scope) {
  nb::class_<Tensor>(scope, "Tensor")
      .def(nb::init<std::string, nb::handle, bool>(), "name"_a, "source"_a, "is_written"_a);

  nb::class_<Model>(scope, "Model")
      .def(nb::init<const Device &, const Module &, std::vector<Tensor>, const Path &,
                    const std::vector<Tensor> &, int64_t, int64_t, int64_t>(),
           "device"_a, "module"_a, "weights"_a, "weights_path"_a.none(), "caches"_a,
           "cache_positions"_a, "rank"_a, "timeout_ms"_a)
      .def("connect", &Model::connect, "workspaces"_a, Unlocked())
      .def_static("join", &Model::join, "ranks"_a, Unlocked())
      .def("run", &Model::run, "tensors"_a, "stream"_a, Unlocked())
      .def("step", &Model::step, "tensors"_a, "stream"_a, Unlocked())
      .def("check_step", &Model::checkStep, "tensors"_a, Unlocked())
      .def("status", &Model::status, "stream"_a, Unlocked());
}

void bindEngine(nb::module_ &scope) {
  nb::enum_<mpk_event_kind>(scope, "Event")
      .value("TOKEN", MPK_TOKEN)
      .value("STOPPED", MPK_STOPPED)
      .value("LENGTH_REACHED", MPK_LENGTH_REACHED)
      .value("CANCELLED", MPK_CANCELLED)
      .value("LOGITS_NOT_FINITE", MPK_LOGITS_NOT_FINITE);

  nb::class_<Request>(scope, "Request")
      .def("take", &Request::take, Unlocked())
      .def("cancel", &Request::cancel, Unlocked());

  nb::class_<Engine>(scope, "Engine")
      .def(nb::init<const std::shared_ptr<Model> &, int64_t, int64_t>(), "model"_a, "max_batch"_a,
           "prefill_chunk"_a)
      .def("submit", &Engine::submit, "prompt"_a, "max_tokens"_a, "stop_tokens"_a, "temperature"_a,
           "top_p"_a, "top_k"_a, "seed"_a, "logits"_a.none(), Unlocked())
      .def("info", &Engine::info, Unlocked())
      .def("close", &Engine::close, Unlocked());
}

void bind(nb::module_ &scope) {
  // Objects that a daemon thread holds at exit are no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  scope.attr("VERSION") = MPK_VERSION;

  nb::class_<Device>(scope, "Device")
      .def(nb::init<const std::string &, const Path &, bool>(), "name"_a, "target"_a.none(),
           "sanitize"_a, Unlocked());
  bindCompiler(scope);
  bindModel(scope);
  bindEngine(scope);
}

} // namespace
} // namespace mpk::python

NB_MODULE(_native, scope) { mpk::python::bind(scope); }
