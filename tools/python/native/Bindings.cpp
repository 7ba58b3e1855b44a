// mpkc._native: the C API's handles and structs, without the GIL wherever a call can take long.
// The Python files beside it are the interface.

#include "tools/python/native/Engine.h"

#include <cstring>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace nb::literals;

namespace mpk::python {
namespace {

using Unlocked = nb::call_guard<WithoutGil>;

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
  nb::enum_<mpk_option_kind>(scope, "OptionKind")
      .value("FLAG", MPK_FLAG)
      .value("COUNT", MPK_COUNT)
      .value("WORD", MPK_WORD)
      .value("FILE", MPK_FILE);
  nb::class_<mpk_option_info>(scope, "Option")
      .def_ro("name", &mpk_option_info::name)
      .def_prop_ro("kind", [](const mpk_option_info &info) { return mpk_option_kind(info.kind); })
      .def_ro("placeholder", &mpk_option_info::placeholder)
      .def_ro("help", &mpk_option_info::help);
  scope.def("all_options", allOptions);

  nb::class_<Compilation>(scope, "Compilation")
      .def(nb::init<>())
      .def_rw("path", &Compilation::path)
      .def_rw("source", &Compilation::source)
      .def_rw("named", &Compilation::named)
      .def_rw("device", &Compilation::device)
      .def_rw("weight_dtype", &Compilation::weightDtype)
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
      .def("cache_info", &Module::cacheInfo, "index"_a)
      .def("find_weight", &Module::findWeight, "name"_a)
      .def("tensors", &Module::tensors, "role"_a);
}

void bindModel(nb::module_ &scope) {
  nb::class_<Tensor>(scope, "Tensor")
      .def(nb::init<std::string, nb::handle, bool>(), "name"_a, "source"_a, "is_written"_a);

  nb::class_<Model>(scope, "Model")
      .def(nb::init<const Device &, const Module &, std::vector<Tensor>, const Path &,
                    const std::vector<Tensor> &, int64_t, int64_t, int64_t,
                    const std::vector<Tensor> &, const std::vector<std::string> &>(),
           "device"_a, "module"_a, "weights"_a, "weights_path"_a.none(), "caches"_a,
           "cache_positions"_a, "rank"_a, "timeout_ms"_a, "other_weights"_a, "unreadable_weights"_a)
      .def("connect", &Model::connect, "workspaces"_a, Unlocked())
      .def_static("join", &Model::join, "ranks"_a, Unlocked())
      .def("run", &Model::run, "tensors"_a, "stream"_a, Unlocked())
      .def("step", &Model::step, "tensors"_a, "is_prompt"_a, "stream"_a, Unlocked())
      .def("check_step", &Model::checkStep, "tensors"_a, "is_prompt"_a, Unlocked())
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
      .def(nb::init<const std::shared_ptr<Model> &, int64_t, int64_t, int64_t>(), "model"_a,
           "max_batch"_a, "prefill_chunk"_a, "slice_ms"_a)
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
