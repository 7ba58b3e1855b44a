#include "runtime/tasks/Kinds.h"

namespace mpk {
namespace {

const OperandType kRowsOrPort{.kinds = {BufferKind::Scratch, BufferKind::Output},
                              .elements = OperandType::Elements::Real,
                              .hasStepRows = true,
                              .mayBePort = true};

struct PointwiseArguments : Arguments {
  using Arguments::Arguments;
  Operand input = required("input", kRows);
  Operand factor = optional("factor", kRows);
  Operand addend = optional("addend", kRows);
  Operand output = required("output", kRowsOrPort);
  OptionalParameter<std::string_view> activation = optional("activation", kActivation);
  OptionalParameter<float> cap = optional("cap", kReal);
  OptionalParameter<float> scale = optional("scale", kReal);
};

class Pointwise : public CheckedOperatorOf<PointwiseArguments> {
public:
  explicit Pointwise(Subject subject) : CheckedOperatorOf(subject) {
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
            {{"Activation", activationType},
             {"kHasFactor", bool(factor)},
             {"kHasAddend", bool(addend)},
             {"kOnOutputRows", output->kind == BufferKind::Output},
             {"kWritesResults", output->kind == BufferKind::Output},
             {"kWritesNamedOutput", output->isPort()}}};
  }

private:
  Specialisation::TypeName activationType = typeOfActivation(activation, cap, scale);
};

} // namespace

void addPointwiseKinds(TaskKinds &kinds) { kinds.add<Pointwise>("pointwise"); }

} // namespace mpk
