#include "tools/mpkc/Progress.h"

#include "tools/mpkc/Console.h"

#include <atomic>
#include <condition_variable>
#include <fmt/core.h>

namespace mpk::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPause(500);

std::atomic<const Progress *> innermost = nullptr;

/// Returns false once told to stop.
bool pause(const std::stop_token &stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, kPause, [] { return false; });
  return !stop.stop_requested();
}

} // namespace

Progress::Progress(std::string label, std::function<std::string()> howFar)
    : outer(innermost.exchange(this)) {
  if (!hasStatusLine())
    return;
  painter = std::jthread([this, label = std::move(label), howFar = std::move(howFar),
                          start = Clock::now()](const std::stop_token &stop) {
    while (pause(stop)) {
      auto seconds = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - start).count();
      if (innermost == this)
        showStatus(fmt::format("{}{} [{}:{:02}]", label, howFar ? ": " + howFar() : "",
                               seconds / 60, seconds % 60));
    }
    showStatus("");
  });
}

Progress::~Progress() { innermost = outer; }

} // namespace mpk::cli
