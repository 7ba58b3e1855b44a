// Linear and experts ops in the prompt plan. Their teams are as large as the main plan's choices.

#include "passes/task/Choices.h"
#include "passes/task/PromptTuning.h"
#include "passes/task/ops/Ops.h"
#include "runtime/tasks/TiledLinear.h"

namespace mpk {
namespace {

TiledFormat formatOf(const ModelLowering &lowering, mlir::OpOperand &matrix) {
  return TiledFormat::of(lowering.program().buffers[lowering.weights.matrixOf(matrix)],
                         lowering.options, mlir::isa<graph::ExpertsOp>(matrix.getOwner()));
}

/// Gives `consumer` its input. `staging` has that, and whatever must be applied to it. It is left
/// out if it would only copy, or if it is there already.
void addInput(ModelLowering &lowering, Operator &consumer, Operator staging,
              const TiledFormat &format, int64_t members) {
  Buffer input = lowering.program().buffers[staging.operand("input").value()];
  bool areOutputs = staging.parameters.contains("on_output_rows");
  bool isReady = input.type == ElementType::BF16 && format.operand == input.type &&
                 format.terms == 1 && input.rowBytes() % 16 == 0 && staging.operands.size() == 1 &&
                 !areOutputs;
  if (isReady)
    return consumer.operands.push_back(staging.operands.front());

  staging.parameters["terms"] = format.terms;
  auto known = llvm::find_if(lowering.stagings, [&](const std::pair<Operator, Operator> &each) {
    return each.first.operands == staging.operands && each.first.parameters == staging.parameters &&
           lowering.program().buffers[*each.second.operand("output")].type == format.operand;
  });
  if (known == lowering.stagings.end()) {
    Operator added = staging;
    added.name = lowering.builder.takeOperatorName(consumer.name + ".stage");
    int64_t rows = areOutputs ? lowering.options.maxRows : input.rows();
    lowering.addOperand(added, "output", BufferKind::Scratch, format.operand,
                        {rows, format.terms * format.termWidth()});
    if (format.operand == ElementType::F16 && !added.operand("norm"))
      lowering.addOperand(added, "factors", BufferKind::Scratch, ElementType::F32, {rows, 1});
    lowering.addTeam(added, std::min(members, rows));
    known = lowering.stagings.emplace(known, std::move(staging), std::move(added));
  }
  consumer.operands.emplace_back("input", known->second.operand("output").value());
  if (std::optional<uint32_t> factors = known->second.operand("factors"))
    consumer.operands.emplace_back("factors", *factors);
}

void lowerLinear(ModelLowering &lowering, graph::LinearOp linear) {
  TiledFormat format = formatOf(lowering, linear.getWeightMutable());
  bool isHead = lowering.isHead(linear);
  Operator op = lowering.start(isHead ? "head" : nameAfter(linear.getWeight()), "tiled_linear",
                               {{"bias", linear.getBias()},
                                {"gate_bias", linear.getGateBias()},
                                {"residual", linear.getResidual()}});
  op.parameters = tuneTiledLinear(format, isHead, lowering.options);
  addFlag(op, "on_output_rows", isHead);
  addMatricesAndActivation(lowering, op, linear);

  Operator staging{"", "stage", {{"input", lowering.bufferOf(linear.getInput())}}, {}};
  if (linear.getNorm())
    staging.operands.emplace_back("norm", lowering.bufferOf(linear.getNorm()));
  if (linear.getNormBias())
    staging.operands.emplace_back("norm_bias", lowering.bufferOf(linear.getNormBias()));
  if (std::optional<uint32_t> order = lowering.weights.orderOf(linear.getWeight()))
    staging.operands.emplace_back("order", *order);
  addReal(staging, "epsilon", linear.getEpsilonAttr());
  addFlag(staging, "unit_offset", linear.getUnitOffset());
  addFlag(staging, "on_output_rows", isHead);
  addInput(lowering, op, std::move(staging), format, lowering.teamFor(linear.getInput()));

  lowering.addResult(op, linear, lowering.narrowestTypeFor(linear));
  lowering.addTeam(std::move(op), choiceOf(linear, kChoice, lowering.rows()).tasks);
}

/// The rows are routed, and grouped by expert. Two products then work on the groups, and their
/// results are combined.
class ExpertsLowering {
public:
  ExpertsLowering(ModelLowering &lowering, graph::ExpertsOp experts)
      : lowering(lowering), experts(experts), members(lowering.teamFor(experts)) {}

