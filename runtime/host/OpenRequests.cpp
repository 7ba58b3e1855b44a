#include "runtime/host/OpenRequests.h"

namespace mpk {
namespace {

using device::SlotStatus;

EventKind lastEventOf(SlotStatus ending) {
  if (ending == SlotStatus::Stopped)
    return EventKind::Stopped;
  return ending == SlotStatus::Length ? EventKind::LengthReached : EventKind::LogitsNotFinite;
}

} // namespace

OpenRequests::OpenRequests(Mailroom &mailroom, RequestScheduler::Options options,
                           std::deque<RequestEvent> &events)
    : mailroom(mailroom), events(events), policy(std::move(options)) {
  mailroom.reset();
}

void OpenRequests::add(int64_t id, Request request) {
  std::vector<int32_t> sequence = request.prompt;
  const Request &added =
      requests.emplace(id, Open{std::move(request), std::move(sequence)}).first->second.request;
  policy.add(id, std::ssize(added.prompt), added.positions(), added.cachedTokens);
  ++dueEndings;
}

void OpenRequests::cancel(int64_t id) {
  if (policy.cancel(id))
    end(id, EventKind::Cancelled);
}

void OpenRequests::exchange() {
  collect();
  policy.plan();
  for (size_t index = 0; index < policy.slots().size(); ++index)
    if (const std::optional<RequestSlot> &slot = policy.slots()[index]) {
      const Open &open = requests.at(slot->request);
      mailroom.post(index, *slot, open.request, open.sequence);
    }
  mailroom.announce(dueEndings);
}

void OpenRequests::collect() {
  for (size_t index = 0; index < policy.slots().size(); ++index) {
    if (!policy.slots()[index])
      continue;
    int64_t id = policy.slots()[index]->request;
    std::vector<int32_t> &sequence = requests.at(id).sequence;
    size_t known = sequence.size();
    auto [status, position] = mailroom.collect(index, sequence);
    for (int32_t token : std::span(sequence).subspan(known))
      events.push_back({id, EventKind::Token, token});
    policy.advance(index, position);
    if (status == SlotStatus::Recalled) {
      if (policy.vacate(index))
        end(id, EventKind::Cancelled);
    } else if (status != SlotStatus::Running) {
      policy.finish(index);
      end(id, lastEventOf(status));
    }
  }
}

void OpenRequests::failAll() {
  collect();
  while (!requests.empty())
    end(requests.begin()->first, EventKind::EngineFailed);
}

void OpenRequests::end(int64_t id, EventKind kind) {
  requests.erase(id);
  events.push_back({id, kind});
  dueEndings -= kind == EventKind::Cancelled;
}

} // namespace mpk
