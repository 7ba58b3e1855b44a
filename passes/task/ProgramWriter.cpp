#include "passes/task/ProgramIr.h"

#include "ir/graph/ElementTypes.h"
#include "passes/task/OptionAttributes.h"

using namespace mlir;

namespace mpk {
namespace {

IntegerAttr optionalInteger(Builder &builder, std::optional<int64_t> value) {
  return value ? builder.getI64IntegerAttr(*value) : IntegerAttr();
}

class BodyWriter {
public:
  BodyWriter(Block &body, MLIRContext *context, const LocatedProgram &located)
      : builder(context), located(located), program(located.program),
        buffers(program.buffers.size()) {
    builder.setInsertionPointToEnd(&body);
  }

  void write() {
    for (uint32_t port : program.ports())
      declareBuffer(port);
    writePlan(0);
    for (uint32_t i = 0; i < buffers.size(); ++i)
      declareBuffer(i);
    for (size_t index = 1; index < program.plans.size(); ++index) {
      const Plan &other = program.plans[index];
      auto op = create<task::PlanOp>(located.planOrigins[index].self, other.rows,
                                     other.idleTasksWait, other.isPrompt);
      OpBuilder::InsertionGuard guard(builder);
      builder.createBlock(&op.getStep());
      writePlan(index);
    }
  }

private:
  void writePlan(size_t index) {
    plan = &program.plans[index];
    origins = &located.planOrigins[index];
    operators.assign(plan->operators.size(), {});
    events.assign(plan->events.size(), {});
    for (auto [task, origin] : llvm::zip_equal(plan->tasks, origins->tasks))
      writeTask(task, origin);
    for (uint32_t i = 0; i < operators.size(); ++i)
      declareOperator(i);
  }

  template <typename Op, typename... Arguments>
  Op create(const Origin &origin, Arguments &&...arguments) {
    auto op = Op::create(builder, origin.location, std::forward<Arguments>(arguments)...);
    if (origin.attributes)
      op->setDiscardableAttrs(origin.attributes);
    return op;
  }

  /// Not a dense array, whose floats are printed to seven digits only.
  DenseElementsAttr frequenciesOf(const Buffer &buffer) {
    if (buffer.kind != BufferKind::Rotary)
      return {};
    return DenseElementsAttr::get(
        RankedTensorType::get(std::ssize(buffer.rotary.frequencies), builder.getF32Type()),
        ArrayRef(buffer.rotary.frequencies));
  }

  Value declareBuffer(uint32_t index) {
    if (buffers[index])
      return buffers[index];
    const Buffer &buffer = program.buffers[index];
    ArrayRef contents(reinterpret_cast<const int8_t *>(buffer.contents.data()),
                      buffer.contents.size());
    const Derivation stored;
    const Derivation &from = buffer.derivation ? *buffer.derivation : stored;
    MLIRContext *context = builder.getContext();
    return buffers[index] = create<task::BufferOp>(
               located.bufferOrigins[index], builder.getType<task::BufferType>(), buffer.name,
               static_cast<task::BufferKind>(buffer.kind), optionalInteger(builder, buffer.offset),
               frequenciesOf(buffer),
               MemRefType::get(buffer.shape, graph::typeOf(builder.getContext(), buffer.type)),
               buffer.dimensions ? builder.getDenseI64ArrayAttr(*buffer.dimensions) : nullptr,
               buffer.isPort() ? builder.getStringAttr(buffer.port) : nullptr,
               contents.empty() ? nullptr : builder.getDenseI8ArrayAttr(contents),
               from.formula.empty() ? nullptr : builder.getStringAttr(from.formula),
               buffer.derivation ? sourcesOf(from) : nullptr,
               from.format ? graph::FormatAttr::of(context, *from.format) : nullptr,
               from.selection.empty() ? nullptr : builder.getDenseI64ArrayAttr(from.selection),
               buffer.packing ? task::PackingAttr::of(context, *buffer.packing) : nullptr,
               buffer.rotary.amplitude == 1 ? nullptr
                                            : builder.getF32FloatAttr(buffer.rotary.amplitude),
               buffer.rotary.shortPositions == 0
                   ? nullptr
                   : builder.getI64IntegerAttr(buffer.rotary.shortPositions),
               buffer.share ? builder.getDenseI64ArrayAttr(buffer.share->toList()) : nullptr,
               buffer.cacheGroup == 0 ? nullptr : builder.getI64IntegerAttr(buffer.cacheGroup));
  }

