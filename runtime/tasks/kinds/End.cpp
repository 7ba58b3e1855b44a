#include "runtime/tasks/Kinds.h"

namespace mpk {
namespace {

class End : public CheckedOperatorOf<Arguments> {
public:
  static constexpr bool kSuitsNetworks = true;

  using CheckedOperatorOf::CheckedOperatorOf;

  Tile extent() const override { return {{{0, 1}, {0, 1}}}; }
  std::vector<Access> accesses(const Tile & /*tile*/) const override { return {}; }
  Specialisation specialise() const override { return {"End.cuh", "EndTask", {}}; }
};

} // namespace

void addEndKinds(TaskKinds &kinds) { kinds.add<End>("end"); }

} // namespace mpk
