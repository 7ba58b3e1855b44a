#include "passes/Passes.h"
#include "passes/task/ProgramIr.h"

namespace mpk {

#define GEN_PASS_DEF_PRINTREGIONS
#include "passes/Passes.h.inc"

namespace {

void printRegions(LocatedProgram &located, const Operations &operations) {
  for (auto [task, origin] : llvm::zip(located.program.tasks, located.taskOrigins)) {
    std::string text;
    for (const Access &access : operations.accesses(task))
      text += fmt::format("{}{} {}[{}:{}, {}:{}]", text.empty() ? "" : ", ",
                          access.writes ? "writes" : "reads",
                          located.program.buffers[access.buffer].name, access.rows.begin,
                          access.rows.end, access.columns.begin, access.columns.end);
    if (int64_t position = operations.activeFrom(task); position > 0)
      text += fmt::format(", from position {}", position);
    emitRemark(origin.location, text);
  }
}

struct PrintRegions : impl::PrintRegionsBase<PrintRegions> {
  void runOnOperation() override {
    markAllAnalysesPreserved();
    if (failed(inspectProgram(getOperation(), printRegions)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mpk
