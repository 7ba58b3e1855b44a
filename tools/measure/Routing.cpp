#include "tools/measure/Routing.h"

#include "runtime/host/Numbering.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace mpk {
namespace {

/// Logits for all rows of `router`, of which the first `rows` choose `used` experts between them.
std::vector<float> drawLogits(const Buffer &router, int64_t topK, int64_t rows, int64_t used) {
  std::mt19937_64 random(used);
  std::vector<int64_t> experts(router.columns());
  std::iota(experts.begin(), experts.end(), 0);
  int64_t pitch = router.pitch() / bytesOf(router.type);
  for (;;) {
    std::vector<float> logits(router.rows() * pitch);
    std::set<int64_t> chosen;
    for (int64_t row = 0; row < router.rows(); ++row)
      for (int64_t rank = 0; rank < topK; ++rank) {
        std::swap(experts[rank], experts[rank + random() % (experts.size() - rank)]);
        logits[row * pitch + experts[rank]] = 1;
        if (row < rows)
          chosen.insert(experts[rank]);
      }
    if (std::ssize(chosen) == used)
      return logits;
  }
}

} // namespace

ExpertUse::ExpertUse(const Program &program, int64_t rows) : rowCount(rows) {
  addLayersOf(program.mainPlan());
  if (const Plan *plan = program.promptPlan())
    addLayersOf(*plan);
}

void ExpertUse::addLayersOf(const Plan &plan) {
  std::map<uint32_t, int64_t> byRouter;
  double expected = 0;
  int64_t total = 0;
  for (const Operator &op : plan.operators) {
    std::optional<uint32_t> router = op.operand("router");
    if (!router)
      continue;
    auto [count, isNew] = byRouter.try_emplace(*router);
    if (isNew) {
      auto experts = static_cast<double>(op.integer("experts"));
      double missed = 1 - static_cast<double>(op.integer("top_k")) / experts;
      double own = experts * (1 - std::pow(missed, rowCount));
      expected += own;
      count->second = std::llround(
          std::clamp(expected - static_cast<double>(total), std::floor(own), std::ceil(own)));
      total += count->second;
      meanCount = static_cast<double>(total) / static_cast<double>(byRouter.size());
    }
    byOperator[op.name] = count->second;
  }
}

int64_t ExpertUse::of(const Operator &op) const {
  return op.operand("router") ? byOperator.at(op.name) : 0;
}

ImposedRouting::ImposedRouting(const Instance &instance, const ExpertUse &use, StepKind kind)
    : redirected(instance.linkedQueues()) {
  const Device &device = instance.device();
  if (!use.mean() || device.gpu().isChecked)
    return;
  const Program &program = instance.program();
  CheckedProgram checked(program);
  Numbering numbering(program);
  bool isPrompt = kind == StepKind::Prompt && program.promptPlan();
  for (device::TaskDescriptor &entry : redirected.descriptors) {
    auto [planIndex, task] = numbering.placeOfTask(entry.id);
    const CheckedPlan &plan = checked.plans()[planIndex];
    uint32_t source = plan.plan.tasks[task].source;
    const Operator &op = plan.plan.operators[source];
    std::optional<uint32_t> router = op.operand("router");
    if (!router || entry.kind == device::kRelayKind || plan.plan.isPrompt != isPrompt)
      continue;
    int64_t topK = op.integer("top_k");
    auto [table, isNew] = tables.try_emplace({op.integer("experts"), topK, use.of(op)});
    if (isNew)
      table->second = DeviceMemory::holding(
          device, drawLogits(program.buffers[*router], topK, use.rows(), use.of(op)));
    const auto &roles = plan[source].signature().operands;
    auto slot = std::ranges::find(roles, "router", &Signature::Entry<OperandType>::name);
    entry.address[slot - roles.begin()] = table->second.address();
  }
  device.write(instance.launchParams().descriptors, redirected.descriptors.data(),
               redirected.descriptors.size() * sizeof(device::TaskDescriptor));
}

} // namespace mpk
