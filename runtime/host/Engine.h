#ifndef MPK_RUNTIME_HOST_ENGINE_H
#define MPK_RUNTIME_HOST_ENGINE_H

#include "runtime/host/Mailroom.h"
#include "runtime/host/Stopwatch.h"
#include "runtime/host/Turn.h"

#include <mutex>

namespace mpk {

/// What an engine allocates. Allocating and freeing may wait for every kernel in the context, so
/// one engine can leave this to the next.
struct EngineMemory {
  EngineMemory(const Group &group, int64_t seats);

  int64_t seats;
  Mailroom mailroom;
  DeviceMemory state;
  DeviceMemory pool;
  DeviceMemory samplings;
  /// One on each GPU. The rest is on the first.
  std::vector<DeviceMemory> blockTables;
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
  const Stopwatch *stopwatch = nullptr;

  /// The same with no zeros. Throws BadInput if a value is out of range.
  EngineOptions resolved(const CompileOptions &compiled) const;
};

/// Serves requests with the scheduler in the kernel, from all pages of an instance's cache. It has
/// no thread of its own: poll() launches the kernel whenever that has left and there is work. Any
/// threads may call it. The instances must outlive it, and take no other launch meanwhile.
///
/// A call of the driver can block for as long as another thread's does, so none is made under the
/// lock. One thread at a time *drives*. Meanwhile the others add to the backlog, set cancel flags
/// and take the events that have come.
class Engine {
public:
  struct Info {
    int64_t openRequests;
    int64_t pages;
    int64_t freePages;
    int64_t launches;
  };

  /// It uses what `kept` has from the instance's earlier engines, or leaves its own there.
  Engine(Group ranks, const EngineOptions &given, std::unique_ptr<EngineMemory> *kept = nullptr);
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
  void postBacklog();

  // These call the driver.
  void awaitKernel() const;
  void resetScheduler() const;
  void launch() const;
  bool isBusy() const;

  Group group;
  Instance &instance = group.leader();
  const Instance &cache = group.smallest();
  Turn turn{group};
  EngineOptions options;
  std::unique_ptr<EngineMemory> own;
  EngineMemory &memory;
  Mailroom &mailroom = memory.mailroom;

  mutable std::mutex mutex;
  /// Requests for which the mailroom has no room yet.
  std::map<int64_t, Request> backlog;
  std::deque<RequestEvent> events;
  int64_t nextId = 0;
  int64_t openRequests = 0;
  int64_t launches = 0;
  bool isLaunched = false;
  bool isDriven = false;
};

} // namespace mpk

#endif
