// A prompt's product, and the task that stages its input.

#include "runtime/tasks/TiledLinear.h"

#include "runtime/tasks/Experts.h"
#include "runtime/tasks/Kinds.h"
#include "runtime/tasks/Team.h"
#include "support/Arithmetic.h"

namespace mpk {
namespace {

using device::TiledLayout;

// Those of experts have a row for each assignment.
const OperandType kActivations{{BufferKind::Scratch}, OperandType::Elements::Real};
const OperandType kResults{{BufferKind::Scratch, BufferKind::Output}, OperandType::Elements::Real};
const OperandType kTable{{BufferKind::Scratch}, OperandType::Elements::I32};

struct StageArguments : TeamArguments {
  using TeamArguments::TeamArguments;
  Operand input = required("input", kActivations);
  Operand norm = optional("norm", kWeight);
  Operand normBias = optional("norm_bias", kWeight);
  Operand order = optional("order", kOrder);
  Operand residual = optional("residual", kRows);
  Operand output = required("output", kActivations);
  Operand factors = optional("factors", kRows);
  OptionalParameter<float> normEpsilon = optional("epsilon", kReal);
  OptionalParameter<int64_t> unitOffset = optional("unit_offset", between(0, 1));
  /// Without any, the output is a plain norm's.
  int64_t terms = optional("terms", between(1, 3)).value_or(0);
  /// The rows for each of the step's.
  int64_t copies = optional("top_k", between(1, kMostTopK)).value_or(1);
  bool isOnOutputRows = flag("on_output_rows");
};

class Stage : public TeamOperatorOf<StageArguments> {
public:
  explicit Stage(Subject subject) : TeamOperatorOf(subject) {
    if (!norm)
      refuse(normBias);
    if (normBias)
      refuse(unitOffset);
    if (norm)
      refuse(factors);
    refuse(terms == 0 ? order : residual);
    if (isOnOutputRows && (copies != 1 || residual))
      throw BadInput("'on_output_rows' goes with neither 'top_k' nor a residual");
    int64_t rows = allRows(isOnOutputRows).end * copies;
    expectShape(input, {allRows().end * copies, depth});
    for (const Operand &vector : {norm, normBias, order})
      expectShape(vector, {depth});
    expectShape(residual, input->shape);
    expectShape(output, {rows, std::max<int64_t>(terms, 1) * termWidth});
    expectShape(factors, {rows, 1});
    checkOrder(order);
  }

  std::vector<Access> accesses(const Tile & /*tile*/) const override {
    return accessesOf({input, norm, normBias, order, residual}, {output, factors});
  }
  int64_t sharedBytes() const override { return 4 * device::kWarps; }
  WeightLayout layoutOf(unsigned /*slot*/) const override {
    return hasAlignedWeights ? WeightLayout::AlignedRows : WeightLayout::DenseRows;
  }

