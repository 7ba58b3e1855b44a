#include "runtime/tasks/Kinds.h"

namespace mpk {
namespace {

struct NormArguments : Arguments {
  using Arguments::Arguments;
  Operand input = required("input", kRows);
  Operand weight = required("weight", kWeight);
  Operand bias = optional("bias", kWeight);
  Operand residual = optional("residual", kRows);
  Operand output = required("output", kRealRows);
  float epsilon = required("epsilon", kReal);
  bool hasUnitOffset = flag("unit_offset");
  /// The whole block takes each group, in place of a warp.
  bool isWide = flag("wide");
};

class Norm : public CheckedOperatorOf<NormArguments> {
public:
  explicit Norm(Subject subject) : CheckedOperatorOf(subject) {
    for (const Operand &vector : {weight, bias})
      expectShape(vector, {groupWidth});
    for (const Operand &rows : {residual, output})
      expectShape(rows, input->shape);
    if (input->columns() % groupWidth != 0)
      throw BadInput("rows of {} are not whole groups of {}", input->columns(), groupWidth);
  }

  Tile extent() const override { return {{{0, input->columns() / groupWidth}, allRows()}}; }
  std::optional<int> rowAxis() const override { return 1; }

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
  int64_t groupWidth = weight->columns();
};

} // namespace

void addNormKinds(TaskKinds &kinds) { kinds.add<Norm>("norm"); }

} // namespace mpk
