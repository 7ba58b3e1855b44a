#include "runtime/vgpu/machine/Warp.h"

#include "runtime/vgpu/machine/Block.h"

#include <algorithm>

namespace mpk::vgpu {

Warp::Warp(Block &block, U32 index, const WarpMemory &memory)
    : WarpMemory(memory), block(block), launch(block.launch), checker(block.checker), index(index) {
  U64 threads = volume(launch.blockSize) - U64(index) * kWarpSize;
  live = threads >= kWarpSize ? kAllLanes : (Mask(1) << threads) - 1;
  paths.push_back({launch.kernel.ops.data(), live});
  products.registers.resize(launch.kernel.watchedRegisters);
}

U64 Warp::run(U64 budget) {
  barrier = nullptr;
  wakePollingPaths();

  U64 left = budget;
  while (left != 0 && live != 0 && !barrier) {
    const Op *op = resume();
    if (!op) {
      if (std::ranges::count(paths, Path::Polling, &Path::state) != 0)
        break;
      meetAcrossOps();
      continue;
    }
    const Mask *guards = predicates;
    const Mask pathLanes = active;
    do {
      Mask lanes = pathLanes & guards[op->guard];
      op = lanes ? op->run(*this, op, lanes) : op + 1;
    } while (--left != 0 && op && op->rank < rankLimit);
    if (op)
      park({op, active});
  }
  return budget - left;
}

/// Returns whether there were any.
bool Warp::wakePollingPaths() {
  bool found = false;
  for (Path &path : paths) {
    if (path.state == Path::Polling) {
      path.state = Path::Ready;
      found = true;
    }
  }
  return found;
}

/// Makes the ready path of lowest rank the active one.
const Op *Warp::resume() {
  Path *lowest = nullptr;
  rankLimit = kNoRank;
  for (Path &path : paths) {
    if (path.state != Path::Ready)
      continue;
    if (lowest)
      rankLimit = std::min(rankLimit, std::max(lowest->op->rank, path.op->rank));
    if (!lowest || path.op->rank < lowest->op->rank)
      lowest = &path;
  }
  if (!lowest)
    return nullptr;
  const Op *op = lowest->op;
  active = lowest->lanes;
  *lowest = paths.back();
  paths.pop_back();
  return op;
}

void Warp::park(const Path &path) {
  auto same = std::ranges::find(paths, path.op, &Path::op);
  if (same == paths.end())
    return paths.push_back(path);
  same->lanes |= path.lanes;
  // Lanes that waited here try again with the newcomers.
  same->state = path.state == Path::Polling ? Path::Polling : Path::Ready;
}

void Warp::divert(const Op *op, const Op *target, Mask lanes) {
  bool polls = closesPollingLoop(op, target);
  if (polls) {
    pollRank = kNoRank;
    hasPolledAgain = false;
  }
  park({target, lanes, polls ? Path::Polling : Path::Ready});
  active &= ~lanes;
}

const Op *Warp::leave(const Op *op) {
  if (active)
    park({op + 1, active});
  return nullptr;
}

const Op *Warp::exit(const Op *op, Mask lanes) {
  live &= ~lanes;
  active &= ~lanes;
  for (Path &path : paths)
    if (path.state != Path::Polling)
      path.state = Path::Ready;
  return leave(op);
}

void Warp::wait(const Op *op, Mask lanes, Mask members, bool isAligned) {
  if (isAligned && lanes != active)
    fault(op, lanes, CUDA_ERROR_ILLEGAL_INSTRUCTION,
          fmt::format("divergent .aligned instruction: its guard holds in lanes {:#010x} only",
                      lanes));
  park({op, lanes, isAligned ? Path::WaitingAligned : Path::Waiting, members});
  active &= ~lanes;
  leave(op);
}

/// Every path waits. Those at different ops of one kind may be waiting for each other.
void Warp::meetAcrossOps() {
  for (const Path &first : paths) {
    std::vector<Path> group;
    Mask lanes = 0;
    Mask members = 0;
    for (const Path &path : paths) {
      if (path.state == Path::Waiting && path.op->run == first.op->run &&
          path.op->mode == first.op->mode && (path.lanes & first.members)) {
        group.push_back(path);
        lanes |= path.lanes;
        members |= path.members;
      }
    }
    if (lanes && (members & live & ~lanes) == 0)
      return runPooled(group, lanes);
  }

  auto aligned = std::ranges::find(paths, Path::WaitingAligned, &Path::state);
  bool isAligned = aligned != paths.end();
  const Path &stuck = isAligned ? *aligned : paths.front();
  const Path &other = *std::ranges::find_if(
      paths, [&](const Path &path) { return path.lanes & stuck.members & ~stuck.lanes; });
  fault(stuck.op, stuck.lanes,
        isAligned ? CUDA_ERROR_ILLEGAL_INSTRUCTION : CUDA_ERROR_LAUNCH_FAILED,
        fmt::format("{}: lanes {:#010x} wait here and lanes {:#010x} at {}",
                    isAligned ? "divergent .aligned instruction" : "deadlock within a warp",
                    stuck.lanes, other.lanes, launch.kernel.describe(other.op)));
}

/// Runs the group's ops as one, on copies of their operands.
void Warp::runPooled(const std::vector<Path> &group, Mask lanes) {
  const OpInfo &info = launch.kernel.infoOf(group.front().op);
  auto isPredicate = [&](int slot) { return (info.predicateOperands >> slot & 1) != 0; };
  auto copy = [&](int slot, const Op &from, const Op &to, Mask copied) {
    if (isPredicate(slot))
      return setPredicate(to.operands[slot], predicate(from.operands[slot]), copied);
    for (int lane : SetBits(copied))
      result(to.operands[slot])[lane] = source(from.operands[slot])[lane];
  };

  Op pooled = *group.front().op;
  for (int slot = 0; slot < info.operandCount; ++slot)
    pooled.operands[slot] = Operand(isPredicate(slot) ? 2 * (slot + 1) : slot);
  for (const Path &path : group)
    for (int slot = info.resultCount; slot < info.operandCount; ++slot)
      copy(slot, *path.op, pooled, path.lanes);

  active = lanes;
  pooledOriginal = group.front().op;
  pooled.run(*this, &pooled, lanes);
  if (barrier)
    barrier = pooledOriginal;
  pooledOriginal = nullptr;

  std::erase_if(paths, [&](const Path &path) { return path.lanes & lanes; });
  for (const Path &path : group) {
    for (int slot = 0; slot < info.resultCount; ++slot)
      copy(slot, pooled, *path.op, path.lanes);
    park({path.op + 1, path.lanes});
  }
}

void Warp::fault(const Op *op, Mask lanes, CUresult code, const std::string &what) const {
  Dim3 thread = coordinates(index * kWarpSize + std::countr_zero(lanes), launch.blockSize);
  std::string place =
      fmt::format("in kernel {}, block ({}, {}, {}), thread ({}, {}, {}), {}", launch.kernel.name,
                  block.index[0], block.index[1], block.index[2], thread[0], thread[1], thread[2],
                  launch.kernel.describe(pooledOriginal ? pooledOriginal : op));
  if (!checker)
    throw Fault(code, "{}; {}", what, place);
  throw Fault(code, "{}\n  made {}{}\n  under interleaving {}", what,
              launch.monitor ? "by " + launch.monitor->nameOfLabel(label) + ", " : "", place,
              launch.checking->seed);
}

} // namespace mpk::vgpu
