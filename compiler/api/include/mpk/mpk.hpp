// The C API for C++17: handles that free themselves, and exceptions in place of statuses. Options
// are the C structs, whose sizes are set here. mpk/runtime.h says what each call does.

#ifndef MPK_MPK_HPP
#define MPK_MPK_HPP

#include "mpk/compiler.h"

#include <memory>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace mpkc {

class Error : public std::runtime_error {
public:
  explicit Error(mpk_status status)
      : std::runtime_error(mpk_last_error()), code(status),
        forCommandLine(mpk_last_error_with_flags()) {}

  mpk_status status() const { return code; }
  const char *withFlags() const { return forCommandLine.what(); }

private:
  mpk_status code;
  /// Unlike a string, it is copied without throwing.
  std::runtime_error forCommandLine;
};

inline void check(mpk_status status) {
  if (status != MPK_OK)
    throw Error(status);
}

namespace detail {

template <typename Options>
Options sized(Options options) {
  options.size = sizeof options;
  return options;
}

template <typename T, void (*Destroy)(T *)>
class Handle {
public:
  /// Takes over a handle of the C API.
  explicit Handle(T *handle) : owned(handle, Destroy) {}

  T *get() const { return owned.get(); }

protected:
  template <typename Create, typename... Arguments>
  static T *made(Create create, Arguments... arguments) {
    T *handle = nullptr;
    check(create(arguments..., &handle));
    return handle;
  }

  template <typename Options, typename Create, typename... Arguments>
  static T *madeWith(Options options, Create create, Arguments... arguments) {
    options = sized(options);
    return made(create, arguments..., &options);
  }

private:
  std::unique_ptr<T, void (*)(T *)> owned;
};

} // namespace detail

inline std::vector<mpk_option_info> allOptions() {
  std::vector<mpk_option_info> options(mpk_option_count(), detail::sized<mpk_option_info>({}));
  for (size_t index = 0; index < options.size(); ++index)
    check(mpk_option_get_info(index, &options[index]));
  return options;
}

class Device : public detail::Handle<mpk_device, mpk_device_destroy> {
public:
  using Handle::Handle;
  explicit Device(const mpk_device_options &options = {})
      : Handle(madeWith(options, mpk_device_open)) {}

  mpk_device_info info() const {
    auto info = detail::sized<mpk_device_info>({});
    check(mpk_device_get_info(get(), &info));
    return info;
  }
  void *allocate(size_t bytes) const {
    void *data = nullptr;
    check(mpk_device_allocate(get(), bytes, &data));
    return data;
  }
  void free(void *data) const { check(mpk_device_free(get(), data)); }
  void write(void *to, const void *from, size_t bytes) const {
    check(mpk_device_write(get(), to, from, bytes));
  }
  void read(void *to, const void *from, size_t bytes) const {
    check(mpk_device_read(get(), to, from, bytes));
  }
};

class Module : public detail::Handle<mpk_module, mpk_module_destroy> {
public:
  using Handle::Handle;

  static Module compile(const mpk_compile_options &options) {
    return Module(madeWith(options, mpk_compile));
  }
  static Module load(const void *bytes, size_t size) {
    return Module(made(mpk_module_load, bytes, size));
  }

  void save(const char *path) const { check(mpk_module_save(get(), path)); }
  mpk_module_info info() const {
    auto info = detail::sized<mpk_module_info>({});
    check(mpk_module_get_info(get(), &info));
    return info;
  }
  mpk_cache_info cacheInfo(size_t index) const {
    auto info = detail::sized<mpk_cache_info>({});
    check(mpk_module_get_cache_info(get(), index, &info));
    return info;
  }
  std::vector<mpk_tensor> tensors(mpk_tensor_role role) const {
    const mpk_tensor *first = nullptr;
    size_t count = 0;
    check(mpk_module_get_tensors(get(), role, &first, &count));
    return {first, first + count};
  }

