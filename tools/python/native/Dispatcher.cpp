#include "tools/python/native/Dispatcher.h"

#include "tools/python/native/Status.h"

#include <array>
#include <span>
#include <utility>

namespace mpk::python {

void Dispatcher::requireOpen() const {
  if (isClosed)
    throw StatusError(MPK_BAD_INPUT, "the engine is closed");
}

std::shared_ptr<Dispatcher::Inbox> Dispatcher::submit(const mpk_request &request,
                                                      std::shared_ptr<void> lent) {
  auto inbox = std::make_shared<Inbox>();
  inbox->borrowed = std::move(lent);
  std::lock_guard lock(mutex);
  requireOpen();
  check(mpk_engine_submit(engine, &request, &inbox->request));
  open[inbox->request] = inbox;
  return inbox;
}

bool Dispatcher::poll(std::unique_lock<std::mutex> &lock, std::chrono::milliseconds patience,
                      Inboxes &ended) {
  std::array<mpk_event, 256> events;
  size_t count = events.size();
  // Waiting again after a full batch would hold back what has been filed.
  for (auto wait = static_cast<int32_t>(patience.count()); count == events.size(); wait = 0) {
    isPolling = true;
    lock.unlock();
    mpk_status status = mpk_engine_poll(engine, events.data(), events.size(), &count, wait);
    lock.lock();
    isPolling = false;
    changed.notify_all();
    if (status != MPK_OK) {
      failure = mpk_last_error();
      return false;
    }
    for (const mpk_event &event : std::span(events).first(count)) {
      Inbox &inbox = *open.at(event.request);
      if (event.kind == MPK_ENGINE_FAILED)
        inbox.failure = failure;
      inbox.events.push_back(event);
      if (event.kind != MPK_TOKEN)
        ended.insert(open.extract(event.request));
    }
  }
  return true;
}

std::optional<mpk_event> Dispatcher::take(Inbox &inbox, std::chrono::milliseconds patience) {
  Inboxes ended;
  std::unique_lock lock(mutex);
  if (inbox.events.empty()) {
    if (isPolling || isClosed)
      changed.wait_for(lock, patience);
    else
      poll(lock, patience, ended);
  }
  if (inbox.events.empty())
    return std::nullopt;
  mpk_event event = inbox.events.front();
  if (event.kind == MPK_TOKEN)
    inbox.events.pop_front();
  return event;
}

mpk_status Dispatcher::cancel(const Inbox &inbox) noexcept {
  std::lock_guard lock(mutex);
  return isClosed || !open.contains(inbox.request) ? MPK_OK
                                                   : mpk_engine_cancel(engine, inbox.request);
}

mpk_engine_info Dispatcher::info() {
  Inboxes ended;
  std::unique_lock lock(mutex);
  // Nobody else may be left to take the last events of abandoned requests.
  if (!isPolling && !isClosed)
    poll(lock, {}, ended);
  requireOpen();
  auto info = sized<mpk_engine_info>();
  check(mpk_engine_get_info(engine, &info));
  return info;
}

void Dispatcher::close() {
  Inboxes ended;
  std::shared_ptr<void> returned;
  std::unique_lock lock(mutex);
  if (std::exchange(isClosed, true))
    return;
  changed.wait(lock, [&] { return !isPolling; });
  for (const auto &[request, inbox] : open)
    mpk_engine_cancel(engine, request);
  // The last events follow a failure. Only in a forked child does every poll fail.
  for (int failures = 0; !open.empty() && failures < 2;)
    failures += !poll(lock, std::chrono::seconds(1), ended);
  lock.unlock();
  mpk_engine_destroy(std::exchange(engine, nullptr));
  lock.lock();
  for (auto &[request, inbox] : open)
    inbox->events.push_back({request, MPK_CANCELLED, 0});
  ended.merge(open);
  returned.swap(borrowed);
  changed.notify_all();
}

} // namespace mpk::python
