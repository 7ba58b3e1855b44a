#include "runtime/host/Turn.h"

#include "support/ScopeExit.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

namespace mpk {
namespace {

struct Takers {
  static Takers &instance() {
    // Never destroyed, since threads may outlive main.
    static auto *takers = new Takers;
    return *takers;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::set<const Turn *> turns;
  /// Those that are within take(). No two share a GPU.
  std::set<const Turn *> taking;
};

} // namespace

Turn::~Turn() {
  Takers &takers = Takers::instance();
  std::unique_lock lock(takers.mutex);
  // Another may be asking about this group's streams.
  if (takers.turns.erase(this) != 0)
    takers.changed.wait(lock, [&] { return !isContested(); });
}

bool Turn::uses(const Gpu &gpu) const {
  return std::ranges::any_of(
      group.ranks(), [&](const Instance *rank) { return rank->device().gpu().isSameAs(gpu); });
}

bool Turn::sharesGpusWith(const Turn &other) const {
  return std::ranges::any_of(
      group.ranks(), [&](const Instance *rank) { return other.uses(rank->device().gpu()); });
}

bool Turn::isInTheWayOf(const Turn &other) const {
  return std::ranges::any_of(group.ranks(), [&](const Instance *rank) {
    const Device &device = rank->device();
    return other.uses(device.gpu()) &&
           device.attempt(&Driver::streamQuery, device.stream()) == CUDA_ERROR_NOT_READY;
  });
}

bool Turn::isContested() const {
  return std::ranges::any_of(Takers::instance().taking,
                             [&](const Turn *other) { return sharesGpusWith(*other); });
}

bool Turn::take(const std::function<void()> &launch) {
  if (group.ranks().size() == 1) {
    launch();
    return true;
  }
  Takers &takers = Takers::instance();
  std::vector<const Turn *> rivals;
  {
    std::lock_guard lock(takers.mutex);
    if (isContested())
      return false;
    std::ranges::copy_if(takers.turns, std::back_inserter(rivals), [&](const Turn *other) {
      return other != this && sharesGpusWith(*other);
    });
    takers.turns.insert(this);
    takers.taking.insert(this);
  }
  ScopeExit done([&] {
    std::lock_guard lock(takers.mutex);
    takers.taking.erase(this);
    takers.changed.notify_all();
  });
  if (std::ranges::any_of(rivals, [&](const Turn *rival) { return rival->isInTheWayOf(*this); }))
    return false;
  launch();
  return true;
}

} // namespace mpk