  std::vector<Device> chooseDevices(mpk_device_options options = {}) const {
    options = detail::sized(options);
    std::vector<mpk_device *> handles(info().tensor_parallel);
    check(mpk_device_choose(&options, get(), handles.data(), handles.size()));
    return std::vector<Device>(handles.begin(), handles.end());
  }
  int64_t fitCache(const Device &device, int64_t wanted) const {
    int64_t positions = 0;
    check(mpk_module_fit_cache(get(), device.get(), wanted, &positions));
    return positions;
  }
  void checkEngine(mpk_engine_options options) const {
    options = detail::sized(options);
    check(mpk_module_check_engine(get(), &options));
  }
  void checkRequest(mpk_request request) const {
    request = detail::sized(request);
    check(mpk_module_check_request(get(), &request));
  }
};

class Source : public detail::Handle<mpk_source, mpk_source_destroy> {
public:
  using Handle::Handle;
  explicit Source(const mpk_compile_options &options)
      : Handle(madeWith(options, mpk_source_open)) {}

  mpk_source_info info() const {
    auto info = detail::sized<mpk_source_info>({});
    check(mpk_source_get_info(get(), &info));
    return info;
  }
  std::string_view emit(mpk_output output) const {
    const char *bytes = nullptr;
    size_t size = 0;
    check(mpk_source_emit(get(), output, &bytes, &size));
    return {bytes, size};
  }
  void checkWeights() const { check(mpk_source_check_weights(get())); }
  Module schedule() const { return moduleOf(mpk_source_schedule); }
  Module compile() const { return moduleOf(mpk_source_compile); }

private:
  Module moduleOf(mpk_status (*make)(mpk_source *, mpk_module **)) const {
    mpk_module *module = nullptr;
    check(make(get(), &module));
    return Module(module);
  }
};

class Model : public detail::Handle<mpk_model, mpk_model_destroy> {
public:
  using Handle::Handle;
  Model(const Device &device, const Module &module, const mpk_model_options &options)
      : Handle(madeWith(options, mpk_model_create, device.get(), module.get())) {}

  /// All ranks of a module, in order.
  static void join(const std::vector<Model> &ranks) {
    std::vector<mpk_model *> handles;
    handles.reserve(ranks.size());
    for (const Model &rank : ranks)
      handles.push_back(rank.get());
    check(mpk_model_join(handles.data(), handles.size()));
  }
  void connect(const std::vector<void *> &workspaces) const {
    check(mpk_model_connect(get(), workspaces.data(), workspaces.size()));
  }

  void run(const std::vector<mpk_tensor> &tensors, void *stream = nullptr) const {
    check(mpk_model_run(get(), tensors.data(), tensors.size(), stream));
  }
  void step(mpk_step step, void *stream = nullptr) const {
    step = detail::sized(step);
    check(mpk_model_step(get(), &step, stream));
  }
  /// Throws what mpk_model_status reports.
  void wait(void *stream = nullptr) const { check(mpk_model_status(get(), stream)); }
};

class Engine : public detail::Handle<mpk_engine, mpk_engine_destroy> {
public:
  using Handle::Handle;
  explicit Engine(const Model &model, const mpk_engine_options &options = {})
      : Handle(madeWith(options, mpk_engine_create, model.get())) {}

  int64_t submit(mpk_request request) const {
    request = detail::sized(request);
    int64_t id = 0;
    check(mpk_engine_submit(get(), &request, &id));
    return id;
  }
  void cancel(int64_t id) const { check(mpk_engine_cancel(get(), id)); }
  std::vector<mpk_event> poll(int32_t timeoutMs = -1, size_t capacity = 256) const {
    std::vector<mpk_event> events(capacity);
    size_t count = 0;
    check(mpk_engine_poll(get(), events.data(), capacity, &count, timeoutMs));
    events.resize(count);
    return events;
  }
  mpk_engine_info info() const {
    auto info = detail::sized<mpk_engine_info>({});
    check(mpk_engine_get_info(get(), &info));
    return info;
  }
};

} // namespace mpkc

#endif
