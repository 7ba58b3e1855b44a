#include "passes/task/ProgramIr.h"

#include "passes/graph/Formulas.h"
#include "passes/task/OptionAttributes.h"

using namespace mlir;

namespace mpk {
namespace {

ElementType elementTypeOf(ShapedType type) {
  return graph::elementTypeOf(type.getElementType()).value();
}

std::optional<Derivation> readDerivation(task::BufferOp op) {
  if (!op.getSources())
    return std::nullopt;
  Derivation derivation{op.getFormula().value_or("").str(), {}};
  if (op.getFormat())
    derivation.format = quant::readStoredFormat(JsonValue::parse(*op.getFormat(), "format"));
  derivation.selection = op.getSelection().value_or(ArrayRef<int64_t>());
  ArrayAttr sources = op.getSourcesAttr();
  for (size_t i = 0; i < sources.size(); i += 2) {
    auto type = cast<ShapedType>(cast<TypeAttr>(sources[i + 1]).getValue());
    derivation.sources.push_back(
        {cast<StringAttr>(sources[i]).str(), elementTypeOf(type), type.getShape()});
  }
  return derivation;
}

Buffer readBuffer(task::BufferOp op) {
  auto layout = cast<MemRefType>(op.getLayout());
  std::vector<float> frequencies;
  if (op.getFrequencies())
    llvm::append_range(frequencies, op.getFrequencies()->getValues<float>());
  ArrayRef<int8_t> contents = op.getContents().value_or(ArrayRef<int8_t>());
  return {.name = op.getName().str(),
          .kind = static_cast<BufferKind>(op.getKind()),
          .type = elementTypeOf(layout),
          .shape = layout.getShape(),
          .offset = op.getOffset(),
          .frequencies = std::move(frequencies),
          .dimensions =
              op.getDimensions() ? std::optional(op.getDimensions()->vec()) : std::nullopt,
          .port = op.getPort().value_or("").str(),
          .contents = {contents.begin(), contents.end()},
          .derivation = readDerivation(op),
          .packing =
              op.getPacking()
                  ? std::optional(quant::readPacking(JsonValue::parse(*op.getPacking(), "packing")))
                  : std::nullopt,
          .amplitude = op.getAmplitude() ? op.getAmplitude()->convertToFloat() : 1,
          .shortPositions = static_cast<int64_t>(op.getShortPositions().value_or(0)),
          .share = op.getShare() ? std::optional(Share::ofList(*op.getShare())) : std::nullopt};
}

Parameter readParameter(Attribute value) {
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return integer.getInt();
  if (auto real = dyn_cast<FloatAttr>(value))
    return real.getValueAsDouble();
  return cast<StringAttr>(value).str();
}

using Indices = DenseMap<Value, uint32_t>;

Operator readOperator(task::OperatorOp op, const Indices &indices) {
  Operator result;
  result.name = op.getName();
  result.kind = op.getKind();
  for (auto [role, buffer] :
       llvm::zip(op.getRoles().getAsValueRange<StringAttr>(), op.getBuffers()))
    result.operands.emplace_back(role, indices.at(buffer));
  for (NamedAttribute parameter : op.getParameters())
    result.parameters[parameter.getName().str()] = readParameter(parameter.getValue());
  return result;
}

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
  LocatedProgram located;
  Program &program = located.program;
  program.options = optionsOf(op);
  program.tiledFor = op.getTiledFor();
  program.idleTasksWait = op.getIdleTasksWait();
  program.isNetwork = op.getNetwork();
  Indices indices;
  for (mlir::Operation &child : op.getOps()) {
    if (auto buffer = dyn_cast<task::BufferOp>(child)) {
      indices[buffer] = program.buffers.size();
      program.buffers.push_back(readBuffer(buffer));
      located.bufferLocations.push_back(child.getLoc());
    } else if (auto source = dyn_cast<task::OperatorOp>(child)) {
      indices[source] = program.operators.size();
      program.operators.push_back(readOperator(source, indices));
      located.operatorLocations.push_back(child.getLoc());
    } else if (auto event = dyn_cast<task::EventOp>(child)) {
      indices[event] = program.events.size();
      if (event.getSystem())
        program.systemEvents.insert(program.events.size());
      program.events.push_back(event.getName().str());
    } else {
      program.tasks.push_back(readTask(cast<task::RunOp>(child), indices));
      located.taskLocations.push_back(child.getLoc());
    }
  }
  return located;
}

LogicalResult inspectProgram(task::ProgramOp op,
                             function_ref<void(LocatedProgram &, const Operations &)> action) {
  LocatedProgram located;
  try {
    located = readProgram(op);
    action(located, Operations(located.program));
    return success();
  } catch (const BadOperator &error) {
    return emitError(located.operatorLocations[error.index], error.what());
  } catch (const Error &error) {
    return emitError(op.getLoc(), "program: ") << error.what();
  }
}

} // namespace mpk
