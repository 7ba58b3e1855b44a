#include "runtime/tasks/Linear.h"

#include "runtime/device/tasks/Operands.h"
#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/Kinds.h"

#include <numeric>

namespace mpk {
namespace {

constexpr int64_t kSpanDepth = 8 * device::kWarpSize;
/// Keeps the scale finite where a row of zeros is scaled for f16.
constexpr float kScalingEpsilon = 1e-30F;

class Linear : public Operation, device::LinearOperands {
public:
  explicit Linear(Subject subject) : Operation(subject) {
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
    // The loader makes such a vector a permutation, and checks no other.
    if (order &&
        (order->type != ElementType::I32 || !order->derivation || !order->derivation->format))
      throw BadInput("'order' must be that of a quantised matrix's columns");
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
    return std::max(narrow.sharedBytes(), wide.sharedBytes());
  }

  WeightLayout layoutOf(unsigned slot) const override {
    bool isMatrix = slot == kWeight || slot == kGate;
    if (program.options.stridedWeights)
      return isMatrix ? WeightLayout::Any : WeightLayout::DenseRows;
    return isMatrix || slot == kNorm || slot == kNormBias ? WeightLayout::AlignedRows
                                                          : WeightLayout::DenseRows;
  }

  std::optional<RingLayout> ring() const override { return source; }

  Specialisation specialise() const override {
    return {"Linear.cuh",
            "LinearTask",
            {{"Input", typeOf(input)},
             {"Row", Specialisation::TypeName{format.rowType()}},
             {"Operand", typeOf(format.operand)},
             {"Output", typeOf(output)},
             {"NormWeight", typeOfGain(norm, hasUnitOffset)},
             {"NormBias", typeOf(normBias)},
             {"Bias", typeOf(bias)},
             {"GateBias", typeOf(gateBias)},
             {"Activation", activation},
             {"Ring", typeOf(source)},
             {"kHasGate", bool(gate)},
             {"kHasResidual", bool(residual)},
             {"kIsStrided", program.options.stridedWeights},
             {"kIsReordered", bool(order)},
             {"kOnOutputRows", writesResults || isOnOutputRows},
             {"kWritesResults", writesResults},
             {"kEpsilon", epsilon},
             {"kDepth", input->columns()},
             {"kTerms", format.terms},
             {"kMaxRows", program.options.maxRows},
             {"kSlices", slices},
             {"kSlotSteps", source ? format.slotSteps(source->segmentBytes) : 0},
             {"kStepsAhead", narrow.stepsAhead},
             {"kChunkDepth", narrow.chunkDepth},
             {"kWideRows", wide.rows},
             {"kWideStepsAhead", wide.stepsAhead},
             {"kWideChunkDepth", wide.chunkDepth}}};
  }

private:
  std::optional<RingLayout> takeRing() {
    if (!op.parameters.contains("ring_slots"))
      return std::nullopt;
    if (program.options.stridedWeights)
      throw BadInput("a ring cannot take strided weights");
    int64_t slots = takeInteger("ring_slots", 2, kMaxRingSlots);
    int64_t inFlight = takeInteger("ring_in_flight", 1, slots - 1);
    return RingLayout{
        slots, takePowerOfTwo("ring_segment", slices * MatrixFormat::kStepBytes, 4096), inFlight};
  }

  void checkRounds(const LinearBodyLayout &body, const RingLayout &ring,
                   const std::string &prefix) const {
    int64_t steps = body.stepsInSlot(ring.segmentBytes);
    if (steps == 0)
      throw BadInput("a ring takes only weights whose rows are whole steps of {} bytes, which need "
                     "no widening, and of which a slot holds a step for each slice",
                     MatrixFormat::kStepBytes);
    if (body.stepsAhead % steps != 0)
      throw BadInput("'{}steps_ahead' must be a multiple of {}, the steps in a slot, found {}",
                     prefix, steps, body.stepsAhead);
    if (int64_t needed = body.stepsAhead / steps * device::kWarps / slices + ring.inFlight;
        needed > ring.slots)
      throw BadInput("'ring_slots' must be at least {}, for a round and those in flight, found {}",
                     needed, ring.slots);
  }

  LinearBodyLayout takeBody(const std::string &prefix, int64_t rows) {
    LinearBodyLayout body{.format = format,
                          .isNormed = bool(norm),
                          .isCentred = bool(normBias),
                          .slices = slices,
                          .stepsAhead = takeInteger(prefix + "steps_ahead", 1, 8),
                          .rows = rows,
                          .chunkDepth = takeInteger(prefix + "chunk", kSpanDepth, 1 << 16)};
    if (source)
      checkRounds(body, *source, prefix);
    if (body.chunkDepth % body.chunkUnit() != 0)
      throw BadInput("'{}chunk' must be a multiple of {}, found {}", prefix, body.chunkUnit(),
                     body.chunkDepth);
    return body;
  }

  Operand input = takeNarrowableRows(kInput, "input");
  Operand weight = takeMatrix(kWeight, "weight");
  Operand bias = takeWeight(kBias, "bias", Need::Optional);
  Operand norm = takeWeight(kNorm, "norm", Need::Optional);
  Operand gate = takeMatrix(kGate, "gate", Need::Optional);
  Operand gateBias = gate ? takeWeight(kGateBias, "gate_bias", Need::Optional) : Operand();
  Operand residual = takeRows(kResidual, "residual", Need::Optional);
  Operand output = takeResult(kOutput);
  Operand normBias = norm ? takeWeight(kNormBias, "norm_bias", Need::Optional) : Operand();
  Operand order = take(kOrder, "order", Need::Optional, {BufferKind::Weight});
  bool writesResults = output->kind == BufferKind::Output;
  /// For a GPU's share of the results.
  bool isOnOutputRows = takeFlag("on_output_rows");
  bool hasUnitOffset = !normBias && takeFlag("unit_offset");
  MatrixFormat format = MatrixFormat::of(*weight.buffer, program.options.precise);
  Specialisation::TypeName activation = takeActivation();
  float epsilon = norm ? takeReal("epsilon") : kScalingEpsilon;
  int64_t slices = takePowerOfTwo("slices", 1, device::kWarps);
  std::optional<RingLayout> source = takeRing();
  LinearBodyLayout narrow = takeBody("", device::kRowTile);
  LinearBodyLayout wide = program.options.maxRows > device::kRowTile
                              ? takeBody("wide_", takePowerOfTwo("wide_rows", 2 * device::kRowTile,
                                                                 device::kMaxRows))
                              : narrow;
};

} // namespace

int64_t LinearBodyLayout::chunkUnit() const {
  return std::lcm(kSpanDepth, stepsAhead * slices * format.stepDepth());
}

int64_t LinearBodyLayout::sharedBytes() const {
  int64_t stage = format.terms * rows * (chunkDepth * bytesOf(format.operand) + 64);
  int64_t sums = slices * rows * (device::kWarps / slices * 16 + 4) * 4;
  int64_t squares = isNormed || format.operand == ElementType::F16
                        ? rows * (divideUp(format.depth, kSpanDepth) + 1 + isCentred) * 4
                        : 0;
  return (rows > device::kRowTile ? std::max(stage, sums) : stage + sums) + squares;
}

std::unique_ptr<Operation> makeLinear(Operation::Subject subject) {
  return std::make_unique<Linear>(subject);
}

} // namespace mpk
