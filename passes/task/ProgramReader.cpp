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

} // namespace

LocatedProgram readProgram(task::ProgramOp op) {
  if (op.getGraph())
    throw BadInput("it still holds its graph; mpk-lower-graph makes tasks of that");
  LocatedProgram located;
  Program &program = located.program;
  program.options = optionsOf(op);
  program.tiledFor = op.getTiledFor();
  program.idleTasksWait = op.getIdleTasksWait();
  program.isNetwork = op.getNetwork();
  Indices indices;
  for (mlir::Operation &child : op.getOps()) {
    Origin origin{child.getLoc(), child.getDiscardableAttrDictionary()};
    if (auto buffer = dyn_cast<task::BufferOp>(child)) {
      indices[buffer] = program.buffers.size();
      program.buffers.push_back(buffer.getValue());
      located.bufferOrigins.push_back(origin);
    } else if (auto source = dyn_cast<task::OperatorOp>(child)) {
      indices[source] = program.operators.size();
      program.operators.push_back(
          source.getValue([&](Value buffer) { return indices.at(buffer); }));
      located.operatorOrigins.push_back(origin);
    } else if (auto event = dyn_cast<task::EventOp>(child)) {
      indices[event] = program.events.size();
      if (event.getSystem())
        program.systemEvents.insert(program.events.size());
      located.eventOrigins.try_emplace(event.getName(), origin);
      program.events.push_back(event.getName().str());
    } else {
      program.tasks.push_back(readTask(cast<task::RunOp>(child), indices));
      located.taskOrigins.push_back(origin);
    }
  }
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

LogicalResult inspectProgram(task::ProgramOp op,
                             function_ref<void(LocatedProgram &, const Operations &)> action) {
  LocatedProgram located;
  try {
    located = readProgram(op);
    action(located, Operations(located.program));
    return success();
  } catch (const BadOperator &error) {
    return emitError(located.operatorOrigins[error.index].location, error.what());
  } catch (const Error &error) {
    return emitError(op.getLoc(), "program: ") << error.what();
  }
}

} // namespace mpk
