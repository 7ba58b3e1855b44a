// Compiling, and its result.

#ifndef MPK_TOOLS_PYTHON_NATIVE_MODULE_H
#define MPK_TOOLS_PYTHON_NATIVE_MODULE_H

#include "mpk/compiler.h"
#include "tools/python/native/Handles.h"

#include <memory>
#include <span>
#include <tuple>

namespace mpk::python {

inline std::vector<mpk_option_info> allOptions() {
  std::vector<mpk_option_info> options(mpk_option_count(), sized<mpk_option_info>());
  for (size_t index = 0; index < options.size(); ++index)
    check(mpk_option_get_info(index, &options[index]));
  return options;
}

/// Owns what an mpk_compile_options points to.
struct Compilation {
  Path path, cacheDir;
  /// Bytes, since a path need not be text.
  std::map<std::string, nanobind::bytes> named;
  std::optional<std::string> weightDtype;
  nanobind::bytes source{""};
  std::shared_ptr<Device> device;
  int64_t cacheBytes = 0;
  int64_t form = MPK_ANY_FORM;
  Counts shapes;
  std::vector<Tensor> constants;
  std::vector<mpk_option> namedViews;
  std::vector<mpk_dimension> dimensions;
  std::vector<mpk_tensor> constantViews;

  mpk_compile_options options() {
    namedViews.clear();
    for (const auto &[name, value] : named)
      namedViews.push_back({name.c_str(), value.c_str()});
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
    options.named = namedViews.data();
    options.named_count = namedViews.size();
    options.device = device ? device->handle : nullptr;
    options.weight_dtype = weightDtype ? dtypeNamed(*weightDtype) : 0;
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
            {"prompt_rows", info.prompt_rows},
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

  std::optional<std::string> findWeight(const std::string &name) const {
    const char *found = nullptr;
    check(mpk_module_find_weight(handle, name.c_str(), &found));
    return found ? std::optional(found) : std::nullopt;
  }

  /// Its group, and that group's window.
  std::pair<int64_t, int64_t> cacheInfo(size_t index) const {
    auto info = sized<mpk_cache_info>();
    check(mpk_module_get_cache_info(handle, index, &info));
    return {info.group, info.window};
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

} // namespace mpk::python

#endif
