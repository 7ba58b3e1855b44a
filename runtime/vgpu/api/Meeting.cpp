#include "runtime/vgpu/api/Meeting.h"

#include <algorithm>

namespace mpk::vgpu {
namespace {

/// Of the host's time. Those that have come by then run without the rest.
constexpr auto kPatience = std::chrono::seconds(5);

} // namespace

std::vector<Meeting::Guest *> Meeting::partyOf(const Guest &own) const {
  std::map<int, Guest *> byDevice;
  for (Guest *guest : waiting)
    if (guest == &own || own.launch.memory.reaches(guest->launch.memory))
      byDevice.try_emplace(guest->launch.memory.device, guest);
  std::vector<Guest *> party;
  party.reserve(byDevice.size());
  for (auto [device, guest] : byDevice)
    party.push_back(guest);
  return party;
}

std::exception_ptr Meeting::runTogether(const std::vector<Guest *> &party) {
  try {
    std::vector<Launch> launches;
    std::vector<TimedGpu *> timed;
    for (const Guest *guest : party) {
      launches.push_back(guest->launch);
      timed.push_back(guest->timed);
    }
    timed.front() ? TimedGpu::run(timed, launches) : runGrids(launches);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

void Meeting::run(const Launch &launch, TimedGpu *timed) {
  Guest own{launch, timed};
  size_t expected = 1 + launch.memory.peerCount();
  std::unique_lock lock(mutex);
  waiting.push_back(&own);
  changed.wait_for(lock, kPatience, [&] { return own.isTaken || partyOf(own).size() >= expected; });
  if (!own.isTaken) {
    std::vector<Guest *> party = partyOf(own);
    for (Guest *guest : party)
      guest->isTaken = true;
    std::erase_if(waiting, [](const Guest *guest) { return guest->isTaken; });
    lock.unlock();
    std::exception_ptr failure = runTogether(party);
    lock.lock();
    for (Guest *guest : party) {
      guest->failure = failure;
      guest->isDone = true;
    }
    changed.notify_all();
  }
  changed.wait(lock, [&] { return own.isDone; });
  if (own.failure)
    std::rethrow_exception(own.failure);
}

} // namespace mpk::vgpu
