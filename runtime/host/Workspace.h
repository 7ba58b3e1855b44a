#ifndef MPK_RUNTIME_HOST_WORKSPACE_H
#define MPK_RUNTIME_HOST_WORKSPACE_H

#include "runtime/device/Abi.h"
#include "runtime/host/Numbering.h"
#include "support/Arithmetic.h"

namespace mpk {

/// Where things lie in the memory that each GPU opens to its peers: see device::PeerControl.
struct WorkspaceLayout {
  static constexpr int64_t kFirstCounter = sizeof(device::PeerControl);

  explicit WorkspaceLayout(const Program &program)
      : inboxes(program.spanOf(BufferKind::Inbox)),
        firstSlot(kFirstCounter +
                  int64_t(Numbering(program).counterCount()) * device::kCounterBytes),
        planBytes(roundUp(inboxes.size(), kScratchAlignment)),
        slotBytes(std::ssize(program.plans) * planBytes),
        bytes(program.options.gpus == 1 ? 0 : firstSlot + program.options.gpus * slotBytes) {}

  /// In the first slot, for the main plan.
  int64_t offsetOf(const Buffer &inbox) const { return firstSlot + *inbox.offset - inboxes.begin; }

  /// In the program's offsets.
  Range inboxes;
  int64_t firstSlot;
  /// Each plan has its own copy of the inboxes, since a peer may still be in a step of another.
  int64_t planBytes;
  int64_t slotBytes;
  int64_t bytes;
};

} // namespace mpk

#endif
