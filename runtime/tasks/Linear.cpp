#include "runtime/tasks/Linear.h"

#include "runtime/device/tasks/Operands.h"
#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/Kinds.h"

#include <numeric>

namespace mpk {
namespace {

constexpr int64_t kSpanDepth = 8 * device::kWarpSize;
constexpr int64_t kStepBytes = 64;
/// Keeps the scale finite where a row of zeros is scaled for f16.
constexpr float kScalingEpsilon = 1e-30F;

class Linear : public Operation, device::LinearOperands {
public:
  explicit Linear(Subject subject) : Operation(subject) {
    for (const Operand &matrix : {weight, gate})
      expectShape(matrix, {output->columns(), input->columns()});
    for (const Operand &vector : {bias, gateBias})
      expectShape(vector, {output->columns()});
    expectShape(norm, {input->columns()});
    expectShape(residual, output->shape);
    expectType(gate, weight->type);
  }

  Tile extent() const override { return {{{0, output->columns()}, {0, 1}}}; }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    list.read(input);
    list.read(norm);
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
    return isMatrix || slot == kNorm ? WeightLayout::AlignedRows : WeightLayout::DenseRows;
  }

  std::optional<RingLayout> ring() const override { return source; }

  Specialisation specialise() const override {
    return {"Linear.cuh",
            "LinearTask",
            {{"Input", typeOf(input)},
             {"Weight", typeOf(weight)},
             {"Operand", typeOf(narrow.product.operand)},
             {"Output", typeOf(output)},
             {"NormWeight", typeOf(norm)},
             {"Bias", typeOf(bias)},
             {"GateBias", typeOf(gateBias)},
             {"Activation", activation},
             {"Ring", typeOf(source)},
             {"kHasGate", bool(gate)},
             {"kHasResidual", bool(residual)},
             {"kIsStrided", program.options.stridedWeights},
             {"kOnOutputRows", output->kind == BufferKind::Output},
             {"kEpsilon", epsilon},
             {"kDepth", input->columns()},
             {"kTerms", narrow.product.terms},
             {"kMaxRows", program.options.maxRows},
             {"kSlices", slices},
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
    return RingLayout{slots, takePowerOfTwo("ring_segment", slices * kStepBytes, 4096), inFlight};
  }

  void checkRounds(const LinearBodyLayout &body, const RingLayout &ring,
                   const std::string &prefix) const {
    if (!body.suitsRing(weight->type))
      throw BadInput("a ring takes only weights whose rows are whole steps of {} bytes, and "
                     "which need no widening",
                     kStepBytes);
    int64_t steps = body.stepsIn(ring.segmentBytes);
    if (body.stepsAhead % steps != 0)
      throw BadInput("'{}steps_ahead' must be a multiple of {}, the steps in a slot, found {}",
                     prefix, steps, body.stepsAhead);
    if (int64_t needed = body.stepsAhead / steps * device::kWarps / slices + ring.inFlight;
        needed > ring.slots)
      throw BadInput("'ring_slots' must be at least {}, for a round and those in flight, found {}",
                     needed, ring.slots);
  }

  LinearBodyLayout takeBody(const std::string &prefix, int64_t rows) {
    LinearBodyLayout body{.product =
                              LinearBodyLayout::Product::of(weight->type, program.options.precise),
                          .depth = input->columns(),
                          .isNormed = bool(norm),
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
  Operand weight = takeWeight(kWeight, "weight");
  Operand bias = takeWeight(kBias, "bias", Need::Optional);
  Operand norm = takeWeight(kNorm, "norm", Need::Optional);
  Operand gate = takeWeight(kGate, "gate", Need::Optional);
  Operand gateBias = gate ? takeWeight(kGateBias, "gate_bias", Need::Optional) : Operand();
  Operand residual = takeRows(kResidual, "residual", Need::Optional);
  Operand output = takeResult(kOutput);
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

LinearBodyLayout::Product LinearBodyLayout::Product::of(ElementType weight, bool precise) {
  if (!precise)
    return {weight, 1};
  // Later terms would underflow in f16, so its weights are widened to TF32, which holds them
  // exactly.
  return weight == ElementType::BF16 ? Product{weight, 3} : Product{ElementType::F32, 2};
}

int64_t LinearBodyLayout::stepsIn(int64_t bytes) const { return bytes / (slices * kStepBytes); }

bool LinearBodyLayout::suitsRing(ElementType weight) const {
  return weight == product.operand && depth * bytesOf(weight) % kStepBytes == 0;
}

int64_t LinearBodyLayout::chunkUnit() const {
  return std::lcm(kSpanDepth, stepsAhead * slices * kStepBytes / bytesOf(product.operand));
}

int64_t LinearBodyLayout::sharedBytes() const {
  int64_t stage = product.terms * rows * (chunkDepth * bytesOf(product.operand) + 64);
  int64_t sums = slices * rows * (device::kWarps / slices * 16 + 4) * 4;
  int64_t squares = isNormed || product.operand == ElementType::F16
                        ? rows * (divideUp(depth, kSpanDepth) + 1) * 4
                        : 0;
  return (rows > device::kRowTile ? std::max(stage, sums) : stage + sums) + squares;
}

std::unique_ptr<Operation> makeLinear(Operation::Subject subject) {
  return std::make_unique<Linear>(subject);
}

} // namespace mpk
