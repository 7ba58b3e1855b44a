#include "passes/task/ProgramIr.h"

#include "passes/task/OptionAttributes.h"

using namespace mlir;

namespace mpk {
namespace {

using Indices = DenseMap<Value, uint32_t>;

Task readTask(task::RunOp op, const Indices &indices) {
  Task task;
  task.source = indices.at(op.getSource());
  ArrayRef<int32_t> tile = op.getTile();
  task.tile = {{{tile[0], tile[1]}, {tile[2], tile[3]}}};
  task.worker = op.getWorker();
  for (auto [event, count] : llvm::zip(op.getWaits(), op.getCounts()))
    task.waits.push_back({indices.at(event), static_cast<uint32_t>(count)});
  for (Value event : op.getSignals())
    task.signals.push_back(indices.at(event));
  return task;
}

Origin originOf(mlir::Operation *op) { return {op->getLoc(), op->getDiscardableAttrDictionary()}; }

/// Adds `plan`, with the operators, events and tasks of `body`.
void readPlan(LocatedProgram &located, Plan plan, Origin self, Block &body, Indices &indices) {
  PlanOrigins origins{self};
  for (mlir::Operation &child : body) {
    if (auto source = dyn_cast<task::OperatorOp>(child)) {
      indices[source] = plan.operators.size();
      plan.operators.push_back(source.getValue([&](Value buffer) { return indices.at(buffer); }));
      origins.operators.push_back(originOf(source));
    } else if (auto event = dyn_cast<task::EventOp>(child)) {
      indices[event] = plan.events.size();
      if (event.getSystem())
        plan.systemEvents.insert(plan.events.size());
      origins.events.try_emplace(event.getName(), originOf(event));
      plan.events.push_back(event.getName().str());
    } else if (auto run = dyn_cast<task::RunOp>(child)) {
      plan.tasks.push_back(readTask(run, indices));
      origins.tasks.push_back(originOf(run));
    }
  }
  located.program.plans.push_back(std::move(plan));
  located.planOrigins.push_back(std::move(origins));
}

} // namespace

LocatedProgram readProgram(task::ProgramOp op) {
  if (op.getGraph())
    throw BadInput("it still holds its graph; mpk-lower-graph makes tasks of that");
  LocatedProgram located;
  Program &program = located.program;
  program.options = optionsOf(op);
  program.tiledFor = op.getTiledFor();
  program.isNetwork = op.getNetwork();
  Indices indices;
  for (task::BufferOp buffer : op.getOps<task::BufferOp>()) {
    indices[buffer] = program.buffers.size();
    program.buffers.push_back(buffer.getValue());
    located.bufferOrigins.push_back(originOf(buffer));
  }
  readPlan(located, {.rows = program.options.maxRows, .idleTasksWait = op.getIdleTasksWait()},
           {op.getLoc()}, *op.getBody(), indices);
  for (task::PlanOp plan : op.getOps<task::PlanOp>())
    readPlan(located,
             {.rows = plan.getRowsAttr().getInt(),
              .idleTasksWait = plan.getIdleTasksWait(),
              .isPrompt = plan.getPrompt()},
             originOf(plan), *plan.getBody(), indices);
  return located;
}

LogicalResult reportErrors(Location location, function_ref<LogicalResult()> action) {
  try {
    return action();
  } catch (const Error &error) {
    return emitError(location, error.what());
  }
}

LogicalResult
withGraph(task::ProgramOp op,
          function_ref<LogicalResult(mlir::Operation *, const CompileOptions &)> action) {
  return reportErrors(op.getLoc(), [&] {
    if (!op.getGraph())
      throw BadInput("the program holds no graph, since it has been lowered already");
    CompileOptions options = optionsOf(op);
    options.check();
    return action(op.getGraph(), options);
  });
}

LogicalResult withModel(task::ProgramOp op,
                        function_ref<void(graph::ModelOp, const CompileOptions &)> action) {
  return withGraph(op, [&](mlir::Operation *graph, const CompileOptions &options) {
    if (auto model = mlir::dyn_cast<graph::ModelOp>(graph))
      action(model, options);
    return mlir::success();
  });
}

LogicalResult inspectProgram(task::ProgramOp op,
                             function_ref<void(LocatedProgram &, const CheckedProgram &)> action) {
  LocatedProgram located;
  try {
    located = readProgram(op);
    action(located, CheckedProgram(located.program));
    return success();
  } catch (const BadOperator &error) {
    return emitError(located.planOrigins[error.planIndex].operators[error.index].location,
                     error.what());
  } catch (const Error &error) {
    return emitError(op.getLoc(), "program: ") << error.what();
  }
}

} // namespace mpk
