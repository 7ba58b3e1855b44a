#ifndef MPK_RUNTIME_HOST_OPENREQUESTS_H
#define MPK_RUNTIME_HOST_OPENREQUESTS_H

#include "runtime/host/Mailroom.h"

#include <deque>

namespace mpk {

/// An engine's requests from their arrival to their last event. It carries the kernel's reports to
/// the scheduler and the scheduler's decisions to the kernel. Its owner does the locking.
class OpenRequests {
public:
  /// It resets the mailroom, which must outlive it, and appends to `events`.
  OpenRequests(Mailroom &mailroom, RequestScheduler::Options options,
               std::deque<RequestEvent> &events);

  bool isEmpty() const { return requests.empty(); }
  const RequestScheduler &scheduler() const { return policy; }

  /// Ids must count up. The kernel hears of these two with the next exchange.
  void add(int64_t id, Request request);
  void cancel(int64_t id);
  void exchange();
  /// Ends all as failed, after the tokens that they have been given. No kernel may be running.
  void failAll();

private:
  struct Open {
    Request request;
    /// The prompt, and the tokens that have been chosen.
    std::vector<int32_t> sequence;
  };

  void collect();
  void end(int64_t id, EventKind kind);

  Mailroom &mailroom;
  std::deque<RequestEvent> &events;
  RequestScheduler policy;
  std::map<int64_t, Open> requests;
  /// All that were added, except those that have ended as cancelled.
  int64_t dueEndings = 0;
};

} // namespace mpk

#endif
