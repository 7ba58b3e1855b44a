#include "passes/task/Lowering.h"

#include "passes/task/AttentionTuning.h"
#include "passes/task/DecoderGenerics.h"
#include "passes/task/DecoderWeights.h"
#include "passes/task/ExpertsTuning.h"
#include "passes/task/ProgramBuilder.h"
#include "passes/task/Rotary.h"
#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/Experts.h"

#include <llvm/ADT/TypeSwitch.h>

using mlir::dyn_cast, mlir::isa, mlir::Value;

namespace mpk {
namespace {

/// What one warp of the embedding or pointwise task has in flight.
constexpr int64_t kColumnsPerTrip = 128;

/// Up to this width, a warp normalises a group in one round trip.
constexpr int64_t kWidestForWarp = 256;

void addReal(Operator &op, const char *name, mlir::FloatAttr value) {
  if (value)
    op.parameters[name] = value.getValueAsDouble();
}

void addFlag(Operator &op, const char *name, bool isSet) {
  if (isSet)
    op.parameters[name] = int64_t(1);
}

/// The ops that the logits depend on, in order.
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

class Lowering {
public:
  Lowering(graph::ModelOp model, const CompileOptions &options)
      : options(options), builder(options), ops(liveOps(model)), logits(ops.back()->getOperand(0)),
        generics(ops, options.maxRows), modelContext(model.getContextLengthAttr().getInt()) {}

  mlir::FailureOr<LocatedProgram> run() {
    tuneAllLinears();
    for (mlir::Operation *op : ops) {
      if (isa<graph::RotaryOp>(op))
        return emitError(op->getLoc(), "this rotary did not fuse into an attention; it must feed "
                                       "only that, with an equal one on both query and key");
      location = op->getLoc();
      if (graph::isGeneric(op))
        generics.lower(op, builder, buffers);
      llvm::TypeSwitch<mlir::Operation *>(op)
          .Case<graph::EmbeddingOp, graph::RmsNormOp, graph::LayerNormOp, graph::ExpertsOp,
                graph::LinearOp, graph::AttentionOp, graph::ActivationOp, mlir::arith::AddFOp,
                mlir::arith::MulFOp, graph::CustomOp, graph::PositionsOp, graph::AllReduceOp,
                graph::AllGatherOp, graph::OutputOp>([&](auto typed) { lower(typed); });
    }
    return LocatedProgram(builder.result());
  }

private:
  using Roles = std::initializer_list<std::pair<const char *, Value>>;

  MatrixFormat formatOf(mlir::OpOperand &matrix) const {
    return MatrixFormat::of(builder.result().program.buffers[weights.matrixOf(matrix)],
                            options.precise);
  }

  void tuneAllLinears() {
    llvm::DenseMap<Value, int> depths;
    std::map<int, std::vector<graph::LinearOp>> waves;
    for (mlir::Operation *op : ops) {
      int depth = 0;
      for (Value operand : graph::valuesUsedBy(op))
        if (isa<mlir::RankedTensorType>(operand.getType()) && graph::hasRows(operand))
          depth = std::max(depth, depths[operand] + 1);
      for (Value result : op->getResults())
        depths[result] = depth;
      if (auto linear = dyn_cast<graph::LinearOp>(op))
        waves[depth].push_back(linear);
    }
    for (auto &[depth, linears] : waves) {
      std::vector<LinearProblem> problems;
      for (graph::LinearOp op : linears)
        problems.push_back({formatOf(op.getWeightMutable()), graph::widthOf(op), bool(op.getGate()),
                            bool(op.getNorm()), bool(op.getNormBias())});
      for (auto [op, choice] : llvm::zip(linears, tuneLinears(problems, options)))
        linearChoices[op] = choice;
    }
  }

  ElementType narrowestTypeFor(mlir::OpOperand &matrix) const {
    return !options.precise && formatOf(matrix).operand == ElementType::BF16 ? ElementType::BF16
                                                                             : ElementType::F32;
  }

