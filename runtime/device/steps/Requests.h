// What the host and the in-kernel scheduler share. Each word of host memory has one writer at a
// time, so nothing needs an atomic update across the bus.

#ifndef MPK_RUNTIME_DEVICE_STEPS_REQUESTS_H
#define MPK_RUNTIME_DEVICE_STEPS_REQUESTS_H

#include "runtime/device/Abi.h"

namespace mpk::device {

enum class Ending : U32 { None, Stopped, Length, Cancelled, LogitsNotFinite };

/// In host memory, followed by its stop tokens and a word for each token of its sequence. That word
/// is one more than the token, and zero until there is one, so one store carries value and flag.
struct Request {
  /// The only word that the host writes after it has submitted the request.
  U32 isCancelled;
  /// The kernel's last access to the request releases this.
  Ending ending;
  U32 stopCount;
  U32 promptLength;
  U32 maxTokens;
  /// So many of the prompt's tokens are already in the pages that it will get.
  U32 cachedTokens;
  /// Where row i of float32 logits is kept for token i, or 0.
  U64 keptLogits;
  Sampling sampling;
};

constexpr U32 kQueueLength = 256;

struct RequestQueue {
  /// The host releases this count, after it has written the request and its place.
  alignas(kCounterBytes) U32 submitted;
  /// The kernel's.
  alignas(kCounterBytes) U32 freePages;
  /// A ring: where each request starts, in words from the start of this.
  alignas(kCounterBytes) U32 places[kQueueLength];
};

/// A running request. Seat i has row i of the block table.
struct alignas(16) Seat {
  Request request;
  /// The request's in host memory, or 0 if the seat is free.
  U64 address;
  U32 arrival;
  /// The positions that steps have been planned for.
  U32 position;
  /// Which output of the running step is its own, or kNoOutput.
  U32 output;
  /// The latest that it chose.
  U32 token;
};

constexpr U32 kNoOutput = ~0U;

/// In device memory. No step is under way when the kernel leaves, so this is all that it needs to
/// go on in another launch.
struct alignas(16) SchedulerState {
  /// Requests seen in the queue so far, and taken from it.
  U32 announced;
  U32 taken;
  U32 freePages;
  /// What the next request needs, if that was too much, and its place. It is not read again until
  /// there is room.
  U32 awaitedPages;
  U32 waiterPlace;
  /// A sequence that outgrows so many positions is taken in again, for longrope. Or 0.
  U32 shortContext;
  Seat seats[kMaxRows];
};

} // namespace mpk::device

#endif
