#include "runtime/api/Statistics.h"

#include "runtime/host/Footprint.h"
#include "runtime/tasks/CheckedProgram.h"

namespace mpk {

nlohmann::ordered_json statisticsOf(const Program &program, const Kernel *kernel) {
  CheckedProgram checked(program);
  nlohmann::ordered_json statistics = {
      {"target", program.options.target.name},
      {"tasks", program.mainPlan().tasks.size()},
      {"events", program.mainPlan().events.size()},
      {"workers", program.options.workers},
      {"tensor_parallel", program.options.gpus},
      {"loads", checked.ring() ? "ring" : "direct"},
      {"shared_bytes", checked.sharedBytes() + sizeof(device::WorkerState)}};
  for (const Plan &plan : program.plans)
    if (!program.isNetwork)
      statistics["plans"].push_back({{"rows", plan.rows},
                                     {"is_prompt", plan.isPrompt},
                                     {"tasks", plan.tasks.size()},
                                     {"events", plan.events.size()}});
  if (kernel) {
    statistics["registers"] = kernel->resources.registers;
    statistics["spill_bytes"] = kernel->resources.spillBytes;
    statistics["stack_bytes"] = kernel->resources.stackBytes;
  }
  return statistics;
}

std::optional<std::string> warningOfOversize(const Program &program) {
  std::optional<std::string> oversize = describeOversize(program);
  return oversize ? "warning: this model cannot be loaded: " + *oversize : oversize;
}

} // namespace mpk
