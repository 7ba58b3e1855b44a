#include "runtime/host/Turn.h"

#include <algorithm>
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
  std::set<const Turn *> turns;
};

} // namespace

Turn::~Turn() {
  std::lock_guard lock(Takers::instance().mutex);
  Takers::instance().turns.erase(this);
}

bool Turn::isInTheWayOf(const Turn &other) const {
  return std::ranges::any_of(group.ranks(), [&](const Instance *rank) {
    const Device &device = rank->device();
    return std::ranges::any_of(other.group.ranks(),
                               [&](const Instance *theirs) {
                                 return device.gpu().isSameAs(theirs->device().gpu());
                               }) &&
           device.attempt(&Driver::streamQuery, device.stream()) == CUDA_ERROR_NOT_READY;
  });
}

void Turn::take(const std::function<void()> &launch) {
  if (group.ranks().size() == 1)
    return launch();
  Takers &takers = Takers::instance();
  std::lock_guard lock(takers.mutex);
  if (std::ranges::any_of(takers.turns, [&](const Turn *other) {
        return other != this && other->isInTheWayOf(*this);
      }))
    return;
  takers.turns.insert(this);
  launch();
}

} // namespace mpk
