#ifndef MPK_TOOLS_PYTHON_NATIVE_DISPATCHER_H
#define MPK_TOOLS_PYTHON_NATIVE_DISPATCHER_H

#include "mpk/runtime.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace mpk::python {

/// Sorts an engine's events by request, for any number of threads, which take turns to poll. This
/// is not in Python, where Ctrl-C could fall between taking an event and filing it.
///
/// Letting go of borrowed data takes the GIL, so it never happens under the lock.
class Dispatcher {
public:
  struct Inbox {
    int64_t request = 0;
    std::deque<mpk_event> events;
    /// Set before an MPK_ENGINE_FAILED is filed.
    std::string failure;
    std::shared_ptr<void> borrowed;
  };

  /// Takes over `engine`, and holds what it has borrowed until it is closed.
  Dispatcher(mpk_engine *engine, std::shared_ptr<void> borrowed)
      : engine(engine), borrowed(std::move(borrowed)) {}
  ~Dispatcher() { mpk_engine_destroy(engine); }

  /// `lent` is held at least until the request has ended.
  std::shared_ptr<Inbox> submit(const mpk_request &request, std::shared_ptr<void> lent);
  /// The next event, unless that takes longer than `patience`. The last one repeats.
  std::optional<mpk_event> take(Inbox &inbox, std::chrono::milliseconds patience);
  mpk_status cancel(const Inbox &inbox) noexcept;
  mpk_engine_info info();
  /// Open requests end as cancelled, after the tokens that they have been given.
  void close();

private:
  using Inboxes = std::map<int64_t, std::shared_ptr<Inbox>>;

  void requireOpen() const;
  /// Files the events that come, and moves the inboxes of requests that end to `ended`. Returns
  /// false if the engine failed.
  bool poll(std::unique_lock<std::mutex> &lock, std::chrono::milliseconds patience, Inboxes &ended);

  std::mutex mutex;
  std::condition_variable changed;
  mpk_engine *engine;
  std::shared_ptr<void> borrowed;
  Inboxes open;
  std::string failure;
  bool isPolling = false;
  bool isClosed = false;
};

} // namespace mpk::python

#endif