  Specialisation specialise() const override {
    return {"Stage.cuh",
            "StageTask",
            {{"Input", typeOf(input)},
             {"Output", typeOf(output)},
             {"NormWeight", typeOfGain(norm, unitOffset.value_or(0) == 1)},
             {"NormBias", typeOf(normBias)},
             {"kIsReordered", bool(order)},
             {"kHasResidual", bool(residual)},
             {"kHasFactors", bool(factors)},
             {"kHasAlignedWeights", hasAlignedWeights},
             {"kOnOutputRows", isOnOutputRows},
             {"kEpsilon", epsilon},
             {"kDepth", depth},
             {"kTerms", terms},
             {"kTermWidth", termWidth},
             {"kCopies", copies}}};
  }

private:
  int64_t depth = input->columns();
  int64_t termWidth = terms == 0 ? depth : TiledFormat::termWidthOf(depth, output->type);
  /// It asks no more than decode's task for the same op.
  bool hasAlignedWeights = terms != 0 && !program.options.stridedWeights;
  float epsilon = neededIf(bool(norm), normEpsilon, kScalingEpsilon);
};

struct TiledLinearArguments : SwizzlingArguments {
  using SwizzlingArguments::SwizzlingArguments;
  Operand input = required("input", kActivations);
  Operand weight = required("weight", kMatrix);
  Operand gate = optional("gate", kMatrix);
  Operand bias = optional("bias", kWeight);
  Operand gateBias = optional("gate_bias", kWeight);
  Operand factors = optional("factors", kRows);
  Operand residual = optional("residual", kRows);
  Operand blocks = optional("blocks", kTable);
  Operand output = required("output", kResults);
  OptionalParameter<std::string_view> activation = optional("activation", kActivation);
  OptionalParameter<float> cap = optional("cap", kReal);
  OptionalParameter<float> scale = optional("scale", kReal);
  bool isOnOutputRows = flag("on_output_rows");
  int64_t stageBytes = required("stage_bytes", between(32 << 10, 1 << 20));
  int64_t halfUnits = required("half_units", between(1, device::kBoxHeights));
  // With `blocks`. An activation then means that each expert's matrix starts with a gate.
  OptionalParameter<int64_t> experts = optional("experts", between(1, device::kMaxStackedMatrices));
  OptionalParameter<int64_t> topK = optional("top_k", between(1, kMostTopK));
};

class TiledLinear : public SwizzlingOperatorOf<TiledLinearArguments> {
public:
  explicit TiledLinear(Subject subject) : SwizzlingOperatorOf(subject) {
    checkWarpgroups(format.operand);
    if (!gate)
      refuse(gateBias);
    if (writesResults)
      expectType(output, ElementType::F32);
    if (writesResults && !isOnOutputRows)
      throw BadInput("it needs 'on_output_rows' to write an output");
    if (int64_t fewest = layout.fewestStageBytes(bool(blocks));
        stageBytes % device::kSwizzleBytes != 0 || stageBytes < fewest)
      throw BadInput("'stage_bytes' must be a multiple of {} and at least {}, found {}",
                     device::kSwizzleBytes, fewest, stageBytes);
    int64_t rows = allRows(isOnOutputRows).end * copies;
    expectShape(output, {rows, width});
    expectType(input, format.operand);
    bool isBare = format.terms == 1 && input->columns() == weight->columns();
    expectShape(input, {rows, isBare ? weight->columns() : format.terms * format.termWidth()});
    for (const Operand &matrix : {weight, gate})
      expectShape(matrix, {width * matrices * (blocks && isGated ? 2 : 1), weight->columns()});
    for (const Operand &vector : {bias, gateBias})
      expectShape(vector, {width});
    expectShape(factors, {rows, 1});
    expectShape(residual, {allRows().end, width});
    expectType(gate, weight->type);
    if (gate && gate->packing != weight->packing)
      throw BadInput("'gate' must be packed as 'weight' is");
    if (blocks)
      checkGroups(subject.users);
  }

  std::optional<device::TeamWork> teamWork(const Tile &tile) const override {
    return device::TeamWork{uint32_t(tile[0].begin), uint32_t(members), uint32_t(width),
                            uint32_t(weight->columns())};
  }

  std::vector<Access> accesses(const Tile & /*tile*/) const override {
    return accessesOf({input, weight, gate, bias, gateBias, factors, residual, blocks}, {output});
  }
  int64_t sharedBytes() const override { return layout.sharedBytes(); }

  WeightLayout layoutOf(unsigned slot) const override {
    if (!isMatrix(slot))
      return WeightLayout::DenseRows;
    return isStrided ? WeightLayout::Any : WeightLayout::AlignedRows;
  }
  bool takesTensorMaps(unsigned slot) const override {
    return usesWarpgroups() && (slot == input.slot || (isMatrix(slot) && !format.isConverted));
  }

