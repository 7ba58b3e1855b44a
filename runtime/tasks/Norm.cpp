#include "runtime/device/tasks/Operands.h"
#include "runtime/tasks/Kinds.h"

namespace mpk {
namespace {

class Norm : public Operation, device::NormOperands {
public:
  explicit Norm(Subject subject) : Operation(subject) {
    expectShape(weight, {groupWidth});
    expectShape(output, input->shape);
    if (input->columns() % groupWidth != 0)
      throw BadInput("rows of {} are not whole groups of {}", input->columns(), groupWidth);
  }

  Tile extent() const override { return {{{0, input->columns() / groupWidth}, allRows()}}; }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    list.read(input, tile[1], tile[0] * groupWidth);
    list.read(weight);
    list.write(output, tile[1], tile[0] * groupWidth);
    return list;
  }

  Specialisation specialise() const override {
    return {"Norm.cuh",
            "NormTask",
            {{"Weight", typeOf(weight)}, {"kGroupWidth", groupWidth}, {"kEpsilon", epsilon}}};
  }

private:
  Operand input = takeRows(kInput, "input");
  Operand weight = takeWeight(kWeight, "weight");
  Operand output = takeRows(kOutput, "output");
  int64_t groupWidth = weight->columns();
  float epsilon = takeReal("epsilon");
};

} // namespace

std::unique_ptr<Operation> makeNorm(Operation::Subject subject) {
  return std::make_unique<Norm>(subject);
}

} // namespace mpk
