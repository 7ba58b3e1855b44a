#include "runtime/vgpu/instructions/Instructions.h"
#include "runtime/vgpu/machine/Warp.h"

namespace mpk::vgpu {
namespace {

const Op *runBranch(Warp &warp, const Op *op, Mask lanes) {
  return warp.branch(op, op + op->immediate, lanes);
}

const Op *runIndirectBranch(Warp &warp, const Op *op, Mask lanes) {
  const std::vector<S64> &table = warp.launch.kernel.branchTables[op->immediate];
  const Row &indices = warp.source(op->operands[0]);
  while (lanes) {
    U32 index = indices[std::countr_zero(lanes)];
    if (index >= table.size())
      warp.fault(op, lanes, CUDA_ERROR_INVALID_PC,
                 fmt::format("branch to target {} of {}", index, table.size()));
    Mask alike = 0;
    for (int lane = 0; lane < kWarpSize; ++lane)
      alike |= Mask(indices[lane] == index) << lane;
    warp.divert(op, op + table[index], lanes & alike);
    lanes &= ~alike;
  }
  return warp.leave(op);
}

const Op *runExit(Warp &warp, const Op *op, Mask lanes) { return warp.exit(op, lanes); }

const Op *runTrap(Warp &warp, const Op *op, Mask lanes) {
  warp.fault(op, lanes, CUDA_ERROR_LAUNCH_FAILED, "the kernel trapped");
}

const Op *runSleep(Warp &warp, const Op *op, Mask) {
  warp.notePoll(op);
  return op + 1;
}

void decodeBranch(Emitter &emitter) {
  bool isIndirect = emitter.has("brx");
  emitter.expectOperands(1 + isIndirect);
  DraftOp &branch = isIndirect ? emitter.emit(runIndirectBranch, {}, {emitter.source(0, kB32)})
                               : emitter.emit(runBranch, {}, {});
  branch.targets = emitter.branchTargets(isIndirect, isIndirect);
  branch.isIndirect = isIndirect;
  branch.endsPath = true;
}

Decode ending(Handler handler) {
  return [=](Emitter &emitter) {
    emitter.expectOperands(0);
    emitter.emit(handler, {}, {}).endsPath = true;
  };
}

} // namespace

void addControlForms(Forms &forms) {
  forms.add("bra.uni?", decodeBranch);
  forms.add("brx.idx.uni?", decodeBranch);
  forms.add("ret.uni?", ending(runExit));
  forms.add("exit", ending(runExit));
  forms.add("trap|brkpt", ending(runTrap));
  forms.add("nanosleep.u32", [](Emitter &emitter) {
    emitter.expectOperands(1);
    emitter.emit(runSleep, {}, {emitter.source(0, kB32)});
  });
}

} // namespace mpk::vgpu
