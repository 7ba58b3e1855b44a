#include "tools/mpkc/Model.h"

#include "runtime/support/Error.h"
#include "runtime/support/Files.h"
#include "tools/mpkc/Console.h"

#include <nlohmann/json.hpp>

namespace mpk::cli {

Model::Model(ModelFiles files, const ModelArguments &arguments,
             std::function<Target()> defaultTarget)
    : where(std::move(files)), arguments(arguments), defaultTarget(std::move(defaultTarget)) {
  std::string origin = where.definition.string();
  std::string bytes = readFile(where.definition);
  if (where.weights)
    store = WeightStore::open(*where.weights);
  if (arguments.schedule) {
    schedule.emplace(JsonValue::load(*arguments.schedule));
    this->arguments.workers = schedule->tiledFor(arguments.workers);
  }
  switch (formOf(where.definition, bytes)) {
  case FileForm::Artifact:
    openArtifact(bytes);
    break;
  case FileForm::Ir:
    openIr(bytes);
    break;
  case FileForm::Json:
    document = JsonValue::parse(bytes, origin);
    if (auto format = document->find("format"); format && format->raw() == "mpk.schedule")
      throw BadInput("{}: this is a schedule, not a model; give it to --schedule or `mpkc verify`",
                     origin);
    compilation = Compilation::fromJson(*document, store ? &*store : nullptr);
    break;
  }
  // A wrong value is refused even where nothing is lowered. Workers are judged with their target.
  CompileOptions given = overridden({});
  if (!arguments.target)
    given.workers = 0;
  given.resolved(1);
}

void Model::openArtifact(std::string_view bytes) {
  std::string origin = where.definition.string();
  StoredArtifact stored = decodeArtifact(bytes, origin);
  storedGraph = std::move(stored.graph);
  if (schedule && stored.runnable)
    stored.options.workers = stored.runnable->program.tiledFor.value_or(stored.options.workers);
  storedOptions = stored.options;
  if (overridden(stored.options).resolved(stored.options.maxContext) != stored.options)
    say(fmt::format("{} has other options, so it is compiled again from its graph, without any "
                    "edits to its tasks or schedule",
                    origin));
  else if (!stored.runnable)
    say(fmt::format("{} is from another release, so its graph is compiled again", origin));
  else
    storedProgram = stored.runnable->program;
  if (storedProgram && !schedule && !arguments.printsIr)
    built = std::move(stored.runnable);
}

void Model::openIr(std::string_view text) {
  std::string origin = where.definition.string();
  compilation = Compilation::fromIr(text, origin);
  if (!compilation->isLowered())
    return;
  if (schedule)
    arguments.workers.reset();
  if (const CompileOptions &options = compilation->program().options;
      overridden(options) != options)
    throw BadInput("{}: it is already lowered, with other options; leave them out, or start from "
                   "its --emit graph-ir",
                   origin);
}

CompileOptions Model::overridden(CompileOptions base) const {
  if (arguments.target) {
    Target target = findTarget(*arguments.target);
    if (target != base.target)
      base.workers = 0;
    base.target = std::move(target);
  }
  base.workers = arguments.workers.value_or(base.workers);
  base.maxRows = arguments.maxRows.value_or(base.maxRows);
  base.maxContext = arguments.maxContext.value_or(base.maxContext);
  base.pageSize = arguments.pageSize.value_or(base.pageSize);
  base.precise |= arguments.precise;
  if (arguments.tuning)
    base.tuning = readTuningFile(JsonValue::load(*arguments.tuning));
  return base;
}

const Compilation &Model::imported() {
  if (!compilation)
    compilation =
        Compilation::fromJson(JsonValue::parse(storedGraph, where.definition.string()), nullptr);
  return *compilation;
}

const Compilation &Model::lowered() {
  if (!imported().isLowered()) {
    CompileOptions base = storedOptions.value_or(CompileOptions());
    if (!storedOptions && !arguments.target)
      base.target = defaultTarget();
    compilation->lower(overridden(base), arguments.printsIr);
    if (int64_t context = compilation->modelContext(); arguments.maxContext > context)
      say(fmt::format("--max-context is {}, and the model was made for {}", *arguments.maxContext,
                      context));
    if (storedProgram)
      compilation->replaceProgram(*storedProgram);
  }
  if (schedule) {
    compilation->replaceProgram(schedule->applyTo(compilation->program()));
    schedule.reset();
  }
  return *compilation;
}

const Program &Model::program() { return built ? built->program : lowered().program(); }

const Artifact &Model::artifact() {
  if (!built)
    built = lowered().build();
  return *built;
}

} // namespace mpk::cli
