#include "runtime/api/Statistics.h"

#include "runtime/host/Footprint.h"
#include "runtime/tasks/Operations.h"

namespace mpk {

nlohmann::ordered_json statisticsOf(const Program &program, const Kernel *kernel) {
  Operations operations(program);
  nlohmann::ordered_json statistics = {
      {"target", program.options.target.name},
      {"tasks", program.tasks.size()},
      {"events", program.events.size()},
      {"workers", program.options.workers},
      {"tensor_parallel", program.options.gpus},
      {"loads", operations.ring() ? "ring" : "direct"},
      {"shared_bytes", operations.sharedBytes() + sizeof(device::WorkerState)}};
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
