#include "runtime/host/Engine.h"

#include "runtime/device/steps/Requests.h"
#include "runtime/support/Arithmetic.h"

#include <algorithm>
#include <thread>

namespace mpk {
namespace {

using Clock = std::chrono::steady_clock;

/// A step takes at least some hundred microseconds, and the virtual GPU needs the cores.
constexpr auto kPollInterval = std::chrono::microseconds(50);
constexpr auto kVirtualPollInterval = std::chrono::microseconds(500);

int64_t pagesPerSeat(const Instance &instance) {
  return divideUp(instance.positions(), instance.program().options.pageSize);
}

/// Those of the requests that can run at once, twice, so that others can be waiting.
int64_t mailedPositions(const Instance &instance, int64_t seats) {
  return 2 * std::min(seats * instance.positions(),
                      std::ssize(instance.pages()) * instance.program().options.pageSize);
}

EngineMemory &withSeats(std::unique_ptr<EngineMemory> &memory, const Instance &instance,
                        int64_t seats) {
  if (!memory || memory->seats < seats)
    memory = std::make_unique<EngineMemory>(instance, seats);
  return *memory;
}

} // namespace

EngineMemory::EngineMemory(const Instance &instance, int64_t seats)
    : seats(seats), mailroom(instance.device(), mailedPositions(instance, seats)),
      state(instance.device(), sizeof(device::SchedulerState)),
      pool(instance.device(), std::ssize(instance.pages()) * int64_t(sizeof(uint32_t))),
      blockTable(instance.device(), seats * pagesPerSeat(instance) * int64_t(sizeof(uint32_t))),
      samplings(DeviceMemory::holding(instance.device(),
                                      std::vector<device::Sampling>(device::kMaxRows))) {}

EngineOptions EngineOptions::resolved(const CompileOptions &compiled) const {
  if (compiled.hiddenStates)
    throw BadInput("the model was compiled for hidden states, so it chooses no tokens");
  auto resolve = [&](std::string_view flag, int64_t value) {
    if (value < 0 || value > compiled.maxRows)
      throw BadInput("{} is {}; expected 1 to {}, the most rows in a step", flag, value,
                     compiled.maxRows);
    return value == 0 ? compiled.maxRows : value;
  };
  return {resolve("--max-batch", maxBatch), resolve("--prefill-chunk", prefillChunk), watchdogSlice,
          stopwatch};
}

Engine::Engine(Instance &instance, const EngineOptions &given, std::unique_ptr<EngineMemory> *kept)
    : instance(instance), options(given.resolved(instance.program().options)),
      earlierLaunches(instance.launches()),
      memory(withSeats(kept ? *kept : own, instance, options.maxBatch)) {
  startAfresh();
}

Engine::~Engine() { stop(); }

void Engine::stop() {
  mailroom.cancelAll();
  instance.device().attempt(&Driver::streamSynchronize, instance.device().stream());
  isLaunched = false;
  mailroom.clear();
  backlog.clear();
}

void Engine::startAfresh() {
  const std::vector<uint32_t> &pages = instance.pages();
  mailroom.reset(std::ssize(pages));
  // The first requests get the pages of the instance's own sequences.
  std::vector<uint32_t> stack(pages.rbegin(), pages.rend());
  memory.pool.write(0, stack.data(), std::ssize(stack) * int64_t(sizeof(uint32_t)));
  device::SchedulerState fresh{};
  fresh.freePages = pages.size();
  memory.state.write(0, &fresh, sizeof fresh);
}

int64_t Engine::submit(Request request) {
  request.check(instance.program());
  if (request.positions() > instance.positions())
    throw BadInput("a prompt of {} tokens and {} new ones do not fit the KV cache, which holds {}",
                   request.prompt.size(), request.maxTokens, instance.positions());
  std::lock_guard lock(mutex);
  backlog.emplace(nextId, std::move(request));
  ++openRequests;
  postBacklog();
  return nextId++;
}

void Engine::postBacklog() {
  while (!backlog.empty() && mailroom.post(backlog.begin()->first, backlog.begin()->second))
    backlog.erase(backlog.begin());
}

void Engine::cancel(int64_t id) {
  std::lock_guard lock(mutex);
  if (id < 0 || id >= nextId)
    throw BadInput("there is no request {}; {} have been submitted", id, nextId);
  if (backlog.erase(id) != 0)
    events.push_back({id, EventKind::Cancelled});
  else
    mailroom.cancel(id);
}

void Engine::launch() {
  device::LaunchParams parameters = instance.launchParams();
  parameters.source = device::StepSource::Engine;
  parameters.blockTable = memory.blockTable.address();
  parameters.results.samplings = memory.samplings.address();
  parameters.serving = {.queue = mailroom.address(),
                        .state = memory.state.address(),
                        .pool = memory.pool.address(),
                        .sliceNanoseconds = instance.device().gpu().hasWatchdog
                                                ? options.watchdogSlice.count()
                                                : UINT64_MAX,
                        .seats = static_cast<uint32_t>(options.maxBatch),
                        .pagesPerSeat = static_cast<uint32_t>(pagesPerSeat(instance)),
                        .maxRows = static_cast<uint32_t>(instance.program().options.maxRows),
                        .chunkRows = static_cast<uint32_t>(options.prefillChunk)};
  if (options.stopwatch)
    options.stopwatch->start();
  instance.launch(parameters, instance.device().stream());
  isLaunched = true;
  if (options.stopwatch)
    options.stopwatch->stop();
}

void Engine::advance() {
  try {
    // Asking the stream, and not only the mailroom, is also what makes a driver start the kernel.
    bool hasLeft = isLaunched && !instance.device().isBusy();
    mailroom.collect(events);
    if (hasLeft) {
      isLaunched = false;
      instance.finish();
    }
    postBacklog();
    if (!isLaunched && !mailroom.isEmpty())
      launch();
  } catch (const Failure &failure) {
    for (int64_t id : mailroom.requests())
      events.push_back({id, EventKind::EngineFailed});
    for (const auto &[id, request] : backlog)
      events.push_back({id, EventKind::EngineFailed});
    stop();
    try {
      startAfresh();
      instance.reset();
    } catch (const Failure &) {
      throw Failure("{}; the GPU's context is lost", failure.what());
    }
    throw;
  }
}

std::vector<RequestEvent> Engine::poll(size_t capacity, std::chrono::nanoseconds timeout) {
  Clock::time_point start = Clock::now();
  std::unique_lock lock(mutex);
  for (advance(); events.empty() && openRequests != 0 && Clock::now() - start < timeout;
       advance()) {
    lock.unlock();
    std::this_thread::sleep_for(instance.device().gpu().isVirtual() ? kVirtualPollInterval
                                                                    : kPollInterval);
    lock.lock();
  }
  auto end = events.begin() + static_cast<ptrdiff_t>(std::min(capacity, events.size()));
  std::vector<RequestEvent> taken(events.begin(), end);
  events.erase(events.begin(), end);
  openRequests -=
      std::ssize(taken) - std::ranges::count(taken, EventKind::Token, &RequestEvent::kind);
  return taken;
}

std::vector<RequestEvent> Engine::drain() {
  std::vector<RequestEvent> all;
  while (info().openRequests != 0)
    std::ranges::copy(poll(SIZE_MAX, std::chrono::nanoseconds::max()), std::back_inserter(all));
  instance.finish();
  return all;
}

Engine::Info Engine::info() const {
  std::lock_guard lock(mutex);
  return {openRequests, std::ssize(instance.pages()), mailroom.freePages(),
          instance.launches() - earlierLaunches};
}

} // namespace mpk
