#include "passes/Passes.h"
#include "passes/task/ProgramIr.h"

namespace mpk {

#define GEN_PASS_DEF_PRINTREGIONS
#include "passes/Passes.h.inc"

namespace {

void printRegions(const CheckedPlan &checked, const PlanOrigins &origins) {
  for (auto [task, origin] : llvm::zip(checked.plan.tasks, origins.tasks)) {
    std::string text;
    for (const Access &access : checked.accesses(task))
      text += fmt::format("{}{} {}[{}:{}, {}:{}]", text.empty() ? "" : ", ",
                          access.writes ? "writes" : "reads",
                          checked.program.buffers[access.buffer].name, access.rows.begin,
                          access.rows.end, access.columns.begin, access.columns.end);
    if (int64_t position = checked.activeFrom(task); position > 0)
      text += fmt::format(", from position {}", position);
    emitRemark(origin.location, text);
  }
}

struct PrintRegions : impl::PrintRegionsBase<PrintRegions> {
  void runOnOperation() override {
    markAllAnalysesPreserved();
    auto print = [](LocatedProgram &located, const CheckedProgram &checked) {
      for (const CheckedPlan &plan : checked.plans())
        printRegions(plan, located.planOrigins[plan.index]);
    };
    if (failed(inspectProgram(getOperation(), print)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mpk
