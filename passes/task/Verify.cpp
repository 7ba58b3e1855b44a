#include "passes/Passes.h"
#include "passes/task/ProgramIr.h"
#include "runtime/tasks/Proof.h"

namespace mpk {

#define GEN_PASS_DEF_VERIFY
#include "passes/Passes.h.inc"

namespace {

struct Verify : impl::VerifyBase<Verify> {
  void runOnOperation() override {
    markAllAnalysesPreserved();
    auto verify = [&](LocatedProgram &located, const CheckedProgram &checked) {
      for (const CheckedPlan &plan : checked.plans())
        if (Finding finding = verifyPlan(plan); !finding.isSafe())
          return report(finding, plan.plan, located.planOrigins[plan.index]);
    };
    if (failed(inspectProgram(getOperation(), verify)))
      signalPassFailure();
  }

  void report(const Finding &finding, const Plan &plan, const PlanOrigins &origins) {
    mlir::InFlightDiagnostic error =
        emitError(finding.notes.empty() ? origins.self.location
                                        : origins.tasks[finding.notes.front().task].location);
    error << toString(finding.verdict) << ": " << finding.message;
    std::vector<std::string> names = plan.taskNames();
    for (const Finding::Note &note : finding.notes)
      error.attachNote(origins.tasks[note.task].location)
          << fmt::format("'{}' {}", names[note.task], note.message);
    signalPassFailure();
  }
};

} // namespace
} // namespace mpk
