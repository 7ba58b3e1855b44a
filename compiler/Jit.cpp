#include "compiler/Jit.h"

#include "compiler/SameModel.h"
#include "compiler/codegen/KernelCompiler.h"
#include "models/Names.h"
#include "runtime/tasks/ScheduleWriter.h"
#include "support/Error.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace mpk {
namespace {

/// A library's callers take no remarks, and must see these too.
void warnOf(const Kernel &kernel) {
  for (const std::string &warning : warningsOf(kernel))
    std::fputs(fmt::format("mpkc: warning: {}\n", warning).c_str(), stderr);
}

} // namespace

Jit::Jit(const ModelPaths &paths, std::string_view bytes, CompileRequest options,
         Surroundings surroundings)
    : origin(paths.definition.string()), given(std::move(options)),
      surroundings(std::move(surroundings)) {
  if (paths.weights) {
    store = WeightStore::open(*paths.weights);
    store->useAliases(checkpointManifest().aliases);
  }
  if (given.schedule) {
    schedule.emplace(JsonValue::load(*given.schedule));
    given.workers = schedule->tiledFor(given.workers);
  }
  FileForm form = formOf(paths.definition, bytes);
  ImportOptions import{given.form, given.bindings};
  import.isContextChosen = given.maxContext.has_value();
  auto step = this->surroundings.during("reading the model");
  switch (form) {
  case FileForm::Artifact:
    openArtifact(bytes);
    break;
  case FileForm::Ir:
    openIr(bytes);
    break;
  case FileForm::Json:
    import.context = given.maxContext.value_or(import.context);
    openJson(bytes, import);
    break;
  case FileForm::Onnx:
    import.context = given.maxContext ? *given.maxContext
                                      : contextBeside(paths.definition).value_or(import.context);
    compilation = Compilation::fromOnnx(bytes, paths.definition, import, store ? &*store : nullptr);
    provenance = compilation->provenance();
    if (int64_t most = compilation->modelContext();
        !compilation->isNetwork() && given.maxContext > most)
      throw BadInput("--max-context is {}, and the tables or the window of {} allow {}",
                     *given.maxContext, origin, most);
    break;
  }
  refuseOptionsOfOtherForms(form == FileForm::Onnx || (document && document->find("inputs")));
  if (given.weightType && (!document || store || document->find("nodes")))
    throw BadInput("{}: its weights have their own types; only a config alone takes another",
                   origin);
  // A wrong value is refused even where nothing is lowered. Workers are judged with their target.
  CompileOptions alone = overridden({});
  if (!given.target)
    alone.workers = 0;
  alone.resolved(1);
  if (form == FileForm::Ir || (document && document->find("nodes"))) {
    mark = writtenMarkOf(bytes);
    provenance.isUsersGraph = mark != WrittenMark::Intact;
  }
  if (store && !provenance.isUsersGraph)
    refuseForeignWeights(paths);
  else if (store && mark == WrittenMark::Absent)
    remarkOnUnmarkedGraph();
}

ForeignWeights Jit::foreignWeights(const std::string &graph, Provenance known) const {
  std::optional<CompileOptions> fixed = storedOptions;
  if (compilation && compilation->isLowered())
    fixed = compilation->program().options;
  return {graph, checkpointManifest(), std::move(known),
          !given.hiddenStates && !(fixed && fixed->hiddenStates),
          given.maxContext.value_or(fixed ? fixed->maxContext : compilation->modelContext())};
}

void Jit::refuseForeignWeights(const ModelPaths &paths) {
  bool isConfig = document && !mark;
  if (std::error_code ignored; std::filesystem::equivalent(
          paths.definition, isConfig ? store->configFile() : store->mainFile(), ignored))
    return;
  std::string graph = isArtifact() ? storedGraph : compilation->graphJson();
  if (!isConfig || paths.isCheckpoint)
    return foreignWeights(graph, provenance).refuseIn(*store, judgeGraph);
  // A config that is named by itself is meant to stand in for the weights' own.
  provenance.isUsersGraph = true;
  remarkOnForeignWeights(graph);
}

void Jit::remarkOnForeignWeights(const std::string &graph) {
  try {
    foreignWeights(graph, {}).refuseIn(*store, judgeGraph);
  } catch (const BadInput &error) {
    surroundings.remark(fmt::format("{} is used, though {}", origin, error.what()));
  }
}

