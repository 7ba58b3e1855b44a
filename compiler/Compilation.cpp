#include "compiler/Compilation.h"

#include "compiler/IrLimits.h"
#include "compiler/OperatorGraph.h"
#include "compiler/codegen/KernelCompiler.h"
#include "compiler/json/JsonGraph.h"
#include "compiler/json/JsonNetwork.h"
#include "models/Models.h"
#include "models/Names.h"
#include "passes/Passes.h"
#include "passes/graph/Formulas.h"
#include "passes/graph/Shard.h"
#include "passes/task/Choices.h"
#include "passes/task/ProgramIr.h"
#include "runtime/formats/OnnxDigest.h"
#include "runtime/formats/StoredValues.h"
#include "runtime/tasks/Proof.h"

#include <mlir/Parser/Parser.h>

namespace mpk {

struct Compilation::State {
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::string origin;
  Provenance provenance;
  /// What the module's task.program says.
  std::optional<Program> program;

  State() {
    context.loadDialect<graph::GraphDialect, task::TaskDialect>();
    context.printOpOnDiagnostic(false);
  }

  template <typename Op>
  Op find() const {
    auto ops = module.get().getOps<Op>();
    return ops.empty() ? Op() : *ops.begin();
  }

  mlir::Operation *findGraph() const {
    if (auto op = find<graph::ModelOp>())
      return op;
    return find<graph::NetworkOp>();
  }

  mlir::Operation *graph() const {
    if (mlir::Operation *op = findGraph())
      return op;
    throw BadInput("{}: there is no graph.model or graph.network, which this needs", origin);
  }

  /// Throws the diagnostics of `action` if it fails, once MLIR's frames are off the stack.
  void orThrow(llvm::function_ref<mlir::LogicalResult()> action) {
    std::string report;
    auto add = [&](const mlir::Diagnostic &diagnostic) {
      report += fmt::format("{}{}: {}", report.empty() ? "" : "\n",
                            placeOf(diagnostic.getLocation()), diagnostic.str());
    };
    mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic &diagnostic) {
      add(diagnostic);
      llvm::for_each(diagnostic.getNotes(), add);
    });
    if (failed(action()))
      throw BadInput("{}", report);
  }

  std::string placeOf(mlir::Location location) const {
    if (auto line = location->findInstanceOf<mlir::FileLineColLoc>())
      return fmt::format("{}:{}:{}", line.getFilename().str(), line.getLine(), line.getColumn());
    if (auto name = location->findInstanceOf<mlir::NameLoc>())
      return fmt::format("{}: {}", origin, name.getName().str());
    return origin;
  }

  void readProgram() {
    orThrow([&] {
      return inspectProgram(find<task::ProgramOp>(),
                            [&](LocatedProgram &located, const CheckedProgram &) {
                              program = std::move(located.program);
                            });
    });
  }

  CudaSource provenSource() const {
    try {
      return generateCuda(proveRunnable(*program));
    } catch (const BadInput &error) {
      throw BadInput("{}: {}", origin, error.what());
    } catch (const Failure &error) {
      throw Failure("{}: {}", origin, error.what());
    }
  }
};

namespace {

std::string print(mlir::ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, mlir::OpPrintingFlags().assumeVerified());
  return text;
}

Provenance provenanceOf(const onnx::Source &source) {
  Provenance provenance;
  for (const auto &[name, tensor] : source.model.weights()) {
    bool isCompiledIn = !source.weights.contains(name) || source.weightsRead.contains(name);
    provenance.onnxTensors[name] = isCompiledIn ? digestOf(tensor) : "";
  }
  provenance.onnxGraph = onnx::digestOf(source.model, provenance.boundTensors());
  return provenance;
}

} // namespace

Compilation::Compilation() : state(std::make_unique<State>()) {}
Compilation::Compilation(Compilation &&) noexcept = default;
Compilation &Compilation::operator=(Compilation &&) noexcept = default;
Compilation::~Compilation() = default;

Compilation Compilation::fromJson(const JsonValue &json, const WeightStore *weights,
                                  const ImportOptions &options) {
  Compilation compilation;
  State &state = *compilation.state;
  state.origin = json.place();
  bool isGraph = isJsonGraph(json) || json.find("nodes");
  state.module = isJsonNetwork(json)
                     ? importOperatorGraph(state.context, readJsonNetwork(json, weights), options)
                 : isGraph ? readJsonGraph(state.context, json, weights)
                           : importCheckpoint(state.context, json, weights);
  return compilation;
}

Compilation Compilation::fromOnnx(std::string_view bytes, const std::filesystem::path &path,
                                  const ImportOptions &options, const WeightStore *weights) {
  Compilation compilation;
  State &state = *compilation.state;
  state.origin = path.string();
  onnx::Source source = onnx::Source::ofFile(bytes, path, weights);
  state.module = importOperatorGraph(state.context, source, options);
  state.provenance = provenanceOf(source);
  return compilation;
}

