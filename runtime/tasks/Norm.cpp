#include "runtime/device/tasks/Operands.h"
#include "runtime/tasks/Kinds.h"

namespace mpk {
namespace {

class Norm : public Operation, device::NormOperands {
public:
  explicit Norm(Subject subject) : Operation(subject) {
    for (const Operand &vector : {weight, bias})
      expectShape(vector, {groupWidth});
    for (const Operand &rows : {residual, output})
      expectShape(rows, input->shape);
    if (input->columns() % groupWidth != 0)
      throw BadInput("rows of {} are not whole groups of {}", input->columns(), groupWidth);
  }

  Tile extent() const override { return {{{0, input->columns() / groupWidth}, allRows()}}; }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    list.read(input, tile[1], tile[0] * groupWidth);
    list.read(residual, tile[1], tile[0] * groupWidth);
    list.read(weight);
    list.read(bias);
    list.write(output, tile[1], tile[0] * groupWidth);
    return list;
  }

  int64_t sharedBytes() const override { return isWide ? 4 * device::kWarps : 0; }

  Specialisation specialise() const override {
    return {"Norm.cuh",
            "NormTask",
            {{"Weight", typeOfGain(weight, hasUnitOffset)},
             {"Bias", typeOf(bias)},
             {"Output", typeOf(output)},
             {"kHasResidual", bool(residual)},
             {"kIsWide", isWide},
             {"kGroupWidth", groupWidth},
             {"kEpsilon", epsilon}}};
  }

private:
  Operand input = takeRows(kInput, "input");
  Operand weight = takeWeight(kWeight, "weight");
  Operand bias = takeWeight(kBias, "bias", Need::Optional);
  Operand residual = takeRows(kResidual, "residual", Need::Optional);
  Operand output = takeNarrowableRows(kOutput, "output");
  bool hasUnitOffset = takeFlag("unit_offset");
  /// The whole block takes each group, in place of a warp.
  bool isWide = takeFlag("wide");
  int64_t groupWidth = weight->columns();
  float epsilon = takeReal("epsilon");
};

} // namespace

std::unique_ptr<Operation> makeNorm(Operation::Subject subject) {
  return std::make_unique<Norm>(subject);
}

} // namespace mpk
