#include "runtime/tasks/FormulaOperator.h"
#include "runtime/tasks/Kinds.h"

#include <algorithm>

namespace mpk {
namespace {

using namespace formula;

struct GenericArguments : FormulaArguments {
  using FormulaArguments::FormulaArguments;
  int64_t team = required("team", powerOfTwo(1, device::kThreads));
  int64_t batch = required("batch", between(1, 8));
};

/// Its formula's axes are the rows and the columns of its output.
class Generic : GenericArguments, public FormulaOperator {
public:
  using Description = GenericArguments;

  explicit Generic(Subject subject)
      : GenericArguments(subject.program, subject.op), FormulaOperator(subject, *this) {
    parse({output->rows(), output->columns()});
    // The rows that a step lacks hold nothing.
    for (Expr load : nodesOf(body, Op::Load))
      if (!program.isNetwork && inputs[load->number]->kind == BufferKind::Scratch &&
          load[0] != axes[0])
        throw BadInput("it reads another row than its own of '{}'", inputs[load->number]->name);
  }

  Tile extent() const override { return {{{0, output->rows()}, {0, output->columns()}}}; }
  std::optional<int> rowAxis() const override {
    return program.isNetwork ? std::nullopt : std::optional(0);
  }
  std::vector<Access> accesses(const Tile &tile) const override { return accessesOf(tile, tile); }
  int64_t sharedBytes() const override { return device::kWarps * sizeof(device::U64); }

  Specialisation specialise() const override {
    bool reduces = std::ranges::any_of(nodesOf(body, Op::Reduce),
                                       [&](Expr node) { return !node.dependsOn(axes[1]); });
    Specialisation result = startSpecialisation("Generic.cuh", "GenericTask");
    result.config.insert(result.config.end(), {{"kTeam", team},
                                               {"kBatch", batch},
                                               {"kReduces", reduces},
                                               {"kOnStepRows", !program.isNetwork}});
    result.code = ElementFormula{axes[0], axes[1], addressed(body)};
    return result;
  }
};

} // namespace

void addGenericKinds(TaskKinds &kinds) { kinds.add<Generic>("generic"); }

} // namespace mpk
