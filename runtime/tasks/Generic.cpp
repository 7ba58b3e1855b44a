#include "runtime/tasks/FormulaCode.h"
#include "runtime/tasks/FormulaOperation.h"
#include "runtime/tasks/Kinds.h"

#include <algorithm>

namespace mpk {
namespace {

using namespace formula;

constexpr std::string_view kMembers = R"(  struct Row {{
{fields}  }};
  template <typename Tensors, typename Team>
  static MPK_DEVICE Row prepare(const Tensors &tensors, const Team &team, U32 row) {{
{prepare}    return {{{names}}};
  }}
  template <typename Tensors>
  static MPK_DEVICE auto element(const Tensors &tensors, const Row &row, U32 column) {{
{restore}{element}    return {result};
  }}
)";

/// Its formula's axes are the rows and the columns of its output.
class Generic : public FormulaOperation {
public:
  explicit Generic(Subject subject) : FormulaOperation(subject) {
    takeFormula({output->rows(), output->columns()});
    // The rows that a step lacks hold nothing.
    for (Expr load : nodesOf(body, Op::Load))
      if (!program.isNetwork && inputs[load->number]->kind == BufferKind::Scratch &&
          load[0] != axes[0])
        throw BadInput("it reads another row than its own of '{}'", inputs[load->number]->name);
  }

  Tile extent() const override { return {{{0, output->rows()}, {0, output->columns()}}}; }
  std::vector<Access> accesses(const Tile &tile) const override { return accessesOf(tile, tile); }
  int64_t sharedBytes() const override { return device::kWarps * sizeof(device::U64); }

  Specialisation specialise() const override {
    FormulaCode code(addressed(body), {{axes[0], "row"}, {axes[1], "column"}}, {axes[1]});
    std::string fields, names, restore;
    for (const auto &[type, name] : code.carried()) {
      fields += fmt::format("    {} {};\n", type, name);
      names += (names.empty() ? "" : ", ") + name;
      restore += fmt::format("    {0} {1} = row.{1};\n", type, name);
    }
    bool reduces = std::ranges::any_of(nodesOf(body, Op::Reduce),
                                       [&](Expr node) { return !node.dependsOn(axes[1]); });
    Specialisation result = startSpecialisation("Generic.cuh", "GenericTask");
    result.config.insert(result.config.end(), {{"kTeam", team},
                                               {"kBatch", batch},
                                               {"kReduces", reduces},
                                               {"kOnStepRows", !program.isNetwork}});
    result.members = fmt::format(
        kMembers, fmt::arg("fields", fields), fmt::arg("prepare", code.statements(0, true)),
        fmt::arg("names", names), fmt::arg("restore", restore),
        fmt::arg("element", code.statements(1)), fmt::arg("result", code.result()));
    return result;
  }

private:
  int64_t team = takePowerOfTwo("team", 1, device::kThreads);
  int64_t batch = takeInteger("batch", 1, 8);
};

} // namespace

std::unique_ptr<Operation> makeGeneric(Operation::Subject subject) {
  return std::make_unique<Generic>(subject);
}

} // namespace mpk
