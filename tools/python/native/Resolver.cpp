// mpkc._resolver: the command's resolver of hub ids, with a Python function as its client.

#include "support/Error.h"
#include "tools/hub/Hub.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace nb::literals;

namespace mpk::python {
namespace {

class PythonClient final : public HubClient {
public:
  explicit PythonClient(nb::callable function) : function(std::move(function)) {}

  bool download(const HubFiles &files) const override {
    return nb::cast<bool>(function(files.cache, files.id, files.revision, files.names));
  }

private:
  nb::callable function;
};

std::filesystem::path resolve(const std::string &id, const std::string &revision, bool withWeights,
                              const nb::callable &download) {
  HubRequest request{.id = id,
                     .revision = revision,
                     .file = std::nullopt,
                     .needs = {.weights = withWeights, .stopTokens = true},
                     .bringsTokenizer = false};
  return resolveHubModel(request, [](std::string_view) {}, PythonClient(download));
}

void translate(const std::exception_ptr &thrown, void *) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error &error) {
    nb::object type = nb::module_::import_("mpkc._errors")
                          .attr(dynamic_cast<const BadInput *>(&error) ? "BadInput" : "Failure");
    // Formatting replaces what is not UTF-8.
    PyErr_Format(type.ptr(), "%s", error.what());
  }
}

} // namespace
} // namespace mpk::python

NB_MODULE(_resolver, scope) {
  nb::register_exception_translator(mpk::python::translate);
  scope.def("looks_like_hub_id", mpk::looksLikeHubId, "text"_a);
  scope.def("resolve", mpk::python::resolve, "id"_a, "revision"_a, "with_weights"_a, "download"_a);
}
