#ifndef MPK_RUNTIME_HOST_WORKSPACE_H
#define MPK_RUNTIME_HOST_WORKSPACE_H

#include "runtime/device/Abi.h"
#include "runtime/host/Numbering.h"
#include "support/Arithmetic.h"

namespace mpk {

/// Where things lie in the memory that each GPU opens to its peers: see device::PeerControl.
struct WorkspaceLayout {
  static constexpr int64_t kFirstCounter = sizeof(device::PeerControl);

  /// Each plan has its own copy of the inboxes that it uses, since a peer may still be in a step of
  /// another.
  struct PlanPart {
    /// In the first slot.
    Range bytes;
    /// From an inbox's offset in the program to its place there.
    int64_t shift;
  };

  explicit WorkspaceLayout(const Program &program)
      : firstSlot(kFirstCounter +
                  int64_t(Numbering(program).counterCount()) * device::kCounterBytes) {
    int64_t end = firstSlot;
    for (const Plan &plan : program.plans) {
      Range inboxes = program.spanOf(BufferKind::Inbox, plan);
      plans.push_back(
          {{end, end + roundUp(inboxes.size(), kScratchAlignment)}, end - inboxes.begin});
      end = plans.back().bytes.end;
    }
    slotBytes = end - firstSlot;
    bytes = program.options.gpus == 1 ? 0 : firstSlot + program.options.gpus * slotBytes;
  }

  int64_t firstSlot;
  std::vector<PlanPart> plans;
  int64_t slotBytes;
  int64_t bytes;
};

} // namespace mpk

#endif
