#include "runtime/host/Mailroom.h"

#include "runtime/device/steps/Requests.h"

#include <algorithm>
#include <cstring>

namespace mpk {
namespace {

using device::RequestQueue;

constexpr size_t wordAt(size_t bytes) { return bytes / sizeof(uint32_t); }

constexpr size_t kFirstLetter = wordAt(sizeof(RequestQueue));
constexpr size_t kHeadWords = wordAt(sizeof(device::Request));
constexpr size_t kSubmitted = wordAt(offsetof(RequestQueue, submitted));
constexpr size_t kFreePages = wordAt(offsetof(RequestQueue, freePages));
constexpr size_t kPlaces = wordAt(offsetof(RequestQueue, places));
constexpr size_t kIsCancelled = wordAt(offsetof(device::Request, isCancelled));
constexpr size_t kEnding = wordAt(offsetof(device::Request, ending));
constexpr size_t kShortRequestWords = 1024;

static_assert(int(EventKind::Stopped) == int(device::Ending::Stopped) &&
              int(EventKind::LengthReached) == int(device::Ending::Length) &&
              int(EventKind::Cancelled) == int(device::Ending::Cancelled) &&
              int(EventKind::LogitsNotFinite) == int(device::Ending::LogitsNotFinite));

} // namespace

Mailroom::Mailroom(const Device &device, int64_t positions)
    : capacity(kFirstLetter + positions + Request::kMostStopTokens +
               device::kQueueLength * kShortRequestWords),
      words(device, capacity) {}

int64_t Mailroom::freePages() const { return words[kFreePages].load(std::memory_order_relaxed); }

std::optional<size_t> Mailroom::findRoom(size_t size) const {
  size_t start = kFirstLetter;
  for (const auto &[place, letter] : letters) {
    if (start + size <= place)
      break;
    start = place + letter.size;
  }
  return start + size <= capacity ? std::optional(start) : std::nullopt;
}

bool Mailroom::post(int64_t id, const Request &request) {
  size_t firstToken = kHeadWords + request.stopTokens.size() + request.prompt.size();
  size_t size = firstToken + request.maxTokens;
  // The kernel takes requests in order, so a place of the ring is free unless all are in use.
  std::optional<size_t> place =
      letters.size() < device::kQueueLength ? findRoom(size) : std::nullopt;
  if (!place)
    return false;

  device::Request head{.isCancelled = 0,
                       .ending = device::Ending::None,
                       .stopCount = static_cast<uint32_t>(request.stopTokens.size()),
                       .promptLength = static_cast<uint32_t>(request.prompt.size()),
                       .maxTokens = static_cast<uint32_t>(request.maxTokens),
                       .cachedTokens = static_cast<uint32_t>(request.cachedTokens),
                       .keptLogits = request.keptLogits,
                       .sampling = request.sampling};
  std::span<uint32_t> room = words.plain(*place, size);
  std::memcpy(room.data(), &head, sizeof head);
  auto next = std::ranges::copy(request.stopTokens, room.begin() + kHeadWords).out;
  next = std::ranges::transform(request.prompt, next, [](uint32_t token) { return token + 1; }).out;
  std::fill(next, room.end(), 0);
  letters[*place] = {id, size, *place + firstToken, request.borrowed};

  words[kPlaces + submitted % device::kQueueLength].store(*place, std::memory_order_relaxed);
  words[kSubmitted].store(++submitted, std::memory_order_release);
  return true;
}

void Mailroom::cancel(int64_t id) {
  for (const auto &[place, letter] : letters)
    if (letter.id == id)
      words[place + kIsCancelled].store(1, std::memory_order_relaxed);
}

void Mailroom::cancelAll() {
  for (const auto &[place, letter] : letters)
    words[place + kIsCancelled].store(1, std::memory_order_relaxed);
}

void Mailroom::collect(std::deque<RequestEvent> &events) {
  for (auto entry = letters.begin(); entry != letters.end();) {
    auto &[place, letter] = *entry;
    // The ending is read first, so that no token before it is missed.
    uint32_t ending = words[place + kEnding].load(std::memory_order_acquire);
    for (; letter.nextToken < place + letter.size; ++letter.nextToken) {
      uint32_t word = words[letter.nextToken].load(std::memory_order_acquire);
      if (word == 0)
        break;
      events.push_back({letter.id, EventKind::Token, static_cast<int32_t>(word - 1)});
    }
    if (ending != 0)
      events.push_back({letter.id, static_cast<EventKind>(ending)});
    entry = ending != 0 ? letters.erase(entry) : std::next(entry);
  }
}

std::vector<int64_t> Mailroom::requests() const {
  std::vector<int64_t> ids;
  ids.reserve(letters.size());
  for (const auto &[place, letter] : letters)
    ids.push_back(letter.id);
  return ids;
}

void Mailroom::reset(int64_t freePages) {
  submitted = 0;
  words[kSubmitted] = 0;
  words[kFreePages] = freePages;
}

} // namespace mpk
