// Two scratch buffers share bytes only if the schedule already puts every use of one before every
// use of the other, so saving memory never adds a wait.

#include "passes/Passes.h"
#include "passes/task/Ordering.h"
#include "passes/task/ProgramIr.h"
#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/Teams.h"

namespace mpk {

#define GEN_PASS_DEF_PLANMEMORY
#include "passes/Passes.h.inc"

namespace {

/// When a buffer is in use, in one form of step.
struct Lifetime {
  /// What has ended before any use starts.
  Ordering::Clock beforeAll;
  /// What must have ended for all uses to be over.
  Ordering::Clock afterAll;

  bool isApartFrom(const Lifetime &other) const {
    return Ordering::isWithin(afterAll, other.beforeAll) ||
           Ordering::isWithin(other.afterAll, beforeAll);
  }
};

std::vector<Lifetime> lifetimesOfBuffers(const Program &program, const Operations &operations,
                                         const Ordering &ordering) {
  Lifetime unused{Ordering::Clock(program.options.workers, UINT32_MAX), ordering.zero()};
  std::vector<Lifetime> lifetimes(program.buffers.size(), unused);
  for (uint32_t task = 0; task < program.tasks.size(); ++task) {
    if (!ordering.isActive(task))
      continue;
    for (const Access &access : operations.accesses(program.tasks[task])) {
      if (program.buffers[access.buffer].kind != BufferKind::Scratch)
        continue;
      Lifetime &lifetime = lifetimes[access.buffer];
      std::ranges::transform(lifetime.beforeAll, ordering.atStart(task), lifetime.beforeAll.begin(),
                             std::ranges::min);
      ordering.markEnded(task, lifetime.afterAll);
    }
  }
  return lifetimes;
}

int64_t firstFit(std::vector<Range> taken, int64_t bytes) {
  std::ranges::sort(taken, {}, &Range::begin);
  int64_t offset = 0;
  for (Range range : taken)
    if (range.overlaps({offset, offset + bytes}))
      offset = roundUp(range.end, kScratchAlignment);
  return offset;
}

void planMemory(LocatedProgram &located, const Operations &operations) {
  Program &program = located.program;
  std::vector<std::vector<Lifetime>> forms;
  for (const Ordering &ordering : Ordering::ofAllForms(program, operations))
    forms.push_back(lifetimesOfBuffers(program, operations, ordering));

  Teams teams(program, operations);
  std::vector<uint32_t> planned;
  for (uint32_t index = 0; index < program.buffers.size(); ++index) {
    Buffer &buffer = program.buffers[index];
    if (buffer.kind != BufferKind::Scratch)
      continue;
    std::vector<Range> taken;
    for (uint32_t other : planned) {
      const Buffer &earlier = program.buffers[other];
      if (!teams.mayShareBytes(index, other) || !llvm::all_of(forms, [&](const auto &form) {
            return form[index].isApartFrom(form[other]);
          }))
        taken.push_back({*earlier.offset, *earlier.offset + earlier.bytes()});
    }
    buffer.offset = firstFit(std::move(taken), buffer.bytes());
    planned.push_back(index);
  }
}

struct PlanMemory : impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    if (failed(rewriteProgram(getOperation(), planMemory)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mpk
