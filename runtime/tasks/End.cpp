#include "runtime/tasks/Kinds.h"

namespace mpk {
namespace {

class End : public Operation {
public:
  explicit End(Subject subject) : Operation(subject) {}

  Tile extent() const override { return {{{0, 1}, {0, 1}}}; }
  std::vector<Access> accesses(const Tile & /*tile*/) const override { return {}; }
  Specialisation specialise() const override { return {"End.cuh", "EndTask", {}}; }
};

} // namespace

std::unique_ptr<Operation> makeEnd(Operation::Subject subject) {
  return std::make_unique<End>(subject);
}

} // namespace mpk
