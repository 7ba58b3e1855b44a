#include "passes/task/ModelLowering.h"

#include "ir/graph/ElementTypes.h"
#include "support/Arithmetic.h"

using mlir::dyn_cast, mlir::Value;

namespace mpk {
namespace {

/// The ops that the outputs depend on, in order.
std::vector<mlir::Operation *> liveOps(graph::ModelOp model) {
  llvm::DenseSet<mlir::Operation *> needed = {model.getBody()->getTerminator()};
  std::vector<mlir::Operation *> live;
  for (mlir::Operation &op : llvm::reverse(*model.getBody())) {
    if (!needed.contains(&op))
      continue;
    live.push_back(&op);
    for (Value operand : graph::valuesUsedBy(&op))
      needed.insert(operand.getDefiningOp());
  }
  return {live.rbegin(), live.rend()};
}

} // namespace

ModelLowering::ModelLowering(graph::ModelOp model, const CompileOptions &options)
    : options(options), ops(liveOps(model)), logits(ops.back()->getOperand(0)),
      modelContext(model.getContextLengthAttr().getInt()), location(model.getLoc()),
      builder(options), weights(ops, options, builder, buffers) {}

void ModelLowering::startPlan(int64_t rows, bool isPrompt) {
  builder.startPlan(location, rows, isPrompt);
  attentionCount = 0;
}

int64_t ModelLowering::teamFor(Value value) const {
  constexpr int64_t kColumnsPerMember = 8;
  return std::min({options.workers, rows(), divideUp(graph::widthOf(value), kColumnsPerMember)});
}

void ModelLowering::addMapping(Operator op, Value value, const std::vector<Range> &decodeColumns) {
  if (isPrompt() && program().buffers[bufferOf(value)].kind != BufferKind::Output)
    addOperator(std::move(op), {{0, graph::widthOf(value)}}, splitEvenly(rows(), teamFor(value)));
  else
    addOperator(std::move(op), decodeColumns);
}

void ModelLowering::addTeam(Operator op, int64_t members) {
  op.parameters["members"] = members;
  addOperator(std::move(op), splitEvenly(members, members));
}

MatrixFormat ModelLowering::formatOf(mlir::OpOperand &matrix) const {
  return MatrixFormat::of(program().buffers[weights.matrixOf(matrix)], options.precise);
}

ElementType ModelLowering::narrowestTypeFor(mlir::OpOperand &matrix) const {
  return !options.precise && formatOf(matrix).operand == ElementType::BF16 ? ElementType::BF16
                                                                           : ElementType::F32;
}

ElementType ModelLowering::narrowestTypeFor(Value value) const {
  auto rounds = [&](mlir::OpOperand &use) {
    if (auto experts = dyn_cast<graph::ExpertsOp>(use.getOwner()))
      return &use == &experts.getInputMutable() &&
             narrowestTypeFor(experts.getGateUpMutable()) == ElementType::BF16;
    auto linear = dyn_cast<graph::LinearOp>(use.getOwner());
    return linear && &use == &linear.getInputMutable() && !linear.getNorm() &&
           narrowestTypeFor(linear.getWeightMutable()) == ElementType::BF16;
  };
  return llvm::all_of(value.getUses(), rounds) ? ElementType::BF16 : ElementType::F32;
}

ElementType cacheTypeOf(graph::AttentionOp attention) {
  if (!attention.getKeyCache())
    throw BadInput("a graph.attention has no caches; mpk-add-states gives it those");
  return *graph::elementTypeOf(attention.getKeyCache().getType().getPosition().getElementType());
}

int64_t ModelLowering::windowOf(graph::AttentionOp attention) const {
  return std::min<int64_t>(attention.getWindow().value_or(INT32_MAX), options.maxContext);
}

Operator ModelLowering::start(const std::string &name, const char *kind, Roles roles) {
  Operator op{builder.takeOperatorName(name), kind, {}, {}};
  for (auto [role, value] : roles)
    if (value)
      op.operands.emplace_back(role, buffers.at(value));
  return op;
}

uint32_t ModelLowering::addOperand(Operator &op, const char *role, BufferKind kind,
                                   ElementType type, const Shape &shape) {
  uint32_t buffer =
      builder.addOperand(location, fmt::format("{}.{}", op.name, role), kind, type, shape);
  op.operands.emplace_back(role, buffer);
  return buffer;
}

bool ModelLowering::isOnlyLogits(Value value) const {
  return value == logits && !options.hiddenStates &&
         llvm::all_of(value.getUses(), [&](mlir::OpOperand &use) {
           mlir::Operation *user = value.getParentBlock()->findAncestorOpInBlock(*use.getOwner());
           return user == ops.back() ? use.getOperandNumber() == 0 : !llvm::is_contained(ops, user);
         });
}

bool ModelLowering::gathersLogits(Value value) const {
  auto gather = value.getDefiningOp<graph::AllGatherOp>();
  return gather && isOnlyLogits(value) && !gather.getResidual();
}

bool ModelLowering::isShareOfLogits(Value value) const {
  return gathersLogits(logits) && logits.getDefiningOp()->getOperand(0) == value;
}

bool ModelLowering::isHead(graph::LinearOp linear) const {
  return isOnlyLogits(linear) || isShareOfLogits(linear);
}

void ModelLowering::addResult(Operator &op, Value value, ElementType type) {
  bool isOutput = isOnlyLogits(value) && (op.kind == "linear" || op.kind == "tiled_linear" ||
                                          op.kind == "pointwise" || gathersLogits(value));
  bool areOutputs = isOutput || (op.kind == "tiled_linear" && isShareOfLogits(value));
  buffers[value] = addOperand(op, "output", isOutput ? BufferKind::Output : BufferKind::Scratch,
                              type, {bufferRows(areOutputs), graph::widthOf(value)});
}

void addReal(Operator &op, const char *name, mlir::FloatAttr value) {
  if (value)
    op.parameters[name] = value.getValueAsDouble();
}

void addFlag(Operator &op, const char *name, bool isSet) {
  if (isSet)
    op.parameters[name] = int64_t(1);
}

std::string nameAfter(Value weight) {
  llvm::StringRef name = graph::nameOf(weight.getDefiningOp());
  name.consume_back(".weight");
  name.consume_back(".dequantized");
  return name.str();
}

} // namespace mpk
