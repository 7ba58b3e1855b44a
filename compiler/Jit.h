#ifndef MPK_COMPILER_JIT_H
#define MPK_COMPILER_JIT_H

#include "compiler/Compilation.h"
#include "compiler/DiskCache.h"
#include "compiler/ModelFiles.h"
#include "compiler/WrittenMark.h"
#include "runtime/artifact/ForeignWeights.h"
#include "runtime/program/OptionTable.h"
#include "runtime/tasks/ScheduleFile.h"

#include <functional>

namespace mpk {

/// The compile options, and all else that a user says of how to take a model.
struct CompileRequest : GivenOptions {
  /// A file.
  std::optional<std::string> schedule;
  /// In place of a config's, where there are no weights.
  std::optional<ElementType> weightType;
  /// These two are for an ONNX file or a JSON network. Other models have one form.
  ModelForm form = ModelForm::Either;
  Bindings bindings;
  bool printsIr = false;
};

/// A model, in whichever form it came, compiled no further than is asked for.
class Jit {
public:
  struct Surroundings {
    /// Called only if nothing else names a target.
    std::function<Target()> defaultTarget;
    std::optional<DiskCache> cache;
    /// Takes what the user may want to know, though nothing is wrong.
    std::function<void(std::string_view)> remark = [](std::string_view) {};
    /// Told of each long step, which lasts until the result is dropped.
    std::function<std::shared_ptr<void>(const char *)> during = [](const char *) {
      return nullptr;
    };
  };

  /// `bytes` are those of the definition, whose path names it and tells what is beside it.
  Jit(const ModelPaths &paths, std::string_view bytes, CompileRequest given,
      Surroundings surroundings);

  const WeightStore &weights() const { return store.value(); }
  bool isArtifact() const { return storedOptions.has_value(); }

  /// Throws BadInput unless the model is supported with these options. It schedules nothing.
  void check();

  const Compilation &imported();
  const Compilation &lowered();
  const Program &program();
  const Artifact &artifact();
  /// The model's graph or IR, with the mark of an unedited model unless it is a user's own.
  std::string marked(std::string text) const;

private:
  void openArtifact(std::string_view bytes);
  void migrate(const std::optional<Program> &outdated);
  void apply(const ScheduleFile &file);
  void keepStoredSchedule();
  void openIr(std::string_view text);
  void openJson(std::string_view text, const ImportOptions &import);
  bool isNetwork();
  void refuseOptionsOfOtherForms(bool takesBindings);
  void refuseForeignWeights(const ModelPaths &paths);
  ForeignWeights foreignWeights(const std::string &graph, Provenance known) const;
  void remarkOnForeignWeights(const std::string &graph);
  void remarkOnUnmarkedGraph();
  /// `base` with the options that were given.
  CompileOptions overridden(const CompileOptions &base);
  const CompileOptions &options();
  void consultCache();

  std::string origin;
  CompileRequest given;
  Surroundings surroundings;
  std::optional<WeightStore> store;
  std::optional<JsonValue> document;
  std::string storedGraph;
  Provenance provenance;
  /// Only of a JSON graph or IR.
  std::optional<WrittenMark> mark;
  std::optional<CompileOptions> storedOptions;
  /// An artifact's own, if it suits the options. Its graph alone may give another schedule.
  std::optional<Program> storedProgram;
  /// As JSON, that of an artifact whose kernel must be compiled again.
  std::string storedSchedule;
  /// Until it is applied.
  std::optional<ScheduleFile> schedule;
  std::optional<CompileOptions> resolvedOptions;
  std::optional<Compilation> compilation;
  /// Once the cache has been asked, if the artifact follows from its graph and options alone.
  std::optional<std::string> cacheKey;
  std::optional<Artifact> built;
};

} // namespace mpk

#endif
