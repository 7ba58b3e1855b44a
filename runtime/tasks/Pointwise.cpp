#include "runtime/device/tasks/Operands.h"
#include "runtime/tasks/Kinds.h"

namespace mpk {
namespace {

class Pointwise : public Operation, device::PointwiseOperands {
public:
  explicit Pointwise(Subject subject) : Operation(subject) {
    for (const Operand &operand : {factor, addend, output})
      expectShape(operand, input->shape);
    expectType(output, ElementType::F32);
  }

  Tile extent() const override { return {{{0, output->columns()}, {0, 1}}}; }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    for (const Operand &operand : {input, factor, addend})
      list.read(operand, allRows(), tile[0]);
    list.write(output, allRows(), tile[0]);
    return list;
  }

  Specialisation specialise() const override {
    return {"Pointwise.cuh",
            "PointwiseTask",
            {{"Activation", activation},
             {"kHasFactor", bool(factor)},
             {"kHasAddend", bool(addend)},
             {"kOnOutputRows", output->kind == BufferKind::Output},
             {"kWritesResults", output->kind == BufferKind::Output}}};
  }

private:
  Operand input = takeRows(kInput, "input");
  Operand factor = takeRows(kFactor, "factor", Need::Optional);
  Operand addend = takeRows(kAddend, "addend", Need::Optional);
  Operand output = takeResult(kOutput);
  Specialisation::TypeName activation = takeActivation();
};

} // namespace

std::unique_ptr<Operation> makePointwise(Operation::Subject subject) {
  return std::make_unique<Pointwise>(subject);
}

} // namespace mpk