  /// A value that every user would round to bf16 is stored so. In f16 it could overflow.
  ElementType narrowestTypeFor(Value value) const {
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

  Operator start(const std::string &name, const char *kind, Roles roles) {
    Operator op{builder.claimOperatorName(name), kind, {}, {}};
    for (auto [role, value] : roles)
      if (value)
        op.operands.emplace_back(role, buffers.at(value));
    return op;
  }

  uint32_t addOperand(Operator &op, const char *role, BufferKind kind, ElementType type,
                      std::vector<int64_t> shape) {
    uint32_t buffer = builder.addBuffer(*location, fmt::format("{}.{}", op.name, role), kind, type,
                                        std::move(shape));
    op.operands.emplace_back(role, buffer);
    return buffer;
  }

  bool gathersLogits(Value value) const {
    auto gather = value.getDefiningOp<graph::AllGatherOp>();
    return gather && value == logits && !options.hiddenStates && !gather.getResidual();
  }

  bool isShareOfLogits(Value value) const {
    return gathersLogits(logits) && logits.getDefiningOp()->getOperand(0) == value;
  }

  void addResult(Operator &op, Value value, ElementType type = ElementType::F32) {
    bool isOutput = value == logits && !options.hiddenStates &&
                    (op.kind == "linear" || op.kind == "pointwise" || gathersLogits(value));
    buffers[value] = addOperand(op, "output", isOutput ? BufferKind::Output : BufferKind::Scratch,
                                type, {options.maxRows, graph::widthOf(value)});
  }

  std::vector<Range> splitByTrips(Value value) const {
    int64_t width = graph::widthOf(value);
    return splitEvenly(width, std::min(options.workers, divideUp(width, kColumnsPerTrip)));
  }

  static std::string nameAfter(Value weight) {
    llvm::StringRef name = graph::nameOf(weight.getDefiningOp());
    name.consume_back(".weight");
    name.consume_back(".dequantized");
    return name.str();
  }

  void lower(graph::EmbeddingOp embedding) {
    Operator op = start("embedding", "embedding",
                        {{"table", embedding.getTable()}, {"positions", embedding.getPositions()}});
    addReal(op, "scale", embedding.getScaleAttr());
    addResult(op, embedding);
    builder.addOperator(*location, std::move(op), splitByTrips(embedding));
  }

  void lower(graph::PositionsOp positions) {
    if (options.maxContext > modelContext)
      throw BadInput("--max-context is {}, and the model has only {} positions", options.maxContext,
                     modelContext);
    Operator op = start("positions", "positions", {});
    addResult(op, positions);
    builder.addOperator(*location, std::move(op), {{0, 1}});
  }

  template <typename Norm>
  void addNorm(Norm norm, Value bias, Value residual, bool hasUnitOffset) {
    Operator op = start(nameAfter(norm.getWeight()), "norm",
                        {{"input", norm.getInput()},
                         {"weight", norm.getWeight()},
                         {"bias", bias},
                         {"residual", residual}});
    bool isWide = graph::widthOf(norm.getWeight()) > kWidestForWarp;
    addReal(op, "epsilon", norm.getEpsilonAttr());
    addFlag(op, "unit_offset", hasUnitOffset);
    addFlag(op, "wide", isWide);
    addResult(op, norm, narrowestTypeFor(norm));
    std::vector<Range> groups =
        splitEvenly(graph::widthOf(norm) / graph::widthOf(norm.getWeight()), options.workers);
    int64_t rowParts = std::min(divideUp(options.maxRows, isWide ? 2 : device::kWarps),
                                options.workers / std::ssize(groups));
    builder.addOperator(*location, std::move(op), groups, splitEvenly(options.maxRows, rowParts));
  }

  void lower(graph::RmsNormOp norm) { addNorm(norm, {}, norm.getResidual(), norm.getUnitOffset()); }
  void lower(graph::LayerNormOp norm) { addNorm(norm, norm.getBias(), {}, false); }

  void addCustomOperands(Operator &op, const char *stem, mlir::ValueRange values,
                         mlir::ArrayAttr regions) {
    for (auto [index, value, reads] :
         llvm::enumerate(values, regions.getAsRange<graph::ReadsAttr>())) {
      std::string role = fmt::format("{}{}", stem, index);
      op.operands.emplace_back(role, buffers.at(value));
      if (reads.getGroup() == 0)
        continue;
      op.parameters[role + "_group"] = reads.getGroup();
      op.parameters[role + "_per"] = reads.getPer();
    }
  }

  void lower(graph::CustomOp custom) {
    graph::FunctionAttr function = custom.getFunction();
    Operator op = start(function.getName().str(), "custom", {});
    op.parameters = {{"function", function.getName().str()},
                     {"language", function.getLanguage().str()},
                     {"source", function.getSource().str()},
                     {"granule", function.getGranule()},
                     {"shared_bytes", function.getSharedBytes()}};
    addCustomOperands(op, "input", custom.getInputs(), function.getInputs());
    addCustomOperands(op, "weight", custom.getWeights(), function.getWeights());
    addResult(op, custom);
    int64_t width = graph::widthOf(custom);
    // A matrix is worth every SM's bandwidth. Without one, a task takes a column for each thread,
    // and the workers left over share the rows, which a task does in turn.
    bool readsMatrix = llvm::any_of(custom.getWeights(), [](Value weight) {
      return graph::tensorTypeOf(weight).getRank() == 2;
    });
    std::vector<Range> granules = splitEvenly(
        divideUp(width, function.getGranule()),
        std::min(options.workers, readsMatrix ? width : divideUp(width, device::kThreads)));
    builder.addOperator(*location, std::move(op), granules,
                        splitEvenly(options.maxRows, options.workers / std::ssize(granules)));
  }

  void lower(graph::LinearOp linear) {
    bool isHead =
        (linear.getResult() == logits && !options.hiddenStates) || isShareOfLogits(linear);
    Operator op = start(isHead ? "head" : nameAfter(linear.getWeight()), "linear",
                        {{"input", linear.getInput()},
                         {"norm", linear.getNorm()},
                         {"norm_bias", linear.getNormBias()},
                         {"bias", linear.getBias()},
                         {"gate_bias", linear.getGateBias()},
                         {"residual", linear.getResidual()}});
    op.operands.emplace_back("weight", weights.matrixOf(linear.getWeightMutable()));
    for (mlir::OpOperand &gate : linear.getGateMutable())
      op.operands.emplace_back("gate", weights.matrixOf(gate));
    if (std::optional<uint32_t> order = weights.orderOf(linear.getWeight()))
      op.operands.emplace_back("order", *order);
    const LinearChoice &choice = linearChoices.at(linear);
    op.parameters = choice.parameters;
    addReal(op, "epsilon", linear.getEpsilonAttr());
    addFlag(op, "unit_offset", linear.getUnitOffset());
    addFlag(op, "on_output_rows", isShareOfLogits(linear));
    if (linear.getActivation())
      op.parameters["activation"] = stringifyActivation(*linear.getActivation()).str();
    addReal(op, "cap", linear.getCapAttr());
    addResult(op, linear, narrowestTypeFor(linear));
    builder.addOperator(*location, std::move(op),
                        splitEvenly(graph::widthOf(linear), choice.tasks));
  }

  /// One half of a mixture of experts, which lacks its input and its output.
  std::pair<Operator, std::vector<Range>> startExperts(graph::ExpertsOp experts, const char *kind,
                                                       mlir::OpOperand &matrix, int64_t width) {
    Operator op = start(nameAfter(matrix.get()), kind, {{"router", experts.getRouter()}});
    op.operands.emplace_back("weight", weights.matrixOf(matrix));
    LinearChoice choice =
        tuneExperts({formatOf(matrix).withoutF16(), width, &matrix == &experts.getGateUpMutable()},
                    graph::widthOf(experts.getRouter()), experts.getTopKAttr().getInt(), options);
    op.parameters = choice.parameters;
    return {op, splitEvenly(width, choice.tasks)};
  }

  void lower(graph::ExpertsOp experts) {
    int64_t width = graph::widthOf(experts.getDown());
    auto [up, upTiles] = startExperts(experts, "experts_up", experts.getGateUpMutable(), width);
    up.operands.emplace_back("input", buffers.at(experts.getInput()));
    up.parameters["activation"] = stringifyActivation(experts.getActivation()).str();
    uint32_t hidden = addOperand(
        up, "output", BufferKind::Scratch, narrowestTypeFor(experts.getDownMutable()),
        {options.maxRows, experts.getTopKAttr().getInt() * ExpertsLayout::rankPitch(width)});
    builder.addOperator(*location, std::move(up), upTiles);

    auto [down, downTiles] =
        startExperts(experts, "experts_down", experts.getDownMutable(), graph::widthOf(experts));
    down.operands.emplace_back("input", hidden);
    if (experts.getResidual())
      down.operands.emplace_back("residual", buffers.at(experts.getResidual()));
    addFlag(down, "normalises", experts.getNormalises());
    addResult(down, experts);
    builder.addOperator(*location, std::move(down), downTiles);
  }

  /// The cache is as exact as the product that made its keys.
  ElementType cacheTypeFor(Value key) const {
    if (auto gather = key.getDefiningOp<graph::AllGatherOp>())
      key = gather.getInput();
    auto projection = key.getDefiningOp<graph::LinearOp>();
    return projection && !options.precise ? formatOf(projection.getWeightMutable()).operand
                                          : ElementType::F32;
  }

  uint32_t rotaryTable(graph::FrequenciesAttr frequencies, int64_t headSize) {
    auto [table, isNew] = rotaryTables.try_emplace({frequencies, headSize});
    if (isNew)
      table->second =
          builder.addBuffer(*location, rotaryTableOf(frequencies, headSize, options.maxContext));
    return table->second;
  }

  void lower(graph::AttentionOp attention) {
    int64_t headSize = attention.getHeadSize();
    int64_t heads = graph::widthOf(attention.getKey()) / headSize;
    int64_t window =
        std::min<int64_t>(attention.getWindow().value_or(INT32_MAX), options.maxContext);
    AttentionLayout layout =
        tuneAttention(cacheTypeFor(attention.getKey()), headSize, heads,
                      graph::widthOf(attention) / headSize / heads, window, options);
    Operator op = start(fmt::format("attention.{}", attentionCount++), "attention",
                        {{"query", attention.getQuery()},
                         {"key", attention.getKey()},
                         {"value", attention.getValue()},
                         {"query_norm", attention.getQueryNorm()},
                         {"key_norm", attention.getKeyNorm()}});
    op.parameters = {{"scale", attention.getScale().convertToDouble()},
                     {"tile", layout.tilePositions},
                     {"run", layout.runPositions},
                     {"splits", layout.splits},
                     {"queries", layout.blockQueries}};
    addReal(op, "epsilon", attention.getEpsilonAttr());
    addFlag(op, "unit_offset", attention.getUnitOffset());
    addReal(op, "cap", attention.getSoftCapAttr());
    if (window < options.maxContext)
      op.parameters["window"] = window;
    if (attention.getRotary())
      op.operands.emplace_back("rotary", rotaryTable(*attention.getRotary(), headSize));
    for (const char *role : {"key_cache", "value_cache"})
      addOperand(op, role, BufferKind::Cache, layout.cache, {heads, headSize});
    if (layout.splits > 1)
      addOperand(op, "partials", BufferKind::Scratch, ElementType::F32,
                 {options.maxRows, heads * layout.splits * layout.partialWidth()});
    addResult(op, attention, narrowestTypeFor(attention));

    std::vector<Range> eachHead = splitEvenly(heads, heads);
    builder.addOperator(*location, op, eachHead, splitEvenly(layout.splits, layout.splits));
    if (layout.splits == 1)
      return;
    Operator merge = start(op.name + ".merge", "attention_merge", {{"output", attention}});
    merge.operands.emplace(merge.operands.begin(), "partials", *op.operand("partials"));
    builder.addOperator(*location, std::move(merge), eachHead, splitMergedRows(layout.splits));
  }

  /// A small batch of decode has only the first rows, so those are cut finer than the rest.
  std::vector<Range> splitMergedRows(int64_t mostParts) const {
    int64_t first = std::min<int64_t>(options.maxRows, device::kRowTile);
    std::vector<Range> parts = splitEvenly(first, std::min(divideUp(first, 2), mostParts / 2));
    if (int64_t rest = options.maxRows - first; rest > 0)
      for (Range part : splitEvenly(rest, std::min(divideUp(rest, 16), mostParts / 2)))
        parts.push_back({first + part.begin, first + part.end});
    return parts;
  }

  /// Sharding puts an exchange right after the op that makes its input. It has that op's tiles, so
  /// each is sent as soon as it is done.
  void addExchange(Value input, const char *kind, Roles addends, Value result) {
    const Program &program = builder.result().program;
    std::string name = program.operators.back().name;
    std::vector<Range> tiles;
    for (auto task = program.tasks.rbegin();
         task != program.tasks.rend() && task->source + 1 == program.operators.size(); ++task)
      tiles.insert(tiles.begin(), task->tile[0]);

    Operator send = start(name + ".send", "send", {{"input", input}});
    addFlag(send, "on_output_rows", isShareOfLogits(input));
    uint32_t inbox = addOperand(send, "inbox", BufferKind::Inbox, ElementType::F32,
                                {options.maxRows, graph::widthOf(input)});
    builder.addOperator(*location, std::move(send), tiles);

    Operator receive = start(fmt::format("{}.{}", name, kind), kind, addends);
    receive.operands.emplace_back("inbox", inbox);
    addResult(receive, result);
    builder.addOperator(*location, std::move(receive), tiles);
  }

  void lower(graph::AllReduceOp sum) {
    addExchange(sum.getInput(), "reduce",
                {{"bias", sum.getBias()}, {"residual", sum.getResidual()}}, sum);
  }

  void lower(graph::AllGatherOp gather) {
    addExchange(gather.getInput(), "gather", {{"residual", gather.getResidual()}}, gather);
  }

  void addPointwise(Operator op, Value result) {
    addResult(op, result);
    builder.addOperator(*location, std::move(op), splitByTrips(result));
  }

  void lower(graph::ActivationOp activation) {
    std::string function = stringifyActivation(activation.getFunction()).str();
    Operator op = start(function, "pointwise", {{"input", activation.getInput()}});
    op.parameters["activation"] = function;
    addReal(op, "cap", activation.getCapAttr());
    addPointwise(std::move(op), activation);
  }

  void lower(mlir::arith::AddFOp add) {
    addPointwise(start("add", "pointwise", {{"input", add.getLhs()}, {"addend", add.getRhs()}}),
                 add);
  }

  void lower(mlir::arith::MulFOp mul) {
    addPointwise(start("mul", "pointwise", {{"input", mul.getLhs()}, {"factor", mul.getRhs()}}),
                 mul);
  }

  /// One task, since the last must follow all others.
  void selectHiddenStates() {
    int64_t width = graph::widthOf(logits);
    Operator op = start("select", "pointwise", {{"input", logits}});
    addOperand(op, "output", BufferKind::Output, ElementType::F32, {options.maxRows, width});
    builder.addOperator(*location, std::move(op), {{0, width}});
  }

  void lower(graph::OutputOp /*output*/) {
    if (options.hiddenStates)
      return selectHiddenStates();
    if (builder.result().program.buffers[buffers.at(logits)].kind != BufferKind::Output)
      addPointwise(start("select", "pointwise", {{"input", logits}}), logits);

    int64_t trips = divideUp(graph::widthOf(logits), device::kThreads);
    int64_t partWidth = std::min<int64_t>(divideUp(trips, options.workers), 8) * device::kThreads;
    int64_t parts = divideUp(graph::widthOf(logits), partWidth);
    Operator part = start("candidates", "argmax_part", {{"input", logits}});
    part.parameters["part_width"] = partWidth;
    uint32_t candidates = addOperand(part, "output", BufferKind::Scratch, ElementType::I32,
                                     {options.maxRows, 2 * parts});
    builder.addOperator(*location, std::move(part), splitEvenly(parts, options.workers));

    Operator choice = start("token", "argmax", {});
    choice.operands.emplace_back("input", candidates);
    addOperand(choice, "output", BufferKind::Output, ElementType::I32, {options.maxRows, 2});
    builder.addOperator(*location, std::move(choice), {{0, 1}});
  }

  const CompileOptions &options;
  ProgramBuilder builder;
  std::vector<mlir::Operation *> ops;
  Value logits;
  DecoderGenerics generics;
  int64_t modelContext;
  /// That of the op being lowered.
  std::optional<mlir::Location> location;
  llvm::DenseMap<Value, uint32_t> buffers;
  DecoderWeights weights{ops, options, builder, buffers};
  llvm::DenseMap<mlir::Operation *, LinearChoice> linearChoices;
  llvm::DenseMap<std::pair<mlir::Attribute, int64_t>, uint32_t> rotaryTables;
  int attentionCount = 0;
};

} // namespace

mlir::FailureOr<LocatedProgram> lowerGraph(graph::ModelOp model, const CompileOptions &options) {
  return Lowering(model, options).run();
}

} // namespace mpk
