#include "runtime/vgpu/api/Stream.h"

namespace mpk::vgpu {

Stream::Stream(bool isBlocking) : isBlocking(isBlocking), server([this] { serve(); }) {}

Stream::~Stream() {
  {
    std::lock_guard lock(mutex);
    isClosing = true;
  }
  changed.notify_all();
  server.join();
}

void Stream::enqueue(std::function<void()> command) {
  std::lock_guard lock(mutex);
  commands.push_back(std::move(command));
  ++queued;
  changed.notify_all();
}

U64 Stream::ticket() const {
  std::lock_guard lock(mutex);
  return queued;
}

bool Stream::hasReached(U64 ticket) const {
  std::lock_guard lock(mutex);
  return finished >= ticket;
}

void Stream::await(U64 ticket) const {
  std::unique_lock lock(mutex);
  changed.wait(lock, [&] { return finished >= ticket; });
}

void Stream::serve() {
  std::unique_lock lock(mutex);
  for (;;) {
    changed.wait(lock, [&] { return isClosing || !commands.empty(); });
    if (commands.empty())
      return;
    std::function<void()> command = std::move(commands.front());
    commands.pop_front();
    lock.unlock();
    command();
    command = nullptr;
    lock.lock();
    ++finished;
    changed.notify_all();
  }
}

} // namespace mpk::vgpu
