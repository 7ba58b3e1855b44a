// What the engine's host and kernel share. The host decides which request has which slot and which
// pages; the kernel runs what it is allowed to. Each word of host memory has one writer at a time,
// so nothing needs an atomic update across the bus.

#ifndef MPK_RUNTIME_DEVICE_STEPS_REQUESTS_H
#define MPK_RUNTIME_DEVICE_STEPS_REQUESTS_H

#include "runtime/device/Abi.h"

namespace mpk::device {

/// In host memory, followed by a Mailbox for each request slot.
struct Board {
  /// The host releases a new count after it has changed anything else, so that this is the only
  /// word which the kernel must read in every step.
  alignas(kCounterBytes) U32 changes;
  /// The requests that the kernel will have ended when all are done. Until it has ended so many, it
  /// waits for the host when it has nothing to run.
  U32 dueEndings;
  /// The kernel is to leave before its next step.
  U32 isDismissed;
  /// The host sets this before a launch, and the kernel clears it as it leaves.
  alignas(kCounterBytes) U32 isKernelRunning;
};

/// What stays the same while a request has a slot.
struct Request {
  /// With the tokens that it chose before it was put aside.
  U32 promptLength;
  /// The positions below this take the prompt plan. Tokens that it chose are taken again as they
  /// first were, by a decode plan.
  U32 promptPlanEnd;
  /// It ends when it has run so many.
  U32 positions;
  U32 arrival;
  U32 hasStopTokens;
  /// Where row i of float32 logits is kept for the i-th token after the prompt, or 0.
  U64 keptLogits;
  Sampling sampling;
};

enum class SlotStatus : U32 { Unused, Running, Stopped, Length, LogitsNotFinite, Recalled };

constexpr U32 kTokenRingLength = 2 * kMaxPromptRows;

struct alignas(kCounterBytes) Mailbox {
  /// The host releases Running to start a request. The kernel's last access releases why it ended.
  SlotStatus status;
  /// The positions that are in the cache. The host gives the first value, and the kernel the later
  /// ones within the prompt. After that, the tokens tell.
  U32 position;
  /// The kernel may run the positions below this. The host releases it after it has written their
  /// pages, and the words of the ring up to and including this one.
  U32 limit;
  U32 isRecalled;
  Request request;
  /// A ring, by position. A word is one more than the token, and zero until the kernel has chosen
  /// one, so one store carries value and flag.
  U32 tokens[kTokenRingLength];
};

constexpr U32 kNoOutput = ~0U;

/// The kernel's side of a request slot.
struct alignas(16) RequestSlot {
  Request request;
  SlotStatus status;
  U32 limit;
  /// The positions that steps have been laid out for.
  U32 position;
  /// Which output of the running step is its own, or kNoOutput.
  U32 output;
  /// The latest that it chose.
  U32 token;
};

/// In device memory. No step is under way when the kernel leaves, so this is all that it needs to
/// go on in another launch.
struct alignas(16) BatcherState {
  /// The block tables, as [cache group][slot][entry]: the host's, and each GPU's copy.
  U64 hostTables;
  U64 tables[kMaxGpus];
  /// In host memory, for each slot: a bit for each token of the vocabulary, in whole words.
  U64 stopBits;
  /// The longest that the kernel waits for the host before it leaves.
  U64 patienceNanoseconds;
  /// As they were last read from the board.
  U32 changes;
  U32 dueEndings;
  U32 endings;
  /// Whether the last step was a prompt's.
  bool wasPrompt;
  /// The last such step passed over the oldest prompt, so the next starts with it.
  bool favoursOldest;
  RequestSlot slots[kMaxSequences];
};

} // namespace mpk::device

#endif