  void lower() {
    Operator route = start(".route", "route", {{"router", experts.getRouter()}});
    addFlag(route, "normalises", experts.getNormalize());
    uint32_t choices = addTable(route, "output", {rows, 2 * topK});
    uint32_t counts = addTable(route, "counts", {members, count});
    lowering.addTeam(std::move(route), members);

    Operator group = start(".group", "group", {});
    addInput(lowering, group, {"", "stage", {{"input", lowering.bufferOf(experts.getInput())}}, {}},
             formatOf(lowering, experts.getGateUpMutable()), members);
    Buffer input = lowering.program().buffers[group.operand("input").value()];
    group.operands.insert(group.operands.end(), {{"choices", choices}, {"counts", counts}});
    uint32_t grouped = lowering.addOperand(group, "output", BufferKind::Scratch, input.type,
                                           {rows * topK, input.columns()});
    uint32_t places = addTable(group, "places", {rows, topK});
    uint32_t blocks = addTable(group, "blocks", {blockTableRows(rows * topK, count), 4});
    lowering.addTeam(std::move(group), members);

    Operator up = startProduct(experts.getGateUpMutable(), blocks);
    up.operands.emplace_back("input", grouped);
    up.parameters["activation"] = stringifyActivation(experts.getFunction()).str();
    uint32_t hidden = lowering.addOperand(up, "output", BufferKind::Scratch,
                                          lowering.narrowestTypeFor(experts.getDownMutable()),
                                          {rows * topK, graph::widthOf(experts.getDown())});
    lowering.addTeam(std::move(up), choiceOf(experts, kUpChoice, rows).tasks);

    Operator down = startProduct(experts.getDownMutable(), blocks);
    addInput(lowering, down, {"", "stage", {{"input", hidden}}, {{"top_k", topK}}},
             formatOf(lowering, experts.getDownMutable()), members);
    uint32_t results = lowering.addOperand(down, "output", BufferKind::Scratch, ElementType::F32,
                                           {rows * topK, graph::widthOf(experts)});
    lowering.addTeam(std::move(down), choiceOf(experts, kChoice, rows).tasks);

    Operator combine = start(".combine", "combine", {{"residual", experts.getResidual()}});
    combine.operands.insert(combine.operands.end(),
                            {{"input", results}, {"choices", choices}, {"places", places}});
    lowering.addResult(combine, experts);
    lowering.addTeam(std::move(combine), members);
  }

private:
  Operator withRouting(Operator op) const {
    op.parameters.insert({{"experts", count}, {"top_k", topK}});
    return op;
  }

  Operator start(const char *suffix, const char *kind, ModelLowering::Roles roles) {
    return withRouting(lowering.start(nameAfter(experts.getGateUp()) + suffix, kind, roles));
  }

  Operator startProduct(mlir::OpOperand &matrix, uint32_t blocks) {
    Operator op = lowering.start(nameAfter(matrix.get()), "tiled_linear", {});
    op.operands = {{"weight", lowering.weights.matrixOf(matrix)}, {"blocks", blocks}};
    op.parameters =
        tuneTiledLinear(formatOf(lowering, matrix), /*isOnOutputRows=*/false, lowering.options);
    return withRouting(std::move(op));
  }

  uint32_t addTable(Operator &op, const char *role, const Shape &shape) {
    return lowering.addOperand(op, role, BufferKind::Scratch, ElementType::I32, shape);
  }

  ModelLowering &lowering;
  graph::ExpertsOp experts;
  const int64_t members;
  const int64_t rows = lowering.rows();
  const int64_t count = graph::widthOf(experts.getRouter());
  const int64_t topK = experts.getTopKAttr().getInt();
};

void lowerExperts(ModelLowering &lowering, graph::ExpertsOp experts) {
  ExpertsLowering(lowering, experts).lower();
}

} // namespace

void addPromptProductsLowerings(Lowerings &lowerings) {
  lowerings.addForPrompts(lowerLinear);
  lowerings.addForPrompts(lowerExperts);
}

} // namespace mpk
