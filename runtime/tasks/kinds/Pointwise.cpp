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
    for (const Operand &operand : {factor, addend})
      expectShape(operand, input->shape);
    expectShape(output, {allRows(isOnOutputs).end, input->columns()});
    expectType(output, ElementType::F32);
  }

  Tile extent() const override { return extentOfColumns(output->columns()); }
  std::optional<int> rowAxis() const override {
    return plan.isPrompt && !isOnOutputs ? std::optional(1) : std::nullopt;
  }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    for (const Operand &operand : {input, factor, addend})
      list.read(operand, allRows(), tile[0]);
    list.write(output, allRows(isOnOutputs), tile[0]);
    return list;
  }

  Specialisation specialise() const override {
    return {"Pointwise.cuh",
            "PointwiseTask",
            {{"Activation", activationType},
             {"kHasFactor", bool(factor)},
             {"kHasAddend", bool(addend)},
             {"kOnOutputRows", isOnOutputs},
             {"kWritesResults", isOnOutputs},
             {"kWritesNamedOutput", output->isPort()}}};
  }

private:
  bool isOnOutputs = output->kind == BufferKind::Output;
  Specialisation::TypeName activationType = typeOfActivation(activation, cap, scale);
};

} // namespace

void addPointwiseKinds(TaskKinds &kinds) { kinds.add<Pointwise>("pointwise"); }

} // namespace mpk
