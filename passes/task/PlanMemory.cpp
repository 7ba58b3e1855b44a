// Two scratch buffers share bytes only if each plan already puts every use of one before every
// use of the other, so saving memory never adds a wait.

#include "passes/Passes.h"
#include "passes/task/Ordering.h"
#include "passes/task/ProgramIr.h"
#include "runtime/tasks/WorkStealing.h"
#include "support/Arithmetic.h"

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

  void include(const Lifetime &other) {
    std::ranges::transform(beforeAll, other.beforeAll, beforeAll.begin(), std::ranges::min);
    Ordering::join(afterAll, other.afterAll);
  }
};

/// For each buffer, its lifetime in one form of step.
std::vector<Lifetime> lifetimesOfBuffers(const CheckedPlan &checked, const Ordering &ordering) {
  const Program &program = checked.program;
  const Plan &plan = checked.plan;
  Lifetime unused{Ordering::Clock(program.options.workers, UINT32_MAX), ordering.zero()};
  std::vector<Lifetime> lifetimes(program.buffers.size(), unused);
  for (uint32_t task = 0; task < plan.tasks.size(); ++task) {
    if (!ordering.isActive(task))
      continue;
    for (const Access &access : checked.accesses(plan.tasks[task])) {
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

/// Those of all plans.
using Forms = std::vector<std::vector<Lifetime>>;

/// Those of the prompt plan alone, or else the others.
std::vector<uint32_t> buffersOfKind(const Program &program, BufferKind kind, bool ofPrompts) {
  std::vector<bool> isPrompts = program.promptBuffers();
  std::vector<uint32_t> found;
  for (uint32_t index = 0; index < program.buffers.size(); ++index)
    if (program.buffers[index].kind == kind && isPrompts[index] == ofPrompts)
      found.push_back(index);
  return found;
}

int64_t endOfOffsets(const Program &program) {
  return roundUp(std::max(program.arenaBytes(), program.spanOf(BufferKind::Inbox).end),
                 kScratchAlignment);
}

/// The buffers that have the same bytes. Layers repeat, so their number does not grow with depth.
struct Sharers {
  std::vector<uint32_t> buffers;
  /// For each form of step, a lifetime that includes theirs.
  std::vector<Lifetime> lifetimes;
};

/// Gives each buffer the first offset from `start` on that it may share with all who have it.
void fitAll(Program &program, const Forms &forms, const std::vector<uint32_t> &buffers,
            int64_t start, llvm::function_ref<bool(const Sharers &, uint32_t)> mayShare) {
  std::map<std::pair<int64_t, int64_t>, Sharers> byBytes;
  for (uint32_t index : buffers) {
    Buffer &buffer = program.buffers[index];
    int64_t offset = start;
    for (const auto &[bytes, sharers] : byBytes)
      if (Range{bytes.first, bytes.second}.overlaps({offset, offset + buffer.bytes()}) &&
          !mayShare(sharers, index))
        offset = roundUp(bytes.second, kScratchAlignment);
    buffer.offset = offset;
    Sharers &sharers = byBytes[{offset, offset + buffer.bytes()}];
    sharers.buffers.push_back(index);
    for (size_t form = 0; form < forms.size(); ++form)
      if (sharers.buffers.size() == 1)
        sharers.lifetimes.push_back(forms[form][index]);
      else
        sharers.lifetimes[form].include(forms[form][index]);
  }
}

void planScratch(Program &program, const CheckedProgram &checked, const Forms &forms,
                 bool ofPrompts) {
  std::vector<WorkStealing> byPlan(checked.plans().begin(), checked.plans().end());
  auto mayShare = [&](const Sharers &sharers, uint32_t buffer) {
    return llvm::all_of(byPlan,
                        [&](const WorkStealing &stealing) {
                          return stealing.mayShareBytes(sharers.buffers.front(), buffer);
                        }) &&
           llvm::all_of(llvm::zip(forms, sharers.lifetimes), [&](const auto &pair) {
             const auto &[form, all] = pair;
             return all.isApartFrom(form[buffer]) ||
                    llvm::all_of(llvm::reverse(sharers.buffers), [&](uint32_t other) {
                      return form[other].isApartFrom(form[buffer]);
                    });
           });
  };
  fitAll(program, forms, buffersOfKind(program, BufferKind::Scratch, ofPrompts),
         endOfOffsets(program), mayShare);
}

/// Numbers the exchanges of a step: all inboxes of one are done with before any of the next is
/// used.
std::map<uint32_t, int> exchangesOf(const std::vector<uint32_t> &inboxes, const Forms &forms) {
  std::vector<bool> startsExchange(inboxes.size(), true);
  for (const std::vector<Lifetime> &form : forms) {
    std::vector<Lifetime> fromHere = {form[inboxes.back()]};
    for (uint32_t inbox : llvm::reverse(llvm::drop_end(inboxes))) {
      fromHere.push_back(fromHere.back());
      fromHere.back().include(form[inbox]);
    }
    Lifetime before = form[inboxes.front()];
    for (size_t place = 1; place < inboxes.size(); before.include(form[inboxes[place++]]))
      if (!before.precedes(fromHere[inboxes.size() - 1 - place]))
        startsExchange[place] = false;
  }
  std::map<uint32_t, int> exchanges;
  int exchange = -1;
  for (size_t place = 0; place < inboxes.size(); ++place)
    exchanges[inboxes[place]] = exchange += startsExchange[place];
  return exchanges;
}

/// A GPU knows that its peers have read an inbox only once a later exchange is over. So two inboxes
/// share bytes if an exchange comes between them, both in the step and on the way into the next.
void planInboxes(Program &program, const Forms &forms, bool ofPrompts) {
  std::vector<uint32_t> inboxes = buffersOfKind(program, BufferKind::Inbox, ofPrompts);
  if (inboxes.empty())
    return;
  std::map<uint32_t, int> exchanges = exchangesOf(inboxes, forms);
  int last = exchanges[inboxes.back()];
  fitAll(program, forms, inboxes, endOfOffsets(program),
         [&](const Sharers &sharers, uint32_t inbox) {
           return exchanges[inbox] - exchanges[sharers.buffers.back()] > 1 &&
                  exchanges[inbox] - exchanges[sharers.buffers.front()] < last;
         });
}

void planMemory(LocatedProgram &located, const CheckedProgram &checked) {
  Program &program = located.program;
  Forms forms;
  for (const CheckedPlan &plan : checked.plans())
    for (const Ordering &ordering : Ordering::ofAllForms(plan))
      forms.push_back(lifetimesOfBuffers(plan, ordering));
  for (Buffer &buffer : program.buffers)
    buffer.offset.reset();
  // The prompt plan's come last, so that decode's do not depend on them.
  for (bool ofPrompts : {false, true}) {
    planScratch(program, checked, forms, ofPrompts);
    planInboxes(program, forms, ofPrompts);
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
