#include "runtime/tasks/Kinds.h"

namespace mpk {
namespace {

struct PositionsArguments : Arguments {
  using Arguments::Arguments;
  Operand output = required("output", kRows);
};

class Positions : public CheckedOperatorOf<PositionsArguments> {
public:
  explicit Positions(Subject subject) : CheckedOperatorOf(subject) {
    expectShape(output, {allRows().end, 1});
  }

  Tile extent() const override { return {{{0, 1}, {0, 1}}}; }

  std::vector<Access> accesses(const Tile & /*tile*/) const override {
    AccessList list;
    list.write(output, allRows(), {0, 1});
    return list;
  }

  Specialisation specialise() const override { return {"Positions.cuh", "PositionsTask", {}}; }
};

} // namespace

void addPositionsKinds(TaskKinds &kinds) { kinds.add<Positions>("positions"); }

} // namespace mpk
