#ifndef MPK_RUNTIME_HOST_WORKSPACE_H
#define MPK_RUNTIME_HOST_WORKSPACE_H

#include "runtime/device/Abi.h"
#include "runtime/program/Program.h"
#include "runtime/support/Arithmetic.h"

namespace mpk {

/// Where things lie in the memory that each GPU opens to its peers: see device::PeerControl.
struct WorkspaceLayout {
  static constexpr int64_t kFirstCounter = sizeof(device::PeerControl);

  explicit WorkspaceLayout(const Program &program)
      : inboxes(program.spanOf(BufferKind::Inbox)),
        firstSlot(kFirstCounter + std::ssize(program.events) * device::kCounterBytes),
        slotBytes(roundUp(inboxes.size(), kScratchAlignment)),
        bytes(program.options.gpus == 1 ? 0 : firstSlot + program.options.gpus * slotBytes) {}

  /// In the first slot.
  int64_t offsetOf(const Buffer &inbox) const { return firstSlot + *inbox.offset - inboxes.begin; }

  /// In the program's offsets.
  Range inboxes;
  int64_t firstSlot;
  int64_t slotBytes;
  int64_t bytes;
};

} // namespace mpk

#endif
