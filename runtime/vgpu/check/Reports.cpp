// The wording of what the checker finds. Warp::fault adds who made the access, and where.

#include "runtime/vgpu/check/Checker.h"

namespace mpk::vgpu {

std::string Checker::describe(const Launch &launch, const Extent &extent, U32 label) {
  if (extent.space == Space::Shared)
    return fmt::format("offset {} of shared memory", extent.address);
  std::string name = launch.monitor ? launch.monitor->nameOfAddress(extent.address, label) : "";
  return name.empty() ? launch.memory.describe(extent.address).substr(std::size("at")) : name;
}

std::string Checker::nameOfBlock(U64 number) const {
  return fmt::format("block {}{}", number % blocksPerGpu,
                     launches.size() > 1 ? fmt::format(" of GPU {}", number / blocksPerGpu) : "");
}

std::string Checker::describe(const Record &record) const {
  const Launch &launch = launches[record.gpu];
  const Moment &moment = record.moment;
  std::string who = launch.monitor ? launch.monitor->nameOfLabel(record.label) + ", " : "";
  if (launch.kernel.info[record.op].opcode.starts_with("wgmma"))
    who += "a wgmma, which lasts until a wgmma.wait_group for its group";
  else if (record.isBulk && moment.time < Record::kInFlight)
    who += "a bulk copy";
  else
    who += fmt::format("{}, thread {}", nameOfBlock(moment.block),
                       (moment.group - 1) * kWarpSize + std::countr_zero(moment.lanes));
  return fmt::format("{}, {}", who, launch.kernel.describe(&launch.kernel.ops[record.op]));
}

void Checker::report(const Use &use, const char *kind, const std::string &reason) {
  use.warp.fault(use.op, Mask(1) << use.lane, CUDA_ERROR_LAUNCH_FAILED,
                 fmt::format("{}: a {} of {} bytes at {}: {}", kind, use.writes ? "write" : "read",
                             use.extent.bytes,
                             describe(use.warp.launch, use.extent, use.warp.label), reason));
}

void Checker::reportRace(const Use &use, const Conflict &conflict) const {
  const char *access = conflict.earlierWrites ? "write" : "read";
  std::string why = fmt::format("nothing orders it after a {} by", access);
  if (conflict.earlier.moment.time >= Record::kInFlight)
    why = fmt::format("nothing has waited for an asynchronous {} by", access);
  else if (conflict.lacksOnlyProxyFence)
    why = fmt::format("no fence.proxy.async{} comes between it and a {} by",
                      use.extent.space == Space::Shared ? " in the other thread" : "", access);
  report(use, "race", fmt::format("{}\n  {}", why, describe(conflict.earlier)));
}

void Checker::reportDeadlock() const {
  constexpr size_t kMostLines = 12;
  std::string text;
  // One line for each thing awaited. Each block has a shared memory of its own.
  std::map<std::pair<U64, U64>, std::vector<const Poll *>> byPlace;
  for (const Poll &poll : polls)
    byPlace[{poll.space == Space::Shared ? poll.block : 0, poll.address}].push_back(&poll);
  size_t lines = 0;
  for (const auto &[place, waiters] : byPlace) {
    if (++lines > kMostLines)
      break;
    const Poll &poll = *waiters.front();
    const Launch &launch = launches[poll.block / blocksPerGpu];
    std::set<U64> others;
    for (const Poll *other : waiters)
      if (other->block != poll.block)
        others.insert(other->block);
    text += fmt::format("\n  {}{} waits on {}{}, {}", nameOfBlock(poll.block),
                        launch.monitor ? ", " + launch.monitor->nameOfLabel(poll.label) + "," : "",
                        describe(launch, {poll.space, poll.address, 0}, poll.label),
                        others.empty() ? ""
                                       : fmt::format(" (as do {} more, from {})", others.size(),
                                                     nameOfBlock(*others.begin())),
                        launch.kernel.describe(poll.op));
  }
  if (byPlace.size() > kMostLines)
    text += fmt::format("\n  and {} more places are waited on", byPlace.size() - kMostLines);
  throw Fault(CUDA_ERROR_LAUNCH_FAILED,
              "deadlock: every block of {} only waits (interleaving {}){}",
              launches.front().kernel.name, launches.front().checking->seed, text);
}

} // namespace mpk::vgpu
