#ifndef MPK_TOOLS_MPKC_MODEL_H
#define MPK_TOOLS_MPKC_MODEL_H

#include "compiler/Compilation.h"
#include "runtime/tasks/ScheduleFile.h"
#include "tools/mpkc/ModelFiles.h"

#include <functional>

namespace mpk::cli {

/// MODEL, in whichever form it came, compiled no further than is asked for.
class Model {
public:
  /// `defaultTarget` is called only if nothing else names a target.
  Model(ModelFiles files, const ModelArguments &arguments, std::function<Target()> defaultTarget);

  const ModelFiles &files() const { return where; }
  const WeightStore &weights() const { return store.value(); }
  /// MODEL itself, if it is JSON.
  const std::optional<JsonValue> &json() const { return document; }
  bool isArtifact() const { return storedOptions.has_value(); }

  const Compilation &imported();
  const Compilation &lowered();
  const Program &program();
  const Artifact &artifact();

private:
  void openArtifact(std::string_view bytes);
  void openIr(std::string_view text);
  /// `base` with the options that were given.
  CompileOptions overridden(CompileOptions base) const;

  ModelFiles where;
  ModelArguments arguments;
  std::function<Target()> defaultTarget;
  std::optional<WeightStore> store;
  std::optional<JsonValue> document;
  std::optional<CompileOptions> storedOptions;
  /// An artifact's own, if it suits the options. Its graph alone may give another schedule.
  std::optional<Program> storedProgram;
  /// `--schedule`, until it is applied.
  std::optional<ScheduleFile> schedule;
  std::optional<Compilation> compilation;
  std::optional<Artifact> built;
  std::string storedGraph;
};

} // namespace mpk::cli

#endif
