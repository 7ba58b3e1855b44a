#include "runtime/tasks/Experts.h"

#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/Kinds.h"
#include "runtime/tasks/Matrix.h"

#include <algorithm>

namespace mpk {
namespace {

constexpr int64_t kMostExperts = 512;
constexpr int64_t kMostTopK = 16;

struct ExpertsArguments : Arguments {
  using Arguments::Arguments;
  Operand input = required("input", kRealRows);
  Operand weight = required("weight", kMatrix);
  Operand router = required("router", kRows);
  Operand residual = optional("residual", kRows);
  Operand output = required("output", kRealRows);
  ExpertsLayout layout{.experts = required("experts", between(1, kMostExperts)),
                       .topK = required("top_k", between(1, kMostTopK)),
                       .tiles = required("tiles", powerOfTwo(1, device::kWarps)),
                       .slices = required("slices", powerOfTwo(1, device::kWarps))};
  int64_t steps = required("steps", between(1, 8));
  OptionalParameter<int64_t> normalises = optional("normalises", between(0, 1));
  OptionalParameter<std::string_view> activation = optional("activation", kActivation);
  OptionalParameter<float> cap = optional("cap", kReal);
};

/// A task declares every expert's weights, and what it writes does not depend on the routing, so
/// one proof covers every routing.
class Experts : public OperationOf<ExpertsArguments> {
public:
  Experts(Subject subject, bool combines) : OperationOf(subject), combines(combines) {
    if (combines) {
      refuse(activation);
    } else {
      refuse(residual);
      refuse(normalises);
    }
    if (layout.topK > layout.experts)
      throw BadInput("'top_k' must be at most {}, found {}", layout.experts, layout.topK);
    if (layout.tiles * layout.slices > device::kWarps)
      throw BadInput("'tiles' times 'slices' must be at most {}", device::kWarps);
    if (int64_t most = divideUp(format.depth, format.stepDepth()); layout.slices > most)
      throw BadInput("'slices' must be at most {}, the steps of a row, found {}", most,
                     layout.slices);
    expectShape(weight, {std::max<int64_t>(width, 1) * matrices(), format.depth});
    expectShape(combines ? input : output, {allRows().end, layout.topK * rankPitch()});
    expectShape(combines ? output : input, {allRows().end, combines ? width : format.depth});
    expectShape(router, {allRows().end, layout.experts});
    expectShape(residual, output->shape);
    if (format.operand != ElementType::BF16 || format.terms != 1 || input->type == ElementType::F16)
      expectType(input, ElementType::F32);
    if (combines)
      expectType(output, ElementType::F32);
  }

  Tile extent() const override { return {{{0, width}, {0, 1}}}; }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    list.read(weight);
    list.read(router);
    list.read(residual, allRows(), tile[0]);
    if (combines)
      list.write(output, allRows(), tile[0]);
    else
      list.read(input);
    for (int64_t first = 0; first < layout.topK * rankPitch(); first += rankPitch())
      if (combines)
        list.read(input, allRows(), {first, first + format.depth});
      else
        list.write(output, allRows(), {first + tile[0].begin, first + tile[0].end});
    return list;
  }

  int64_t streamedBytes(const Tile &tile, int64_t /*position*/) const override {
    return activeBytes(op, *weight.buffer) / width * tile[0].size();
  }

  int64_t sharedBytes() const override { return layout.sharedBytes(program.options.maxRows); }
  WeightLayout layoutOf(unsigned /*slot*/) const override { return WeightLayout::AlignedRows; }

  Specialisation specialise() const override {
    return {"Experts.cuh",
            "ExpertsTask",
            {{"Input", typeOf(input)},
             {"Row", Specialisation::TypeName{format.rowType()}},
             {"Operand", typeOf(format.operand)},
             {"Output", typeOf(output)},
             {"Activation", activationType},
             {"kCombines", combines},
             {"kNormalises", normalises.value_or(0) == 1},
             {"kHasResidual", bool(residual)},
             {"kExperts", layout.experts},
             {"kTopK", layout.topK},
             {"kWidth", width},
             {"kDepth", format.depth},
             {"kTerms", format.terms},
             {"kMaxRows", program.options.maxRows},
             {"kTiles", layout.tiles},
             {"kSlices", layout.slices},
             {"kSteps", steps}}};
  }

private:
  int64_t matrices() const { return layout.experts * (combines ? 1 : 2); }
  int64_t rankPitch() const { return ExpertsLayout::rankPitch(combines ? format.depth : width); }

  bool combines;
  MatrixFormat format = MatrixFormat::of(*weight.buffer, program.options.precise).withoutF16();
  /// Of one expert's result.
  int64_t width = weight->rows() / matrices();
  Specialisation::TypeName activationType = typeOfActivation(activation, cap);
};

struct ExpertsUp : Experts {
  explicit ExpertsUp(Subject subject) : Experts(subject, false) {}
};

struct ExpertsDown : Experts {
  explicit ExpertsDown(Subject subject) : Experts(subject, true) {}
};

} // namespace

int64_t ExpertsLayout::sharedBytes(int64_t maxRows) const {
  int64_t choices = maxRows * topK;
  int64_t routing = 6 * choices + 4 * divideUp(experts, device::kWarpSize) +
                    2 * int64_t(device::kWarps) * device::kMaxRows;
  return roundUp(routing, 16) + tiles * slices * choices * 16 * 4;
}

int64_t ExpertsLayout::rankPitch(int64_t hiddenWidth) { return roundUp(hiddenWidth, 8); }

int64_t activeBytes(const Operator &op, const Buffer &weight) {
  int64_t bytes = weight.rows() * weight.rowBytes();
  auto parameter = [&](const char *name) { return std::get<int64_t>(op.parameters.at(name)); };
  return op.operand("router") ? bytes / parameter("experts") * parameter("top_k") : bytes;
}

void addExpertsKinds(TaskKinds &kinds) {
  kinds.add<ExpertsUp>("experts_up");
  kinds.add<ExpertsDown>("experts_down");
}

} // namespace mpk
