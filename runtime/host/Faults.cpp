#include "runtime/host/Faults.h"

#include "runtime/host/Numbering.h"

#include <algorithm>
#include <fmt/core.h>

namespace mpk {

std::string nameOfTask(const Program &program, uint32_t number) {
  auto [plan, index] = Numbering(program).placeOfTask(number);
  return fmt::format("task '{}'", program.plans.at(plan).taskNames()[index]);
}

std::string nameOfCounter(const Program &program, uint32_t number) {
  auto [plan, index] = Numbering(program).placeOfCounter(number);
  if (plan == program.plans.size())
    return "a counter for work stealing";
  const std::vector<std::string> &events = program.plans[plan].events;
  return index < events.size() ? fmt::format("event '{}'", events[index]) : "the end of the step";
}

std::string describe(const device::Fault &fault, const Program &program,
                     std::chrono::nanoseconds waitLimit) {
  if (fault.code == device::FaultCode::WrongPeer)
    return fmt::format(
        "workspaces[{0}] is not that of rank {0} of this module; give each process its "
        "own rank and the same model and options, and let all connect before any launches",
        fault.task);
  double seconds = std::chrono::duration<double>(waitLimit).count();
  if (fault.event == device::kStepEvent)
    return fmt::format("worker {} waited over {:g} s between two steps", fault.task, seconds);
  if (fault.event == device::kPeersEvent)
    return fmt::format("worker {} waited over {:g} s for the other GPUs between two steps",
                       fault.task, seconds);
  return fmt::format(
      "{} waited over {:g} s for {}, and {} of its signals never came{}",
      nameOfTask(program, fault.task), seconds,
      nameOfCounter(program, fault.event % (1U << device::kEventGpuShift)), fault.missingSignals,
      program.options.gpus > 1 ? "; another rank may have stalled, or not been launched" : "");
}

std::string_view causesOfNotFinite(const Program &program) {
  bool narrows = !program.options.precise &&
                 std::ranges::count(program.buffers, ElementType::F16, &Buffer::type) != 0;
  return narrows ? "either a query, key, value or activation overflowed float16, which --precise "
                   "avoids, or a weight is not finite"
                 : "check the weights, and run `mpkc doctor` if they are sound";
}

std::string describeNotFinite(const Program &program, std::string_view which) {
  return fmt::format("the logits {} are NaN or infinite; {}", which, causesOfNotFinite(program));
}

std::string describe(const device::Refusal &refusal, const Program &program, int64_t positions,
                     std::span<const device::CacheGroup> cacheGroups) {
  using enum device::RefusalCode;
  auto [code, index, value] = refusal;
  switch (code) {
  case QueryStart:
    return fmt::format("query_starts[{}] is {}; they must not fall, nor pass the number of rows",
                       index, value);
  case Position:
    return fmt::format(
        "row {} is at position {}; expected 0 to {}, and below its sequence's length", index, value,
        positions - 1);
  case PositionOrder:
    return fmt::format("row {} is at position {}, which does not follow its sequence's row before",
                       index, value);
  case Token:
    return fmt::format("token_ids[{}] is {}; expected 0 to {}", index, value,
                       program.tokenLimit() - 1);
  case TableTooShort:
    return fmt::format("the block table has no entry for position {} of sequence {}", value, index);
  case Page: {
    uint32_t group = index / device::kMaxSequences;
    return fmt::format(
        "the block table{} gives page {} to sequence {}; the cache has pages 0 to {}",
        cacheGroups.size() > 1 ? fmt::format(" of cache group {}", group) : "", value,
        index % device::kMaxSequences, cacheGroups[group].pages - 1);
  }
  case Slot:
    if (value == -1)
      return fmt::format("slot_mapping[{}] is -1 between two rows of one sequence; in a prompt's "
                         "step, padding must come before or after them",
                         index);
    return fmt::format("slot_mapping[{}] is {}, which is not where the block table puts that row",
                       index, value);
  case SharedSlot:
    return fmt::format("row {} writes a slot of the cache that sequence {} also uses in this step",
                       index, value);
  case OutputRow:
    return fmt::format("output_rows[{}] is {}, which is not a row of the step", index, value);
  case Sampling:
    return fmt::format("sampling[{}] needs a finite temperature from 0, a top_p from 0 to 1, and a "
                       "top_k from 0",
                       index);
  case NotFinite:
    if (value == 0)
      return describeNotFinite(program, fmt::format("of output {}", index));
    return fmt::format(
        "the values of '{}' of output {} are too large for the type of their tensor, or NaN; "
        "if NaN, {}",
        program.buffers[program.ports().at(value - 1)].port, index, causesOfNotFinite(program));
  case Index: {
    auto [number, task] = Numbering(program).placeOfTask(index);
    const Plan &plan = program.plans.at(number);
    return fmt::format("'{}' was given the index {}, which is outside its axis",
                       plan.operators[plan.tasks[task].source].name, value);
  }
  case None:
    break;
  }
  return "";
}

} // namespace mpk