/// The first release and mpk-opt write no mark, so their text cannot be told from an edit of it.
void Jit::remarkOnUnmarkedGraph() {
  std::string graph;
  try {
    graph = compilation->graphJson();
  } catch (const BadInput &) {
    // Not all IR has a graph that JSON can hold.
    return;
  }
  if (!document || document->raw() == JsonValue::parse(graph, origin).raw())
    remarkOnForeignWeights(graph);
}

std::string Jit::marked(std::string text) const {
  bool isUsers = mark ? mark != WrittenMark::Intact : provenance.resemblesCheckpoint;
  return isUsers ? text : addWrittenMark(std::move(text));
}

bool Jit::isNetwork() { return storedProgram ? storedProgram->isNetwork : imported().isNetwork(); }

void Jit::refuseOptionsOfOtherForms(bool takesBindings) {
  bool isNetwork = this->isNetwork();
  if (!(takesBindings && isNetwork) &&
      !(given.bindings.dimensions.empty() && given.bindings.constants.empty()))
    throw BadInput("{}: {}, so --shape and --constant have nothing to fix", origin,
                   isNetwork ? "its inputs were fixed as it was compiled"
                             : "a decoder takes any tokens");
  if (isNetwork && given.form == ModelForm::Decoder)
    throw BadInput("{}: it was compiled to run on tensors, so it cannot generate; give each "
                   "--input, or compile its source without --shape",
                   origin);
  try {
    if (isNetwork)
      given.requireFitForNetwork();
  } catch (const BadInput &error) {
    throw BadInput("{}: {}", origin, error.what());
  }
}

void Jit::openJson(std::string_view text, const ImportOptions &import) {
  document = JsonValue::parse(text, origin);
  if (auto format = document->find("format"); format && format->raw() == "mpk.schedule")
    throw BadInput("{}: this is a schedule, not a model; give it to --schedule or `mpkc verify`",
                   origin);
  if (given.weightType && !document->find("nodes")) {
    nlohmann::json config = document->raw();
    config["dtype"] = *given.weightType == ElementType::BF16  ? "bfloat16"
                      : *given.weightType == ElementType::F16 ? "float16"
                                                              : "float32";
    document = JsonValue::parse(config.dump(), origin);
  }
  compilation = Compilation::fromJson(*document, store ? &*store : nullptr, import);
}

void Jit::openArtifact(std::string_view bytes) {
  StoredArtifact stored = decodeArtifact(bytes, origin);
  storedGraph = std::move(stored.graph);
  provenance = std::move(stored.provenance);
  if (const auto &program = stored.runnable ? stored.runnable->program : stored.outdatedProgram;
      schedule && program)
    stored.options.workers = program->tiledFor.value_or(stored.options.workers);
  // The code is the same for any batch.
  stored.options.maxBatch = given.maxBatch.value_or(stored.options.maxBatch);
  // A smaller chunk only leaves part of the prompt plan unused.
  if (given.prefillChunk &&
      (!stored.runnable || *given.prefillChunk <= stored.runnable->program.promptRows()))
    stored.options.prefillChunk = *given.prefillChunk;
  if (stored.runnable) {
    stored.runnable->program.options.maxBatch = stored.options.maxBatch;
    stored.runnable->program.options.prefillChunk = stored.options.prefillChunk;
  }
  storedOptions = stored.options;
  if (overridden(stored.options).resolved(stored.options.maxContext) != stored.options)
    surroundings.remark(
        fmt::format("{} has other options, so it is compiled again from its graph, without any "
                    "edits to its tasks or schedule",
                    origin));
  else if (stored.runnable)
    storedProgram = stored.runnable->program;
  else
    migrate(stored.outdatedProgram);
  if (storedProgram && !schedule && !given.printsIr)
    built = std::move(stored.runnable);
}

void Jit::migrate(const std::optional<Program> &outdated) {
  surroundings.remark(
      fmt::format("{} is from another release, so its graph is compiled again", origin));
  if (!outdated || schedule)
    return;
  storedSchedule = writeScheduleOutline(*outdated);
  given.workers = outdated->tiledFor.value_or(outdated->options.workers);
}