Compilation Compilation::fromIr(std::string_view text, const std::string &origin) {
  checkIrLimits(text, origin);
  Compilation compilation;
  State &state = *compilation.state;
  state.origin = origin;
  state.orThrow([&] {
    state.module =
        mlir::parseSourceString<mlir::ModuleOp>(std::string(text), &state.context, origin);
    return mlir::success(bool(state.module));
  });
  size_t known = bool(state.findGraph()) + bool(state.find<task::ProgramOp>());
  if (known == 0 || known != state.module->getBody()->getOperations().size())
    throw BadInput(
        "{}: expected a module with a graph.model or graph.network, a task.program, or one of each",
        origin);
  if (state.find<task::ProgramOp>())
    state.readProgram();
  return compilation;
}

const Provenance &Compilation::provenance() const { return state->provenance; }

std::string Compilation::graphJson() const {
  mlir::Operation *op = state->graph();
  try {
    if (auto network = mlir::dyn_cast<graph::NetworkOp>(op))
      return writeJsonNetwork(graph::readNetwork(network));
    auto model = mlir::cast<graph::ModelOp>(op);
    graph::refuseLowered(model);
    return writeJsonGraph(model);
  } catch (const BadInput &error) {
    throw BadInput("{}: {}", state->origin, error.what());
  }
}

std::string Compilation::graphIr() const {
  mlir::OwningOpRef<mlir::ModuleOp> alone = mlir::ModuleOp::create(state->graph()->getLoc());
  alone->push_back(state->graph()->clone());
  return print(*alone);
}

int64_t Compilation::modelContext() const {
  auto model = mlir::dyn_cast<graph::ModelOp>(state->graph());
  return model ? model.getContextLengthAttr().getInt() : 1;
}

bool Compilation::isNetwork() const {
  return state->program ? state->program->isNetwork : bool(state->find<graph::NetworkOp>());
}

void Compilation::checkSupport(const CompileOptions &options) const {
  mlir::OwningOpRef<mlir::ModuleOp> copy = state->module->clone();
  mlir::PassManager manager(&state->context);
  manager.addNestedPass<graph::ModelOp>(createFuse());
  addTiling(manager, options.resolved(modelContext()));
  state->orThrow([&] { return manager.run(*copy); });
  state->orThrow([&] {
    return inspectProgram(*copy->getOps<task::ProgramOp>().begin(),
                          [](LocatedProgram &, const CheckedProgram &) {});
  });
}

bool Compilation::isLowered() const { return state->program.has_value(); }

void Compilation::lower(const CompileOptions &options, bool printsIr) {
  mlir::PassManager manager(&state->context);
  addLowering(manager, options.resolved(modelContext()));
  if (printsIr)
    manager.enableIRPrinting(
        nullptr, [](mlir::Pass *, mlir::Operation *) { return true; },
        /*printModuleScope=*/true, /*printAfterOnlyOnChange=*/false);
  state->orThrow([&] { return manager.run(*state->module); });
  state->readProgram();
}

Program Compilation::withoutLinears() const {
  mlir::OwningOpRef<mlir::ModuleOp> alone = mlir::ModuleOp::create(state->graph()->getLoc());
  alone->push_back(state->graph()->clone());
  alone->getBody()->front().setAttr(kNoLinears, mlir::UnitAttr::get(&state->context));
  mlir::PassManager manager(&state->context);
  addLowering(manager, program().options);
  state->orThrow([&] { return manager.run(*alone); });
  return readProgram(*alone->getOps<task::ProgramOp>().begin()).program;
}

void Compilation::replaceProgram(const Program &program) {
  // MLIR asserts on shapes that this refuses.
  CheckedProgram checked(program);
  auto old = state->find<task::ProgramOp>();
  auto origins = [&](const auto &items) { return std::vector(items.size(), Origin{old.getLoc()}); };
  LocatedProgram located{program, origins(program.buffers), {}};
  for (const Plan &plan : program.plans)
    located.planOrigins.push_back({{old.getLoc()}, origins(plan.operators), origins(plan.tasks)});
  mlir::OpBuilder builder(old);
  writeProgram(createProgram(builder, old.getLoc(), program.options, program.isNetwork), located);
  old.erase();
  state->readProgram();
}

std::string Compilation::taskIr() const { return print(*state->module); }

const Program &Compilation::program() const { return state->program.value(); }

Finding Compilation::verify() const { return verifyProgram(CheckedProgram(program())); }

std::string Compilation::cuda() const { return state->provenSource().text; }

Artifact Compilation::build() const {
  CudaSource source = state->provenSource();
  try {
    return {graphJson(), program(), compileKernel(source, program().options.target.arch),
            checkpointManifest()};
  } catch (const BadCustomTask &error) {
    LocatedProgram located = readProgram(state->find<task::ProgramOp>());
    const Origin &origin = located.planOrigins[error.planIndex].operators[error.operatorIndex];
    throw BadInput("{}: {}", state->placeOf(origin.location), error.what());
  }
}

} // namespace mpk
