#include "compiler/SameModel.h"
#include "compiler/api/Source.h"
#include "mpk/compiler.h"
#include "runtime/api/Calls.h"
#include "runtime/api/Handles.h"
#include "runtime/api/OfferedWeights.h"
#include "runtime/api/Tensor.h"
#include "support/Files.h"

#include <algorithm>

namespace mpk::api {
namespace {

/// Before any call, since a module can also come from mpk_module_load.
[[gnu::constructor]] void lendGraphJudge() { graphJudge = judgeGraph; }

std::optional<int64_t> unlessZero(int64_t value) {
  return value == 0 ? std::nullopt : std::optional(value);
}

std::optional<std::string> unlessNull(const char *text) {
  return text ? std::optional<std::string>(text) : std::nullopt;
}

std::optional<ElementType> weightTypeOf(int32_t dtype) {
  if (dtype == 0)
    return std::nullopt;
  for (ElementType type : {ElementType::BF16, ElementType::F16, ElementType::F32})
    if (dtypeOf(type) == dtype)
      return type;
  throw BadInput("weight_dtype is {}; expected MPK_BF16, MPK_F16 or MPK_F32", dtype);
}

Bindings bindingsIn(const mpk_compile_options &options) {
  Bindings bindings;
  for (const mpk_dimension &dimension :
       listOf(options.dimensions, options.dimension_count, "dimensions"))
    if (!bindings.dimensions
             .emplace(&required(dimension.name, "a dimension's name"), dimension.extent)
             .second)
      throw BadInput("two dimensions are named '{}'", dimension.name);
  for (const mpk_tensor &given : listOf(options.constants, options.constant_count, "constants")) {
    Tensor tensor(given, &required(given.name, "a constant's name"), Tensor::Extents::Any);
    tensor.expectDense();
    Array array{elementTypeOf(given.dtype), {given.shape, given.shape + given.rank}, {}};
    array.bytes.assign(static_cast<const char *>(given.data), tensor.bytes());
    if (!bindings.constants.emplace(given.name, std::move(array)).second)
      throw BadInput("two constants are named '{}'", given.name);
  }
  for (const mpk_tensor &given : listOf(options.inputs, options.input_count, "inputs")) {
    std::string name = &required(given.name, "an input's name");
    if (given.rank < 0 || given.rank > MPK_MAX_RANK)
      throw BadInput("'{}' has rank {}; expected 0 to {}", name, given.rank, MPK_MAX_RANK);
    Shape shape(given.shape, given.shape + given.rank);
    if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; }))
      throw BadInput("'{}' has a negative extent", name);
    if (bindings.constants.contains(name))
      throw BadInput("'{}' is given as both --input and --constant", name);
    if (!bindings.shapes.emplace(name, std::move(shape)).second)
      throw BadInput("two inputs are named '{}'", name);
  }
  return bindings;
}

/// The options that have members of their own.
void takeMembers(const mpk_compile_options &options, GivenOptions &given) {
  given.workers = unlessZero(options.workers);
  given.maxRows = unlessZero(options.max_rows);
  given.maxContext = unlessZero(options.max_context);
  given.pageSize = unlessZero(options.page_size);
  given.gpus = unlessZero(options.tensor_parallel);
  auto flag = [](int32_t value) { return value != 0 ? "true" : nullptr; };
  for (auto [name, value] : {mpk_option{"target", options.target},
                             {"tuning", options.tuning_path},
                             {"quantize", options.quantize},
                             {"matmul", options.matmul},
                             {"precise", flag(options.precise)},
                             {"strided_weights", flag(options.strided_weights)},
                             {"hidden_states", flag(options.hidden_states)}})
    if (value)
      given.set(findOption(name), value);
}

CompileRequest requestIn(const mpk_compile_options &options) {
  CompileRequest request;
  takeMembers(options, request);
  for (auto [name, value] : listOf(options.named, options.named_count, "named"))
    request.set(findOption(&required(name, "an option's name")),
                &required(value, "an option's value"));
  request.weightType = weightTypeOf(options.weight_dtype);
  if (options.form < MPK_ANY_FORM || options.form > MPK_NETWORK)
    throw BadInput("form is {}, which is no mpk_form", options.form);
  request.form = static_cast<ModelForm>(options.form);
  request.bindings = bindingsIn(options);
  request.schedule = unlessNull(options.schedule_path);
  request.printsIr = options.print_ir != 0;
  return request;
}

Jit::Surroundings surroundingsOf(const mpk_compile_options &options) {
  std::optional<Target> ofDevice;
  if (options.device)
    ofDevice = options.device->state->copier.gpu().target;
  Jit::Surroundings surroundings{
      [ofDevice] { return ofDevice ? *ofDevice : presentTarget(); },
      DiskCache::open(unlessNull(options.cache_dir), unlessZero(options.cache_bytes))};
  mpk_observer observer = options.observer;
  if (observer.remark)
    surroundings.remark = [observer](std::string_view text) {
      observer.remark(observer.context, std::string(text).c_str());
    };
  if (observer.progress)
    surroundings.during = [observer](const char *step) {
      observer.progress(observer.context, step);
      return std::shared_ptr<void>(
          nullptr, [observer](void *) { observer.progress(observer.context, nullptr); });
    };
  return surroundings;
}

mpk_source open(const mpk_compile_options *tagged) {
  mpk_compile_options options = optionsOf(&required(tagged, "options"), "mpk_compile_options",
                                          offsetof(mpk_compile_options, matmul));
  if (!options.path == !options.source)
    throw BadInput("the options need a path or a source, and not both");
  ModelPaths paths = options.path ? ModelPaths::at(options.path, options.needs_weights != 0)
                                  : ModelPaths{"the source", std::nullopt};
  if (options.weights_path)
    paths.weights = options.weights_path;
  if (options.needs_weights && !paths.weights)
    paths.refuseLackOfWeights();
  std::optional<MappedFile> file;
  std::string_view bytes =
      options.path
          ? file.emplace(paths.definition).bytes()
          : std::string_view(static_cast<const char *>(options.source), options.source_size);
  Jit::Surroundings surroundings = surroundingsOf(options);
  return {paths, Jit(paths, bytes, requestIn(options), surroundings), surroundings.remark};
}

} // namespace

extern "C" {

mpk_status mpk_compile(const mpk_compile_options *options, mpk_module **module) {
  return guarded([&] {
    required(module, "module");
    *module = new mpk_module{std::make_shared<Module>(open(options).jit.artifact())};
  });
}

mpk_status mpk_compile_check(const mpk_compile_options *options) {
  return guarded([&] { open(options).jit.check(); });
}

mpk_status mpk_source_open(const mpk_compile_options *options, mpk_source **source) {
  return guarded([&] {
    required(source, "source");
    *source = new mpk_source(open(options));
  });
}

} // extern "C"

} // namespace mpk::api
