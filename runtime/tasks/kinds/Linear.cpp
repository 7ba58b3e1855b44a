#include "runtime/tasks/Linear.h"

#include "runtime/tasks/Kinds.h"

#include <numeric>

namespace mpk {
namespace {

constexpr IntegerParameter kChunk{LinearLayout::kSpanDepth, kMaxChunkDepth};

struct LinearArguments : WithRing<Arguments> {
  using WithRing::WithRing;
  Operand input = required("input", kRealRows);
  Operand weight = required("weight", kMatrix);
  Operand bias = optional("bias", kWeight);
  Operand norm = optional("norm", kWeight);
  Operand gate = optional("gate", kMatrix);
  Operand gateBias = optional("gate_bias", kWeight);
  Operand residual = optional("residual", kRows);
  Operand output = required("output", kResultRows);
  Operand normBias = optional("norm_bias", kWeight);
  Operand order = optional("order", kOrder);
  OptionalParameter<float> normEpsilon = optional("epsilon", kReal);
  OptionalParameter<int64_t> unitOffset = optional("unit_offset", between(0, 1));
  OptionalParameter<std::string_view> activation = optional("activation", kActivation);
  OptionalParameter<float> cap = optional("cap", kReal);
  OptionalParameter<float> scale = optional("scale", kReal);
  /// For a GPU's share of the results.
  bool isOnOutputRows = flag("on_output_rows");
  int64_t slices = required("slices", powerOfTwo(1, device::kWarps));
  /// Like `slices` it decides the order of sums, so it is the same in every plan.
  bool isPipelined = flag("pipelined");
  // A layout for up to 8 rows, one for more, or on output rows both.
  OptionalParameter<int64_t> stepsAhead = optional("steps_ahead", perPlan(between(1, 8)));
  OptionalParameter<int64_t> chunk = optional("chunk", perPlan(kChunk));
  OptionalParameter<int64_t> wideRows =
      optional("wide_rows", perPlan(powerOfTwo(2 * device::kRowTile, device::kMaxRows)));
  OptionalParameter<int64_t> wideStepsAhead = optional("wide_steps_ahead", perPlan(between(1, 8)));
  OptionalParameter<int64_t> wideTiles =
      optional("wide_tiles", perPlan(between(1, device::kWarps)));
  OptionalParameter<int64_t> wideChunk = optional("wide_chunk", perPlan(kChunk));
};

class Linear : public CheckedOperatorOf<LinearArguments> {
public:
  static constexpr PlanKinds kPlanKinds = PlanKinds::Decode;

  explicit Linear(Subject subject) : CheckedOperatorOf(subject) {
    if (!gate)
      refuse(gateBias);
    if (!norm)
      refuse(normBias);
    if (normBias)
      refuse(unitOffset);
    if (writesResults)
      expectType(output, ElementType::F32);
    // The regions cover all rows, and any other reader would find some unwritten.
    for (uint32_t user : subject.users[output.index])
      if (const Operator &other = plan.operators[user];
          isOnOutputRows && !writesResults && &other != &op && other.kind != "send")
        throw BadInput("'on_output_rows' is for a result that is only sent, and '{}' uses it too",
                       other.name);
    for (const Operand &matrix : {weight, gate})
      expectShape(matrix, {output->columns(), input->columns()});
    for (const Operand &vector : {bias, gateBias})
      expectShape(vector, {output->columns()});
    for (const Operand &vector : {norm, normBias, order})
      expectShape(vector, {input->columns()});
    expectShape(residual, output->shape);
    expectType(gate, weight->type);
    if (gate && gate->packing != weight->packing)
      throw BadInput("'gate' must be packed as 'weight' is");
    checkOrder(order);
  }

  Tile extent() const override { return {{{0, output->columns()}, {0, 1}}}; }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    list.read(input);
    for (const Operand &vector : {norm, normBias, order})
      list.read(vector);
    for (const Operand &matrix : {weight, gate})
      list.read(matrix, tile[0], {0, input->columns()});
    for (const Operand &vector : {bias, gateBias})
      list.read(vector, {0, 1}, tile[0]);
    list.read(residual, allRows(), tile[0]);
    list.write(output, allRows(), tile[0]);
    return list;
  }

  int64_t sharedBytes() const override {
    return std::max(body.sharedBytes(), forFewOutputs ? forFewOutputs->sharedBytes() : 0);
  }

  WeightLayout layoutOf(unsigned slot) const override {
    bool isMatrix = slot == weight.slot || slot == gate.slot;
    if (program.options.stridedWeights)
      return isMatrix ? WeightLayout::Any : WeightLayout::DenseRows;
    return isMatrix || slot == norm.slot || slot == normBias.slot ? WeightLayout::AlignedRows
                                                                  : WeightLayout::DenseRows;
  }

  std::optional<RingLayout> ring() const override { return source; }

