#ifndef MPK_RUNTIME_VGPU_API_STREAM_H
#define MPK_RUNTIME_VGPU_API_STREAM_H

#include "runtime/vgpu/Integers.h"

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace mpk::vgpu {

/// A thread that runs commands in order. They must not throw.
class Stream {
public:
  explicit Stream(bool isBlocking);
  /// Finishes what is queued.
  ~Stream();

  void enqueue(std::function<void()> command);
  /// Names everything that has been queued so far.
  U64 ticket() const;
  bool hasReached(U64 ticket) const;
  void await(U64 ticket) const;

  /// Whether it is ordered with the default stream.
  const bool isBlocking;

private:
  void serve();

  mutable std::mutex mutex;
  mutable std::condition_variable changed;
  std::deque<std::function<void()>> commands;
  U64 queued = 0;
  U64 finished = 0;
  bool isClosing = false;
  std::thread server;
};

} // namespace mpk::vgpu

#endif
