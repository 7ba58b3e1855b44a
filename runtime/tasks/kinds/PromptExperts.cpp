// The tasks that group a prompt's rows by expert, and that combine their results.

#include "runtime/tasks/Experts.h"
#include "runtime/tasks/Kinds.h"
#include "runtime/tasks/Team.h"
#include "runtime/tasks/TiledLinear.h"

#include <algorithm>

namespace mpk {
namespace {

const OperandType kTable{{BufferKind::Scratch}, OperandType::Elements::I32};
const OperandType kGrouped{{BufferKind::Scratch}, OperandType::Elements::Real};

struct RoutingArguments : TeamArguments {
  using TeamArguments::TeamArguments;
  int64_t experts = required("experts", between(1, device::kMaxStackedMatrices));
  int64_t topK = required("top_k", between(1, kMostTopK));
};

struct RouteArguments : RoutingArguments {
  using RoutingArguments::RoutingArguments;
  Operand router = required("router", kRows);
  Operand output = required("output", kTable);
  Operand counts = required("counts", kTable);
  bool normalises = flag("normalises");
};

class Route : public TeamOperatorOf<RouteArguments> {
public:
  explicit Route(Subject subject) : TeamOperatorOf(subject) {
    if (topK > experts)
      throw BadInput("'top_k' must be at most {}, found {}", experts, topK);
    expectShape(router, {allRows().end, experts});
    expectShape(output, {allRows().end, 2 * topK});
    expectShape(counts, {members, experts});
  }

  std::vector<Access> accesses(const Tile & /*tile*/) const override {
    return accessesOf({router}, {output, counts});
  }
  int64_t sharedBytes() const override { return 4 * experts; }

  Specialisation specialise() const override {
    return {"PromptExperts.cuh",
            "RouteTask",
            {{"kExperts", experts}, {"kTopK", topK}, {"kNormalises", normalises}}};
  }
};

struct GroupArguments : RoutingArguments {
  using RoutingArguments::RoutingArguments;
  Operand input = required("input", kRealRows);
  Operand choices = required("choices", kTable);
  Operand counts = required("counts", kTable);
  Operand output = required("output", kGrouped);
  Operand places = required("places", kTable);
  Operand blocks = required("blocks", kTable);
};

class Group : public TeamOperatorOf<GroupArguments> {
public:
  explicit Group(Subject subject) : TeamOperatorOf(subject) {
    int64_t rows = allRows().end;
    if (input->rowBytes() % 16 != 0)
      throw BadInput("'input' must have rows of a multiple of 16 bytes, found {}",
                     input->rowBytes());
    expectShape(input, {rows, input->columns()});
    expectShape(choices, {rows, 2 * topK});
    expectShape(counts, {members, experts});
    expectShape(output, {rows * topK, input->columns()});
    expectType(output, input->type);
    expectShape(places, {rows, topK});
    expectShape(blocks, {blockTableRows(rows * topK, experts), 4});
    for (const Operand &table : {choices, counts})
      requireRoutingFrom("route", table, plan, subject.users, experts, topK);
  }

  std::vector<Access> accesses(const Tile & /*tile*/) const override {
    return accessesOf({input, choices, counts}, {output, places, blocks});
  }
  int64_t sharedBytes() const override { return 8 * experts; }

  Specialisation specialise() const override {
    return {"PromptExperts.cuh",
            "GroupTask",
            {{"kExperts", experts}, {"kTopK", topK}, {"kRowBytes", input->rowBytes()}}};
  }
};

struct CombineArguments : RoutingArguments {
  using RoutingArguments::RoutingArguments;
  Operand input = required("input", kGrouped);
  Operand choices = required("choices", kTable);
  Operand places = required("places", kTable);
  Operand residual = optional("residual", kRows);
  Operand output = required("output", kRows);
};

class Combine : public TeamOperatorOf<CombineArguments> {
public:
  explicit Combine(Subject subject) : TeamOperatorOf(subject) {
    int64_t rows = allRows().end;
    expectShape(input, {rows * topK, output->columns()});
    expectType(input, ElementType::F32);
    expectShape(choices, {rows, 2 * topK});
    expectShape(places, {rows, topK});
    for (const Operand &operand : {residual, output})
      expectShape(operand, {rows, output->columns()});
    requireRoutingFrom("group", places, plan, subject.users, experts, topK);
  }

  std::vector<Access> accesses(const Tile & /*tile*/) const override {
    return accessesOf({input, choices, places, residual}, {output});
  }

  Specialisation specialise() const override {
    return {"PromptExperts.cuh",
            "CombineTask",
            {{"kTopK", topK}, {"kWidth", output->columns()}, {"kHasResidual", bool(residual)}}};
  }
};

} // namespace

void requireRoutingFrom(std::string_view kind, const Operand &table, const Plan &plan,
                        const BufferUsers &users, int64_t experts, int64_t topK) {
  auto writesIt = [&](uint32_t user) {
    const Operator &op = plan.operators[user];
    auto has = [&](const char *name, int64_t value) {
      auto found = op.parameters.find(name);
      return found != op.parameters.end() && found->second == Parameter(value);
    };
    return op.kind == kind && has("experts", experts) && has("top_k", topK) &&
           op.operand(table.role == "choices" ? "output" : table.role) == table.index;
  };
  if (std::ranges::count_if(users[table.index], writesIt) != 1)
    throw BadInput("'{}' must come from one {} operator with the same 'experts' and 'top_k'",
                   table.role, kind);
}

void addPromptExpertsKinds(TaskKinds &kinds) {
  kinds.add<Route>("route");
  kinds.add<Group>("group");
  kinds.add<Combine>("combine");
}

} // namespace mpk
