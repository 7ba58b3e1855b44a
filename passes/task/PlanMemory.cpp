// Two scratch buffers share bytes only if the schedule already puts every use of one before every
// use of the other, so saving memory never adds a wait.

#include "passes/Passes.h"
#include "passes/task/Ordering.h"
#include "passes/task/ProgramIr.h"
#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/Teams.h"

#include <llvm/ADT/BitVector.h>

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

  bool precedes(const Lifetime &other) const {
    return Ordering::isWithin(afterAll, other.beforeAll);
  }
  bool isApartFrom(const Lifetime &other) const { return precedes(other) || other.precedes(*this); }
};

std::vector<Lifetime> lifetimesOfBuffers(const Program &program, const Operations &operations,
                                         const Ordering &ordering) {
  Lifetime unused{Ordering::Clock(program.options.workers, UINT32_MAX), ordering.zero()};
  std::vector<Lifetime> lifetimes(program.buffers.size(), unused);
  for (uint32_t task = 0; task < program.tasks.size(); ++task) {
    if (!ordering.isActive(task))
      continue;
    for (const Access &access : operations.accesses(program.tasks[task])) {
      if (!program.buffers[access.buffer].isPlanned())
        continue;
      Lifetime &lifetime = lifetimes[access.buffer];
      std::ranges::transform(lifetime.beforeAll, ordering.atStart(task), lifetime.beforeAll.begin(),
                             std::ranges::min);
      ordering.markEnded(task, lifetime.afterAll);
    }
  }
  return lifetimes;
}

using Forms = std::vector<std::vector<Lifetime>>;

std::vector<uint32_t> buffersOfKind(const Program &program, BufferKind kind) {
  std::vector<uint32_t> found;
  for (uint32_t index = 0; index < program.buffers.size(); ++index)
    if (program.buffers[index].kind == kind)
      found.push_back(index);
  return found;
}

/// Gives each buffer the first offset from `start` on that it may share with all who have it.
/// `mayShare` takes places in `buffers`, the earlier first.
void fitAll(Program &program, const std::vector<uint32_t> &buffers, int64_t start,
            llvm::function_ref<bool(size_t, size_t)> mayShare) {
  for (size_t place = 0; place < buffers.size(); ++place) {
    std::vector<Range> taken;
    for (size_t other = 0; other < place; ++other)
      if (const Buffer &earlier = program.buffers[buffers[other]]; !mayShare(other, place))
        taken.push_back({*earlier.offset, *earlier.offset + earlier.bytes()});
    std::ranges::sort(taken, {}, &Range::begin);
    Buffer &buffer = program.buffers[buffers[place]];
    int64_t offset = start;
    for (Range range : taken)
      if (range.overlaps({offset, offset + buffer.bytes()}))
        offset = roundUp(range.end, kScratchAlignment);
    buffer.offset = offset;
  }
}

/// A GPU knows that its peers have read an inbox only once a later exchange is over. So two inboxes
/// share bytes if a third comes between them, both in the step and on the way into the next.
void planInboxes(Program &program, const Forms &forms) {
  std::vector<uint32_t> inboxes = buffersOfKind(program, BufferKind::Inbox);
  std::vector<llvm::BitVector> earlier(inboxes.size(), llvm::BitVector(inboxes.size()));
  std::vector<llvm::BitVector> later = earlier;
  for (size_t first = 0; first < inboxes.size(); ++first)
    for (size_t second = first + 1; second < inboxes.size(); ++second)
      if (llvm::all_of(forms, [&](const auto &form) {
            return form[inboxes[first]].precedes(form[inboxes[second]]);
          })) {
        later[first].set(second);
        earlier[second].set(first);
      }
  fitAll(program, inboxes, roundUp(program.arenaBytes(), kScratchAlignment),
         [&](size_t first, size_t second) {
           return later[first].anyCommon(earlier[second]) &&
                  (earlier[first].any() || later[second].any());
         });
}

void planMemory(LocatedProgram &located, const Operations &operations) {
  Program &program = located.program;
  Forms forms;
  for (const Ordering &ordering : Ordering::ofAllForms(program, operations))
    forms.push_back(lifetimesOfBuffers(program, operations, ordering));

  Teams teams(program, operations);
  std::vector<uint32_t> scratch = buffersOfKind(program, BufferKind::Scratch);
  fitAll(program, scratch, 0, [&](size_t first, size_t second) {
    return teams.mayShareBytes(scratch[first], scratch[second]) &&
           llvm::all_of(forms, [&](const auto &form) {
             return form[scratch[first]].isApartFrom(form[scratch[second]]);
           });
  });
  planInboxes(program, forms);
}

struct PlanMemory : impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    if (failed(rewriteProgram(getOperation(), planMemory)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mpk