  Specialisation specialise() const override {
    return {
        "TiledLinear.cuh",
        "TiledLinearTask",
        {{"Row", Specialisation::TypeName{format.isConverted ? format.stored.rowType() : "Absent"}},
         {"Operand", typeOf(format.operand)},
         {"Output", typeOf(output)},
         {"Bias", typeOf(bias)},
         {"GateBias", typeOf(gateBias)},
         {"Activation", activationType},
         {"kHasGate", isGated},
         {"kHasFactors", bool(factors)},
         {"kHasResidual", bool(residual)},
         {"kStartsAsResidual", startsAsResidual()},
         {"kOnOutputRows", isOnOutputRows},
         {"kWritesResults", writesResults},
         {"kStoresPairs", !writesResults && width % 2 == 0},
         {"kIsConverted", format.isConverted},
         {"kIsStrided", isStrided},
         {"kIsGrouped", bool(blocks)},
         {"kExperts", matrices},
         {"kTopK", copies},
         {"kTerms", format.terms},
         {"kWeightTerms", format.weightTerms},
         {"kStageBytes", stageBytes},
         {"kLineCycles", layout.lineCycles},
         {"kFewestHalfRows", layout.fewestHalfRows},
         {"kMostHalfRows", layout.mostHalfRows},
         {"kLiesOverRing", liesOverRing()},
         {"kUsesWarpgroups", usesWarpgroups()}}};
  }

private:
  bool isMatrix(unsigned slot) const { return slot == weight.slot || slot == gate.slot; }

  /// Tensor cores round towards zero, so each step of K may then cost the residual a last bit.
  bool startsAsResidual() const {
    return residual && !program.options.precise && !factors && !isGated && !activation && !scale;
  }

  /// The table's entries index the operands unchecked, so it must be a sound one.
  void checkGroups(const BufferUsers &users) const {
    for (const Operand &operand : {gate, bias, factors, residual})
      refuse(operand);
    if (isOnOutputRows)
      throw BadInput("experts work on all rows, and cannot have 'on_output_rows'");
    requireRoutingFrom("group", blocks, plan, users, matrices, copies);
  }

  /// Roughly, by the rates of each architecture's tensor cores.
  uint32_t lineCycles() const {
    int64_t arch = program.options.target.arch;
    return usesWarpgroups() ? 2 : arch == 80 || arch / 10 == 9 || arch / 10 == 10 ? 4 : 12;
  }

  bool writesResults = output->kind == BufferKind::Output;
  bool isGated = blocks ? activation.has_value() : bool(gate);
  bool isStrided = program.options.stridedWeights && !blocks;
  int64_t width = output->columns();
  int64_t matrices = neededIf<int64_t>(bool(blocks), experts, 1);
  int64_t copies = neededIf<int64_t>(bool(blocks), topK, 1);
  TiledFormat format = TiledFormat::of(*weight.buffer, program.options, bool(blocks));
  int64_t mostHalfRows = halfUnits * device::kBoxUnit;
  Specialisation::TypeName activationType = typeOfActivation(activation, cap, scale);
  // Outputs are few, so one width of tile serves them, with less code.
  TiledLayout layout{.stageBytes = uint32_t(stageBytes),
                     .lineCycles = lineCycles(),
                     .isGated = isGated,
                     .isConverted = format.isConverted,
                     .fewestHalfRows = uint32_t(isOnOutputRows ? mostHalfRows : device::kBoxUnit),
                     .mostHalfRows = uint32_t(mostHalfRows),
                     .usesWarpgroups = isForWarpgroups};
};

} // namespace

TiledFormat TiledFormat::of(const Buffer &matrix, const CompileOptions &options, bool isExperts) {
  MatrixFormat stored = MatrixFormat::of(matrix, options.precise);
  if (isExperts)
    stored = stored.withoutF16();
  // A scaled code has all the bits of a float32.
  if (options.precise && (stored.packing || stored.weight == ElementType::F32))
    return {stored, ElementType::F32, 2, 2, true};
  bool isConverted = stored.packing || stored.operand == ElementType::F32 ||
                     (options.stridedWeights && !isExperts);
  return {stored, stored.operand, stored.terms, 1, isConverted};
}

int64_t TiledFormat::termWidthOf(int64_t depth, ElementType operand) {
  return roundUp(depth, device::kLineBytes / bytesOf(operand));
}

int64_t blockTableRows(int64_t assignments, int64_t experts) {
  return 1 + experts + assignments / device::kGroupRows;
}

void addTiledLinearKinds(TaskKinds &kinds) {
  kinds.add<Stage>("stage");
  kinds.add<TiledLinear>("tiled_linear");
}

} // namespace mpk
