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
    auto verify = [&](LocatedProgram &located, const Operations &operations) {
      Finding finding = verifyProgram(located.program, operations);
      if (!finding.isSafe())
        report(finding, located);
    };
    if (failed(inspectProgram(getOperation(), verify)))
      signalPassFailure();
  }

  void report(const Finding &finding, const LocatedProgram &located) {
    mlir::InFlightDiagnostic error =
        emitError(finding.notes.empty() ? getOperation().getLoc()
                                        : located.taskOrigins[finding.notes.front().task].location);
    error << toString(finding.verdict) << ": " << finding.message;
    std::vector<std::string> names = located.program.taskNames();
    for (const Finding::Note &note : finding.notes)
      error.attachNote(located.taskOrigins[note.task].location)
          << fmt::format("'{}' {}", names[note.task], note.message);
    signalPassFailure();
  }
};

} // namespace
} // namespace mpk
