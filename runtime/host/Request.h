#ifndef MPK_RUNTIME_HOST_REQUEST_H
#define MPK_RUNTIME_HOST_REQUEST_H

#include "runtime/device/Abi.h"
#include "runtime/host/Memory.h"
#include "runtime/program/Program.h"

namespace mpk {

/// What an engine is asked for.
struct Request {
  static constexpr int64_t kMostStopTokens = 1 << 16;

  std::vector<int32_t> prompt;
  int64_t maxTokens = 0;
  std::vector<int32_t> stopTokens = {};
  device::Sampling sampling = {};
  /// The address of dense float32 [maxTokens, vocabulary], whose row i chose token i, or 0.
  uint64_t keptLogits = 0;
  /// What must last as long as the kernel may write those.
  BorrowedMemory borrowed = {};
  /// So many of the prompt's tokens are in the pages that it will first get. One must be left.
  int64_t cachedTokens = 0;
  /// So many of the prompt's last tokens were generated, and take the decode plans.
  int64_t generatedTokens = 0;

  /// The last token is chosen but never fed back, so it needs no slot.
  int64_t positions() const { return std::ssize(prompt) + maxTokens - 1; }
  /// Throws BadInput if `program` cannot serve it.
  void check(const Program &program) const;
};

/// Throws BadInput for a value that is out of range.
void checkSampling(const device::Sampling &sampling);

/// As mpk_event_kind.
enum class EventKind { Token, Stopped, LengthReached, Cancelled, LogitsNotFinite, EngineFailed };

struct RequestEvent {
  int64_t request;
  EventKind kind;
  int32_t token = 0;
};

/// For a request that ended with EventKind::LogitsNotFinite, at the position that it had reached.
std::string describeNotFinite(const Program &program, int64_t position);

} // namespace mpk

#endif