void Jit::openIr(std::string_view text) {
  compilation = Compilation::fromIr(text, origin);
  if (!compilation->isLowered())
    return;
  if (schedule)
    given.workers.reset();
  // The engine takes a smaller chunk by itself.
  if (given.prefillChunk && *given.prefillChunk <= compilation->program().promptRows())
    given.prefillChunk.reset();
  if (const CompileOptions &options = compilation->program().options;
      overridden(options) != options)
    throw BadInput("{}: it is already lowered, with other options; leave them out, or start from "
                   "its --emit graph-ir",
                   origin);
}

CompileOptions Jit::overridden(const CompileOptions &base) {
  // Only `matmul` depends on the form, and an artifact tells its form only once it is imported.
  return given.over(base, given.matmul && isNetwork());
}

const Compilation &Jit::imported() {
  if (!compilation)
    compilation = Compilation::fromJson(JsonValue::parse(storedGraph, origin), nullptr);
  return *compilation;
}

const CompileOptions &Jit::options() {
  if (!resolvedOptions) {
    CompileOptions base = storedOptions.value_or(CompileOptions());
    if (!storedOptions && !given.target)
      base.target = surroundings.defaultTarget();
    int64_t context = imported().modelContext();
    resolvedOptions = overridden(base).resolved(context);
    if (given.maxContext > context)
      surroundings.remark(fmt::format("--max-context is {}, and the model was made for {}",
                                      *given.maxContext, context));
  }
  return *resolvedOptions;
}

void Jit::check() {
  if (!built && !imported().isLowered())
    compilation->checkSupport(options());
}

void Jit::apply(const ScheduleFile &file) {
  const Program &program = compilation->program();
  // A schedule names its tasks, and a network's products have other ones on the linear task.
  if (std::ranges::count(program.mainPlan().operators, "formula_linear", &Operator::kind) != 0 &&
      !file.hasTasksOf(program))
    if (Program tiled = compilation->withoutLinears(); file.hasTasksOf(tiled))
      return compilation->replaceProgram(file.applyTo(tiled));
  compilation->replaceProgram(file.applyTo(program));
}

void Jit::keepStoredSchedule() {
  const Program &fresh = compilation->program();
  if (storedSchedule == writeScheduleOutline(fresh))
    return;
  try {
    apply(ScheduleFile(JsonValue::parse(storedSchedule, "its schedule")));
  } catch (const Error &error) {
    surroundings.remark(fmt::format("{} gets a new schedule, since its tasks are no longer the "
                                    "compiler's: {}",
                                    origin, error.what()));
  }
}

const Compilation &Jit::lowered() {
  if (!imported().isLowered()) {
    // The IR is printed past whatever shows the step.
    auto step = given.printsIr ? nullptr : surroundings.during("scheduling");
    compilation->lower(options(), given.printsIr);
    if (storedProgram)
      compilation->replaceProgram(*storedProgram);
    if (!storedSchedule.empty())
      keepStoredSchedule();
  }
  if (schedule) {
    apply(*schedule);
    schedule.reset();
  }
  return *compilation;
}

void Jit::consultCache() {
  if (built || cacheKey || !surroundings.cache || given.schedule || given.printsIr ||
      imported().isLowered())
    return;
  std::string graph = compilation->graphJson();
  const CompileOptions &wanted = options();
  try {
    cacheKey = DiskCache::keyOf(graph + storedSchedule, wanted);
  } catch (const Failure &) {
    // A compiler is missing, which only code generation may complain of.
    return;
  }
  built = surroundings.cache->find(*cacheKey);
  if (built)
    warnOf(built->kernel);
}

const Program &Jit::program() {
  consultCache();
  return built ? built->program : lowered().program();
}

const Artifact &Jit::artifact() {
  consultCache();
  if (!built) {
    auto step = surroundings.during("compiling the kernel");
    built = lowered().build();
    step.reset();
    warnOf(built->kernel);
    if (cacheKey)
      surroundings.cache->store(*cacheKey, *built);
  }
  // Not in the cache, where models of several origins share an entry.
  built->provenance = provenance;
  if (mark == WrittenMark::Edited || (mark == WrittenMark::Absent && document)) {
    JsonValue graph = JsonValue::parse(built->graph, origin);
    built->provenance.resemblesCheckpoint =
        (!document || document->raw() != graph.raw()) &&
        (built->program.isNetwork || isLikeCheckpoint(graph, checkpointManifest()));
  }
  return *built;
}

} // namespace mpk
