#include "tools/mpkc/Model.h"

#include "runtime/support/Files.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Progress.h"

namespace mpk::cli {
namespace {

CompileRequest requestOf(const ModelArguments &arguments) {
  CompileRequest request;
  for (const auto &[name, value] : arguments.options)
    request.set(findOption(name), value);
  request.schedule = arguments.schedule;
  request.form = arguments.form;
  request.bindings = arguments.bindings;
  request.printsIr = arguments.printsIr;
  return request;
}

} // namespace

Model::Model(ModelFiles files, const ModelArguments &arguments,
             std::function<Target()> defaultTarget)
    : Jit(files, MappedFile(files.definition).bytes(), requestOf(arguments),
          {std::move(defaultTarget), DiskCache::open(), say,
           [](const char *step) { return std::make_shared<Progress>(step); }}),
      where(std::move(files)) {}

} // namespace mpk::cli