  ArrayAttr sourcesOf(const Derivation &derivation) {
    SmallVector<Attribute> list;
    for (const auto &[name, type, shape] : derivation.sources)
      list.append(
          {builder.getStringAttr(name),
           TypeAttr::get(RankedTensorType::get(shape, graph::typeOf(builder.getContext(), type)))});
    return builder.getArrayAttr(list);
  }

  Attribute attributeOf(const Parameter &parameter) {
    if (const auto *integer = std::get_if<int64_t>(&parameter))
      return builder.getI64IntegerAttr(*integer);
    if (const auto *real = std::get_if<double>(&parameter))
      return builder.getF32FloatAttr(static_cast<float>(*real));
    return builder.getStringAttr(std::get<std::string>(parameter));
  }

  Value declareOperator(uint32_t index) {
    if (operators[index])
      return operators[index];
    const Operator &op = plan->operators[index];
    SmallVector<StringRef> roles;
    SmallVector<Value> operands;
    for (const auto &[role, buffer] : op.operands) {
      roles.push_back(role);
      operands.push_back(declareBuffer(buffer));
    }
    NamedAttrList parameters;
    for (const auto &[name, value] : op.parameters)
      parameters.append(name, attributeOf(value));
    return operators[index] = create<task::OperatorOp>(
               origins->operators[index], builder.getType<task::OperatorType>(), op.name, op.kind,
               operands, builder.getStrArrayAttr(roles),
               parameters.getDictionary(builder.getContext()));
  }

  Value declareEvent(uint32_t index, Location location) {
    if (events[index])
      return events[index];
    const std::string &name = plan->events[index];
    auto known = origins->events.find(name);
    events[index] = create<task::EventOp>(
        known == origins->events.end() ? Origin{location} : known->second,
        builder.getType<task::EventType>(), name, plan->systemEvents.contains(index));
    return events[index];
  }

  void writeTask(const Task &task, const Origin &origin) {
    Value source = declareOperator(task.source);
    SmallVector<int32_t, 4> tile;
    for (Range range : task.tile)
      tile.append({static_cast<int32_t>(range.begin), static_cast<int32_t>(range.end)});
    SmallVector<Value> waits;
    SmallVector<int32_t> counts;
    for (Schedule::Wait wait : task.waits) {
      waits.push_back(declareEvent(wait.event, origin.location));
      counts.push_back(static_cast<int32_t>(wait.count));
    }
    SmallVector<Value> signals;
    for (uint32_t event : task.signals)
      signals.push_back(declareEvent(event, origin.location));
    create<task::RunOp>(origin, source, tile, optionalInteger(builder, task.worker), waits, counts,
                        signals);
  }

  OpBuilder builder;
  const LocatedProgram &located;
  const Program &program;
  std::vector<Value> buffers;
  // Of the plan that is being written.
  const Plan *plan = nullptr;
  const PlanOrigins *origins = nullptr;
  std::vector<Value> operators;
  std::vector<Value> events;
};

} // namespace

task::ProgramOp createProgram(OpBuilder &builder, Location location, const CompileOptions &options,
                              bool isNetwork) {
  auto op = task::ProgramOp::create(builder, location, TypeRange(), ValueRange(),
                                    attributesOf(builder, options).getAttrs());
  op.setNetwork(isNetwork);
  op.getStep().emplaceBlock();
  return op;
}

void writeProgram(task::ProgramOp op, const LocatedProgram &located) {
  Builder builder(op);
  op.setTiledForAttr(optionalInteger(builder, located.program.tiledFor));
  op.setIdleTasksWait(located.program.mainPlan().idleTasksWait);
  op.getBody()->clear();
  BodyWriter(*op.getBody(), op.getContext(), located).write();
}

LogicalResult rewriteProgram(task::ProgramOp op,
                             function_ref<void(LocatedProgram &, const CheckedProgram &)> rewrite) {
  return inspectProgram(op, [&](LocatedProgram &located, const CheckedProgram &checked) {
    rewrite(located, checked);
    writeProgram(op, located);
  });
}

LogicalResult rewritePlans(task::ProgramOp op,
                           function_ref<void(Plan &, PlanOrigins &, const CheckedPlan &)> rewrite) {
  return rewriteProgram(op, [&](LocatedProgram &located, const CheckedProgram &checked) {
    for (const CheckedPlan &plan : checked.plans())
      rewrite(located.program.plans[plan.index], located.planOrigins[plan.index], plan);
  });
}

} // namespace mpk
