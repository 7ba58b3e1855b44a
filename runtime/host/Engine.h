#ifndef MPK_RUNTIME_HOST_ENGINE_H
#define MPK_RUNTIME_HOST_ENGINE_H

#include "runtime/host/OpenRequests.h"
#include "runtime/host/Turn.h"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace mpk {

/// It is told just before and just after a launch is put on the streams.
class LaunchTimer {
public:
  virtual ~LaunchTimer() = default;
  virtual void start() const = 0;
  virtual void stop() const = 0;
};

struct EngineOptions {
  /// Requests that run at once, and a prompt's rows in a step. Zero is the most rows in a step.
  int64_t maxBatch = 0;
  int64_t prefillChunk = 0;
  /// A launch ends with the first step after this long, so that whatever waits for the GPU to be
  /// idle gets its turn. The default suits a program that owns its process. A watchdog may make it
  /// shorter.
  std::chrono::nanoseconds slice = std::chrono::nanoseconds::max();
  /// It times each launch, which a watchdog then does not shorten.
  const LaunchTimer *timer = nullptr;

  /// The same with no zeros. Throws BadInput if a value is out of range.
  EngineOptions resolved(const Program &program) const;
};

/// Serves requests from all pages of an instance's cache. Any threads may call it. The instances
/// must outlive it, and take no other launch meanwhile.
///
/// While the kernel runs, a thread of the engine's own takes its tokens and grants it requests and
/// pages. A call of the driver can block for as long as another thread's does, so that thread makes
/// none, and none is made under the lock. It is poll() that launches the kernel, whenever that has
/// left and there is work. One of the polling threads at a time *drives* in this way.
class Engine {
public:
  struct Info {
    int64_t openRequests;
    /// Of the largest cache group. Among equals, of the one with the fewest free.
    int64_t pages;
    int64_t freePages;
    int64_t launches;
    int64_t timesPutAside;
  };

  Engine(Group ranks, const EngineOptions &given);
  /// Cancels what is left, and waits for the kernel to leave.
  ~Engine();
  Engine(const Engine &) = delete;
  Engine &operator=(const Engine &) = delete;

  /// Throws BadInput for a request that can never be served.
  int64_t submit(Request request);
  void cancel(int64_t id);
  /// Up to `capacity` events. It waits for the first while any request is open. After it throws
  /// Failure, the open requests end as failed and the engine takes new ones.
  std::vector<RequestEvent> poll(size_t capacity, std::chrono::nanoseconds timeout);
  /// All events of the open requests. The kernel has left when it returns.
  std::vector<RequestEvent> drain();
  Info info() const;

private:
  using Lock = std::unique_lock<std::mutex>;

  // These need the lock. Those that take it let go of it for a while.
  void advance(Lock &lock);
  void drive(Lock &lock);
  /// Ends all open requests as failed, and returns whether the engine can take new ones.
  bool recover(Lock &lock);
  void exchangeWhileRunning();

  /// The body of the engine's thread.
  void serveKernel(const std::stop_token &stop);

  // These call the driver.
  void awaitKernel() const;
  void resetBatcher() const;
  void launch() const;
  bool isBusy() const;

  Group group;
  Instance &instance = group.leader();
  Turn turn{group};
  EngineOptions options;
  EngineShape shape;
  EngineMemory::Leading &memory;
  Mailroom &mailroom = memory.mailroom;
  std::chrono::microseconds pollInterval;

  mutable std::mutex mutex;
  std::deque<RequestEvent> events;
  /// It is made anew after a failure.
  std::optional<OpenRequests> requests;
  int64_t nextId = 0;
  /// Those whose last event has not been taken.
  int64_t openRequests = 0;
  int64_t launches = 0;
  bool isLaunched = false;
  bool isDriven = false;
  std::condition_variable_any launching;
  /// The last member, so that it ends first.
  std::jthread thread;
};

} // namespace mpk

#endif
