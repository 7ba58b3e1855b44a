#include "tools/mpkc/Model.h"

#include "runtime/support/Files.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Progress.h"

namespace mpk::cli {

Model::Model(ModelFiles files, const ModelArguments &arguments,
             std::function<Target()> defaultTarget)
    : Jit(files, MappedFile(files.definition).bytes(), arguments,
          {std::move(defaultTarget), DiskCache::open(), say,
           [](const char *step) { return std::make_shared<Progress>(step); }}),
      where(std::move(files)) {}

} // namespace mpk::cli
