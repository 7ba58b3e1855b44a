#include "runtime/tasks/Experts.h"

#include "runtime/tasks/Kinds.h"
#include "runtime/tasks/Matrix.h"
#include "support/Arithmetic.h"

#include <algorithm>

namespace mpk {
namespace {

struct ExpertsArguments : WithRing<Arguments> {
  using WithRing::WithRing;
  Operand input = required("input", kRealRows);
  Operand weight = required("weight", kMatrix);
  Operand router = required("router", kRows);
  Operand residual = optional("residual", kRows);
  Operand output = required("output", kRealRows);
  int64_t experts = required("experts", between(1, device::kMaxStackedMatrices));
  int64_t topK = required("top_k", between(1, kMostTopK));
  int64_t tiles = required("tiles", powerOfTwo(1, device::kWarps));
  int64_t slices = required("slices", powerOfTwo(1, device::kWarps));
  int64_t steps = required("steps", between(1, 8));
  OptionalParameter<int64_t> normalises = optional("normalises", between(0, 1));
  OptionalParameter<std::string_view> activation = optional("activation", kActivation);
  OptionalParameter<float> cap = optional("cap", kReal);
  OptionalParameter<float> scale = optional("scale", kReal);
};

/// A task declares every expert's weights, and what it writes does not depend on the routing, so
/// one proof covers every routing.
class Experts : public CheckedOperatorOf<ExpertsArguments> {
public:
  static constexpr PlanKinds kPlanKinds = PlanKinds::Decode;

  Experts(Subject subject, bool combines) : CheckedOperatorOf(subject), combines(combines) {
    if (combines) {
      refuse(activation);
    } else {
      refuse(residual);
      refuse(normalises);
    }
    if (topK > experts)
      throw BadInput("'top_k' must be at most {}, found {}", experts, topK);
    if (tiles * slices > device::kWarps)
      throw BadInput("'tiles' times 'slices' must be at most {}", device::kWarps);
    if (int64_t most = divideUp(format.depth, format.stepDepth()); slices > most)
      throw BadInput("'slices' must be at most {}, the steps of a row, found {}", most, slices);
    expectShape(weight, {std::max<int64_t>(width, 1) * matrices(), format.depth});
    expectShape(combines ? input : output, {allRows().end, topK * rankPitch()});
    expectShape(combines ? output : input, {allRows().end, combines ? width : format.depth});
    expectShape(router, {allRows().end, experts});
    expectShape(residual, output->shape);
    if (format.operand != ElementType::BF16 || format.terms != 1 || input->type == ElementType::F16)
      expectType(input, ElementType::F32);
    if (combines)
      expectType(output, ElementType::F32);
    if (source)
      checkSlots(*source);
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
    for (int64_t first = 0; first < topK * rankPitch(); first += rankPitch())
      if (combines)
        list.read(input, allRows(), {first, first + format.depth});
      else
        list.write(output, allRows(), {first + tile[0].begin, first + tile[0].end});
    return list;
  }

  int64_t streamedBytes(const Tile &tile, int64_t /*position*/) const override {
    return activeBytes(op, *weight.buffer) / width * tile[0].size();
  }

  int64_t sharedBytes() const override {
    return ExpertsLayout{.experts = uint32_t(experts),
                         .topK = uint32_t(topK),
                         .rows = uint32_t(allRows().end),
                         .passTiles = uint32_t(tiles),
                         .slices = uint32_t(slices)}
        .sharedBytes();
  }

  std::optional<RingLayout> ring() const override { return source; }
  WeightLayout layoutOf(unsigned /*slot*/) const override { return WeightLayout::AlignedRows; }

  Specialisation specialise() const override {
    return {"Experts.cuh",
            "ExpertsTask",
            {{"Input", typeOf(input)},
             {"Row", Specialisation::TypeName{format.rowType()}},
             {"Operand", typeOf(format.operand)},
             {"Output", typeOf(output)},
             {"Activation", activationType},
             {"Ring", typeOf(source)},
             {"kCombines", combines},
             {"kNormalises", normalises.value_or(0) == 1},
             {"kHasResidual", bool(residual)},
             {"kExperts", experts},
             {"kTopK", topK},
             {"kWidth", width},
             {"kDepth", format.depth},
             {"kTerms", format.terms},
             {"kMaxRows", program.options.maxRows},
             {"kTiles", tiles},
             {"kSlices", slices},
             {"kSteps", steps}}};
  }

private:
  void checkSlots(const RingLayout &ring) const {
    if (int64_t inSlot = format.stepsInSlot(ring) / slices; inSlot % steps != 0)
      throw BadInput("'steps' must divide {}, the steps in a slot, found {}", inSlot, steps);
    if (tiles > ring.slots)
      throw BadInput("'tiles' must be at most {}, the slots of the ring, found {}", ring.slots,
                     tiles);
  }

  int64_t matrices() const { return experts * (combines ? 1 : 2); }
  int64_t rankPitch() const { return ExpertsLayout::rankPitch(combines ? format.depth : width); }

  bool combines;
  MatrixFormat format = MatrixFormat::of(*weight.buffer, program.options.precise).withoutF16();
  std::optional<RingLayout> source = ringParameters.checked(program, op, format, slices);
  /// Of one expert's result.
  int64_t width = weight->rows() / matrices();
  Specialisation::TypeName activationType = typeOfActivation(activation, cap, scale);
};

struct ExpertsUp : Experts {
  explicit ExpertsUp(Subject subject) : Experts(subject, false) {}
};

struct ExpertsDown : Experts {
  explicit ExpertsDown(Subject subject) : Experts(subject, true) {}
};

} // namespace

int64_t activeBytes(const Operator &op, const Buffer &weight) {
  int64_t bytes = weight.rows() * weight.rowBytes();
  return op.operand("router") ? bytes / op.integer("experts") * op.integer("top_k") : bytes;
}

std::vector<bool> findReusedRoutings(const CheckedPlan &checked) {
  const Plan &plan = checked.plan;
  // An edited schedule may write a router's logits again between two tasks that read them.
  std::map<uint32_t, int64_t> written;
  for (const Operator &op : plan.operators)
    if (std::optional<uint32_t> router = op.operand("router"))
      written[*router] = 0;
  auto isRouter = [&](const auto &operand) { return written.contains(operand.second); };
  for (const Task &task : plan.tasks)
    if (std::ranges::any_of(plan.operators[task.source].operands, isRouter))
      for (const Access &access : checked.accesses(task))
        if (access.writes && written.contains(access.buffer))
          written[access.buffer] += access.rows.size() * access.columns.size();

  // The half that combines turns the logits into weights in place, so it leaves nothing to reuse.
  auto follows = [&](uint32_t second, uint32_t first) {
    const Operator &before = plan.operators[first];
    const Operator &op = plan.operators[second];
    std::optional<uint32_t> router = op.operand("router");
    return router && before.kind == "experts_up" && before.operand("router") == router &&
           before.parameters.at("top_k") == op.parameters.at("top_k") &&
           checked[first].ring() == checked[second].ring() &&
           written[*router] == plan.rows * checked.program.buffers[*router].columns();
  };
  std::vector<bool> reuses;
  std::map<uint32_t, uint32_t> latest;
  for (const Task &task : plan.tasks) {
    auto [before, isFirst] = latest.try_emplace(*task.worker, task.source);
    reuses.push_back(!isFirst && follows(task.source, before->second));
    before->second = task.source;
  }
  return reuses;
}

void addExpertsKinds(TaskKinds &kinds) {
  kinds.add<ExpertsUp>("experts_up");
  kinds.add<ExpertsDown>("experts_down");
}

} // namespace mpk
