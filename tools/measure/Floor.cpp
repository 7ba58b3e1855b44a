#include "tools/measure/Floor.h"

#include "runtime/program/TargetTiming.h"
#include "runtime/tasks/Attention.h"
#include "tools/measure/Routing.h"

#include <algorithm>

namespace mpk {
namespace {

/// Each of four tensor cores does 16 by 8 by 16 multiplications and additions.
constexpr double kFlopsPerMmaOfSm = 4 * 2 * 16 * 8 * 16;

int64_t flopsOf(const Program &program, const Operator &op, const StepShape &shape) {
  auto buffer = [&](const char *role) -> const Buffer & {
    return program.buffers[op.operand(role).value()];
  };
  if (op.kind == "attention") {
    int64_t pairs = 0;
    for (int64_t position = shape.positions.begin; position < shape.positions.end; ++position)
      pairs += seenPositions(op, position + 1);
    return 4 * shape.sequences * pairs * buffer("query").columns();
  }
  if (op.kind != "linear" && !op.operand("router"))
    return 0;
  int64_t perRow = 2 * buffer("weight").rows() * buffer("weight").columns();
  if (op.operand("router"))
    return shape.rows() * (perRow / op.integer("experts") * op.integer("top_k"));
  bool isHead = buffer("output").kind == BufferKind::Output ||
                (op.parameters.contains("on_output_rows") && op.integer("on_output_rows"));
  return (isHead ? shape.outputs : shape.rows()) * perRow * (op.operand("gate") ? 2 : 1);
}

std::vector<Work> withoutCaches(const Program &program, const Plan &plan, const StepShape &shape) {
  ExpertUse use(program, shape.rows());
  std::set<uint32_t> counted;
  std::vector<Work> all;
  for (const Operator &op : plan.operators) {
    Work &work = all.emplace_back(0, flopsOf(program, op, shape));
    for (const auto &[role, index] : op.operands) {
      const Buffer &buffer = program.buffers[index];
      int64_t bytes = buffer.rows() * buffer.rowBytes();
      if (buffer.kind == BufferKind::Weight && op.kind != "embedding" &&
          counted.insert(index).second)
        work.bytes += op.operand("router") ? bytes / op.integer("experts") * use.of(op) : bytes;
    }
  }
  return all;
}

Work workOfNetwork(const Program &program) {
  CheckedProgram checked(program);
  const CheckedPlan &plan = checked.mainPlan();
  Work work;
  for (uint32_t index = 0; index < plan.plan.operators.size(); ++index) {
    work.bytes += plan[index].streamedBytes(plan[index].extent(), 0);
    const Operator &op = plan.plan.operators[index];
    if (op.kind != "product" && op.kind != "formula_linear")
      continue;
    const Buffer &output = program.buffers[op.operand("output").value()];
    for (const auto &[name, value] : plan[index].specialise().config)
      if (name == "kDepth")
        work.flops += 2 * output.rows() * output.columns() * std::get<int64_t>(value);
  }
  work.bytes = std::min(work.bytes, program.bytesOfKind(BufferKind::Weight)) +
               program.bytesOfKind(BufferKind::Input) + program.bytesOfKind(BufferKind::Output);
  return work;
}

} // namespace

Work sumOf(std::span<const Work> parts) {
  Work sum;
  for (Work part : parts)
    sum = {sum.bytes + part.bytes, sum.flops + part.flops};
  return sum;
}

std::vector<Work> workByOperator(const Program &program, const Plan &plan, const StepShape &shape) {
  std::vector<Work> all = withoutCaches(program, plan, shape);
  for (size_t source = 0; source < all.size(); ++source)
    for (const auto &[role, index] : plan.operators[source].operands)
      if (const Buffer &cache = program.buffers[index]; cache.kind == BufferKind::Cache)
        all[source].bytes += shape.sequences *
                             seenPositions(plan.operators[source], shape.positions.end) *
                             cache.rows() * cache.rowBytes();
  return all;
}

int64_t streamedWeightBytes(const Program &program) { return workOfPrompt(program, 1).bytes; }

Work workOfStep(const Program &program, Workload workload) {
  return program.isNetwork
             ? workOfNetwork(program)
             : sumOf(workByOperator(program, program.mainPlan(), StepShape::of(workload)));
}

Work workOfPrompt(const Program &program, int64_t tokens) {
  // It makes its own keys and values, which need not come from memory.
  return sumOf(withoutCaches(program, program.mainPlan(), {1, {0, tokens}, 1}));
}

int64_t coldBytesOf(const Target &card) { return 8 * static_cast<int64_t>(timingOf(card).l2Bytes); }

std::optional<Floor> Floor::of(Work work, const Target &card) {
  if (card.gigabytesPerSecond == 0)
    return std::nullopt;
  vgpu::Timing timing = timingOf(card);
  auto bytes = static_cast<double>(work.bytes);
  double cold = bytes / timing.dramGigabytesPerSecond / 1e3;
  // A long stream drives out all that it leaves, so the allowance fades instead of jumping.
  double kept =
      timing.l2Bytes * std::clamp(2 - bytes / static_cast<double>(coldBytesOf(card)), 0.0, 1.0);
  double warm = std::max((bytes - kept) / timing.dramGigabytesPerSecond,
                         bytes / timing.l2GigabytesPerSecond) /
                1e3;
  // One SM alone is slower than DRAM, and several must signal at least once. So L2 gains nothing
  // for work that DRAM gives sooner than that.
  double signal = (timing.fenceCycles + timing.atomicCycles) / timing.clockMegahertz;
  // A target file may give a peak below what its tensor cores are modelled to do.
  double flopsPerMicrosecond =
      std::max(timing.tensorTeraflops * 1e6, kFlopsPerMmaOfSm * static_cast<double>(card.smCount) *
                                                 timing.clockMegahertz / timing.mmaIntervalCycles);
  return Floor{std::min(cold, std::max(warm, signal)),
               static_cast<double>(work.flops) / flopsPerMicrosecond};
}

} // namespace mpk
