#ifndef MPK_RUNTIME_TASKS_TEAM_H
#define MPK_RUNTIME_TASKS_TEAM_H

#include "runtime/tasks/CheckedOperator.h"

namespace mpk {

struct TeamArguments : Arguments {
  using Arguments::Arguments;
  int64_t members = required("members", between(1, 1 << 12));
};

/// For a kind whose shared memory holds swizzled tiles.
struct SwizzlingArguments : TeamArguments {
  using TeamArguments::TeamArguments;
  bool isOverRing = flag("over_ring");
  bool isForWarpgroups = flag("wgmma");
};

/// The base of a prompt's kind whose tasks deal out the work as they run. Tile 0 is a member's
/// number, and every member declares all that the operator touches.
template <typename KindsArguments>
class TeamOperatorOf : public CheckedOperatorOf<KindsArguments> {
public:
  static constexpr PlanKinds kPlanKinds = PlanKinds::Prompt;

  using CheckedOperatorOf<KindsArguments>::CheckedOperatorOf;

  Tile extent() const final { return {{{0, this->members}, {0, 1}}}; }
  bool takesOneIndex(int /*axis*/) const final { return true; }
  std::optional<device::TeamWork> teamWork(const Tile &tile) const override {
    return device::TeamWork{uint32_t(tile[0].begin), uint32_t(this->members), 0, 0};
  }
  /// Members have equal parts, and one is enough for a worker.
  int64_t streamedBytes(const Tile & /*tile*/, int64_t /*position*/) const final { return 0; }

protected:
  /// Whole operands.
  static std::vector<Access> accessesOf(std::initializer_list<Operand> reads,
                                        std::initializer_list<Operand> writes) {
    CheckedOperator::AccessList list;
    for (const Operand &operand : reads)
      list.read(operand);
    for (const Operand &operand : writes)
      list.write(operand);
    return list;
  }
};

template <typename KindsArguments>
class SwizzlingOperatorOf : public TeamOperatorOf<KindsArguments> {
public:
  using TeamOperatorOf<KindsArguments>::TeamOperatorOf;

  bool liesOverRing() const final { return this->isOverRing; }
  bool usesWarpgroups() const final { return this->isForWarpgroups; }

protected:
  /// Throws BadInput if it asks for `wgmma` and cannot have it.
  void checkWarpgroups(ElementType operand) const {
    if (usesWarpgroups() &&
        (this->program.options.target.arch != kWarpgroupArch || bytesOf(operand) != 2))
      throw BadInput("'wgmma' needs sm_90, and operands of 16 bits");
  }
};

} // namespace mpk

#endif
