#include "runtime/device/tasks/Operands.h"
#include "runtime/tasks/Kinds.h"

namespace mpk {
namespace {

class Positions : public Operation, device::PositionsOperands {
public:
  explicit Positions(Subject subject) : Operation(subject) {
    expectShape(output, {allRows().end, 1});
  }

  Tile extent() const override { return {{{0, 1}, {0, 1}}}; }

  std::vector<Access> accesses(const Tile & /*tile*/) const override {
    AccessList list;
    list.write(output, allRows(), {0, 1});
    return list;
  }

  Specialisation specialise() const override { return {"Positions.cuh", "PositionsTask", {}}; }

private:
  Operand output = takeRows(kOutput, "output");
};

} // namespace

std::unique_ptr<Operation> makePositions(Operation::Subject subject) {
  return std::make_unique<Positions>(subject);
}

} // namespace mpk