  Specialisation specialise() const override {
    Specialisation result = {"Linear.cuh",
                             forFewOutputs ? "OutputLinearTask" : "LinearTask",
                             {{"Input", typeOf(input)},
                              {"Row", Specialisation::TypeName{format.rowType()}},
                              {"Operand", typeOf(format.operand)},
                              {"Output", typeOf(output)},
                              {"NormWeight", typeOfGain(norm, unitOffset.value_or(0) == 1)},
                              {"NormBias", typeOf(normBias)},
                              {"Bias", typeOf(bias)},
                              {"GateBias", typeOf(gateBias)},
                              {"Activation", activationType},
                              {"Ring", typeOf(source)},

                              {"kHasGate", bool(gate)},
                              {"kHasResidual", bool(residual)},
                              {"kIsStrided", program.options.stridedWeights},
                              {"kIsReordered", bool(order)},
                              {"kIsPipelined", isPipelined},
                              {"kPipelineTiles", body.pipelineTiles},
                              {"kOnOutputRows", worksOnOutputs()},
                              {"kWritesResults", writesResults},
                              {"kEpsilon", epsilon},
                              {"kDepth", input->columns()},
                              {"kTerms", format.terms},
                              {"kMaxRows", std::max<int64_t>(mostRows, device::kRowTile)},
                              {"kFewestRows", worksOnOutputs() ? 1 : fewestRows()},
                              {"kSlices", slices},
                              {"kRows", body.rows},
                              {"kStepsAhead", body.stepsAhead},
                              {"kChunkDepth", body.chunkDepth}}};
    if (forFewOutputs)
      result.config.insert(result.config.end(), {{"kNarrowStepsAhead", forFewOutputs->stepsAhead},
                                                 {"kNarrowChunkDepth", forFewOutputs->chunkDepth}});
    return result;
  }

private:
  LinearLayout layoutFor(const std::string &prefix, int64_t rows, int64_t steps,
                         int64_t chunkDepth) const {
    LinearLayout layout = linearLayoutFor(format, bool(norm), bool(normBias));
    layout.rows = rows;
    layout.slices = slices;
    layout.stepsAhead = steps;
    layout.chunkDepth = chunkDepth;
    layout.isPipelined = isPipelined;
    layout.pipelineTiles = neededIf(isPipelined && mostRows > device::kRowTile, wideTiles);
    if (isPipelined && !(source && suitsPipeline(format, bool(normBias), bool(order))))
      throw BadInput("'pipelined' needs a ring, one bf16 term of activations, a depth that is a "
                     "multiple of {}, and neither 'norm_bias' nor 'order'",
                     LinearLayout::kPieceDepth);
    checkLinearLayout(layout, format, source, prefix);
    return layout;
  }

  bool worksOnOutputs() const { return writesResults || isOnOutputRows; }

  /// A step with fewer takes the next plan.
  int64_t fewestRows() const {
    size_t next = program.planIndexFor(plan.rows) + 1;
    return next < program.decodePlans().size() ? program.plans[next].rows + 1 : 1;
  }

  LinearLayout narrowLayout() const {
    return layoutFor("", device::kRowTile, stepsAhead.needed(), chunk.needed());
  }

  LinearLayout layoutForMostRows() const {
    bool isWide = mostRows > device::kRowTile;
    int64_t rows = neededIf(isWide, wideRows);
    int64_t steps = neededIf(isWide, wideStepsAhead);
    int64_t chunkDepth = neededIf(isWide && !isPipelined, wideChunk);
    return isWide ? layoutFor("wide_", rows, steps, chunkDepth) : narrowLayout();
  }

  bool writesResults = output->kind == BufferKind::Output;
  MatrixFormat format = MatrixFormat::of(*weight.buffer, program.options.precise);
  Specialisation::TypeName activationType = typeOfActivation(activation, cap, scale);
  float epsilon = neededIf(bool(norm), normEpsilon, kScalingEpsilon);
  std::optional<RingLayout> source = ringParameters.checked(program, op, format, slices);
  int64_t mostRows = worksOnOutputs() ? program.options.maxRows : plan.rows;
  LinearLayout body = layoutForMostRows();
  std::optional<LinearLayout> forFewOutputs =
      body.isWide() && (stepsAhead || chunk) ? std::optional(narrowLayout()) : std::nullopt;
};

} // namespace

LinearLayout linearLayoutFor(const MatrixFormat &format, bool isNormed, bool isCentred) {
  return {.rows = device::kRowTile,
          .depth = uint32_t(format.depth),
          .stepDepth = format.layout().stepDepth,
          .operandBytes = uint32_t(bytesOf(format.activation())),
          .terms = uint32_t(format.terms),
          .slices = 1,
          .stepsAhead = 1,
          .chunkDepth = 0,
          .isScaled = isNormed || format.activation() == ElementType::F16,
          .isCentred = isCentred,
          .isPipelined = false,
          .pipelineTiles = 0};
}

bool suitsPipeline(const MatrixFormat &format, bool isCentred, bool isReordered) {
  return format.activation() == ElementType::BF16 && format.terms == 1 && !isCentred &&
         !isReordered && format.depth % LinearLayout::kPieceDepth == 0;
}

uint32_t chunkUnitOf(const LinearLayout &layout) {
  return std::lcm(LinearLayout::kSpanDepth, layout.iterationDepth());
}

void checkLinearLayout(const LinearLayout &layout, const MatrixFormat &format,
                       const std::optional<RingLayout> &ring, std::string_view prefix) {
  if (ring) {
    int64_t steps = format.stepsInSlot(*ring) / layout.slices;
    // A pipeline takes one slot of each tile at a time, however far ahead its activations are.
    int64_t iteration = layout.hasPipeline() ? steps : layout.stepsAhead;
    if (iteration % steps != 0)
      throw BadInput("'{}steps_ahead' must be a multiple of {}, the steps in a slot, found {}",
                     prefix, steps, layout.stepsAhead);
    if (int64_t needed = iteration / steps * layout.passTiles() + ring->inFlight;
        needed > ring->slots)
      throw BadInput(
          "'ring_slots' must be at least {}, for an iteration and those in flight, found {}",
          needed, ring->slots);
  }
  if (layout.chunkDepth % chunkUnitOf(layout) != 0)
    throw BadInput("'{}chunk' must be a multiple of {}, found {}", prefix, chunkUnitOf(layout),
                   layout.chunkDepth);
}

void addLinearKinds(TaskKinds &kinds) { kinds.add<Linear>("linear"); }

} // namespace mpk
