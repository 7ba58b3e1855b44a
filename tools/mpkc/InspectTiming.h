#ifndef MPK_TOOLS_MPKC_INSPECTTIMING_H
#define MPK_TOOLS_MPKC_INSPECTTIMING_H

#include "tools/mpkc/Bench.h"

namespace mpk::cli {

/// The step that a page shows.
struct InspectedStep {
  Workload workload;
  /// In GB/s, or 0 where it is not known.
  int64_t readRate = 0;
  /// One for each GPU, or none if the step was not timed.
  std::vector<Trace> traces = {};
  /// `measured` or `modelled`, and on what.
  std::string timing = {};
  std::string gpu = {};
  /// Sentences on how the times were taken, or on why there are none.
  std::vector<std::string> notes = {};
};

InspectedStep untimedStep(const Program &program, Workload workload, std::string_view reason);

/// Traces the workload's step. A model that has no step to run is left untimed, with a warning.
InspectedStep timedStep(BenchSetup &setup, const Arguments &arguments);

} // namespace mpk::cli

#endif
