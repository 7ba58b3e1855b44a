#include "runtime/host/Engine.h"

#include "runtime/device/steps/Requests.h"
#include "runtime/support/Arithmetic.h"
#include "runtime/support/ScopeExit.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace mpk {
namespace {

using Clock = std::chrono::steady_clock;

/// A step takes at least some hundred microseconds, and the virtual GPU needs the cores.
constexpr auto kPollInterval = std::chrono::microseconds(50);
constexpr auto kVirtualPollInterval = std::chrono::microseconds(500);
/// Well within the two seconds after which a watchdog ends a kernel.
constexpr std::chrono::nanoseconds kWatchdogSlice = std::chrono::milliseconds(250);

template <typename Work>
auto withoutLock(std::unique_lock<std::mutex> &lock, Work work) {
  lock.unlock();
  ScopeExit relock([&] { lock.lock(); });
  return work();
}

/// The scheduler takes a sequence in again at one length only.
void requireOneShortContext(const Program &program) {
  for (const Buffer &table : program.buffers)
    if (table.shortPositions != 0 && table.shortPositions != program.shortContext())
      throw BadInput("longrope changes its factors after {} positions in one layer and after {} in "
                     "another; an engine needs one length for all",
                     program.shortContext(), table.shortPositions);
}

int64_t pagesPerSeat(const Instance &instance) {
  return divideUp(instance.positions(), instance.program().options.pageSize);
}

/// Those of the requests that can run at once, twice, so that others can be waiting.
int64_t mailedPositions(const Instance &instance, int64_t seats) {
  return 2 * std::min(seats * instance.positions(),
                      std::ssize(instance.pages()) * instance.program().options.pageSize);
}

EngineMemory &withSeats(std::unique_ptr<EngineMemory> &memory, const Group &group, int64_t seats) {
  if (!memory || memory->seats < seats)
    memory = std::make_unique<EngineMemory>(group, seats);
  return *memory;
}

} // namespace

EngineMemory::EngineMemory(const Group &group, int64_t seats)
    : seats(seats), mailroom(group.leader().device(), mailedPositions(group.smallest(), seats)) {
  const Instance &leader = group.leader();
  state = DeviceMemory(leader.device(), sizeof(device::SchedulerState));
  pool = DeviceMemory(leader.device(),
                      std::ssize(group.smallest().pages()) * int64_t(sizeof(uint32_t)));
  samplings =
      DeviceMemory::holding(leader.device(), std::vector<device::Sampling>(device::kMaxRows));
  for (const Instance *instance : group.ranks())
    blockTables.emplace_back(instance->device(),
                             seats * pagesPerSeat(group.smallest()) * int64_t(sizeof(uint32_t)));
}

EngineOptions EngineOptions::resolved(const CompileOptions &compiled) const {
  if (compiled.hiddenStates)
    throw BadInput("the model was compiled for hidden states, so it chooses no tokens");
  auto resolve = [&](std::string_view flag, int64_t value) {
    if (value < 0 || value > compiled.maxRows)
      throw BadInput("{} is {}; expected 1 to {}, the most rows in a step", flag, value,
                     compiled.maxRows);
    return value == 0 ? compiled.maxRows : value;
  };
  return {resolve("--max-batch", maxBatch), resolve("--prefill-chunk", prefillChunk), slice,
          stopwatch};
}

Engine::Engine(Group ranks, const EngineOptions &given, std::unique_ptr<EngineMemory> *kept)
    : group(std::move(ranks)), options(given.resolved(instance.program().options)),
      memory(withSeats(kept ? *kept : own, group, options.maxBatch)) {
  requireOneShortContext(instance.program());
  mailroom.reset(std::ssize(cache.pages()));
  resetScheduler();
}

Engine::~Engine() {
  mailroom.cancelAll();
  awaitKernel();
  mailroom.clear();
}

void Engine::awaitKernel() const {
  for (const Instance *rank : group.ranks())
    rank->device().attempt(&Driver::streamSynchronize, rank->device().stream());
}

void Engine::resetScheduler() const {
  const std::vector<uint32_t> &pages = cache.pages();
  // The first requests get the pages of the instance's own sequences.
  std::vector<uint32_t> stack(pages.rbegin(), pages.rend());
  memory.pool.write(0, stack.data(), std::ssize(stack) * int64_t(sizeof(uint32_t)));
  device::SchedulerState fresh{};
  fresh.freePages = pages.size();
  fresh.shortContext = instance.program().shortContext();
  memory.state.write(0, &fresh, sizeof fresh);
}

int64_t Engine::submit(Request request) {
  request.check(instance.program());
  if (request.positions() > cache.positions())
    throw BadInput("a prompt of {} tokens and {} new ones do not fit the KV cache, which holds {}",
                   request.prompt.size(), request.maxTokens, cache.positions());
  std::lock_guard lock(mutex);
  backlog.emplace(nextId, std::move(request));
  ++openRequests;
  if (!isDriven)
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

void Engine::launch() const {
  bool hasWatchdog = std::ranges::any_of(
      group.ranks(), [](const Instance *rank) { return rank->device().gpu().hasWatchdog; });
  std::chrono::nanoseconds slice =
      hasWatchdog && !options.stopwatch ? std::min(options.slice, kWatchdogSlice) : options.slice;
  device::Serving serving = {.queue = mailroom.address(),
                             .state = memory.state.address(),
                             .pool = memory.pool.address(),
                             .sliceNanoseconds = static_cast<uint64_t>(slice.count()),
                             .seats = static_cast<uint32_t>(options.maxBatch),
                             .pagesPerSeat = static_cast<uint32_t>(pagesPerSeat(cache)),
                             .maxRows = static_cast<uint32_t>(instance.program().options.maxRows),
                             .chunkRows = static_cast<uint32_t>(options.prefillChunk),
                             .blockTables = {}};
  std::ranges::transform(memory.blockTables, serving.blockTables, &DeviceMemory::address);
  if (options.stopwatch)
    options.stopwatch->start();
  for (Instance *rank : group.ranks()) {
    device::LaunchParams parameters = rank->launchParams();
    parameters.source = device::StepSource::Engine;
    parameters.serving = serving;
    parameters.blockTable = serving.blockTables[rank->gpu()];
    if (rank == &instance)
      parameters.results.samplings = memory.samplings.address();
    else
      parameters.step = parameters.peers.own + offsetof(device::PeerControl, step);
    rank->launch(parameters, rank->device().stream());
  }
  if (options.stopwatch)
    options.stopwatch->stop();
}

bool Engine::isBusy() const {
  // No stream is skipped: asking is what starts its kernel, and what shows its error.
  return std::ranges::count_if(group.ranks(),
                               [](const Instance *rank) { return rank->device().isBusy(); }) != 0;
}

void Engine::advance(Lock &lock) {
  if (std::exchange(isDriven, true))
    return;
  ScopeExit done([&] { isDriven = false; });
  try {
    drive(lock);
  } catch (const Failure &failure) {
    if (!recover(lock))
      throw Failure("{}; the GPU's context is lost", failure.what());
    throw;
  }
}

void Engine::drive(Lock &lock) {
  // Asking the stream, and not only the mailroom, is also what makes a driver start the kernel.
  bool hasLeft = isLaunched && !withoutLock(lock, [&] { return isBusy(); });
  mailroom.collect(events);
  if (hasLeft) {
    isLaunched = false;
    withoutLock(lock, [&] { group.finish(); });
  }
  postBacklog();
  if (isLaunched || mailroom.isEmpty())
    return;
  isLaunched = withoutLock(lock, [&] { return turn.take([&] { launch(); }); });
  launches += isLaunched;
  postBacklog();
}

bool Engine::recover(Lock &lock) {
  mailroom.collect(events);
  mailroom.cancelAll();
  // Only then may a last event say that the request's logits are the caller's again.
  withoutLock(lock, [&] { awaitKernel(); });
  isLaunched = false;
  for (int64_t id : mailroom.requests())
    events.push_back({id, EventKind::EngineFailed});
  for (const auto &[id, request] : backlog)
    events.push_back({id, EventKind::EngineFailed});
  backlog.clear();
  mailroom.clear();
  mailroom.reset(std::ssize(cache.pages()));
  try {
    withoutLock(lock, [&] {
      resetScheduler();
      group.reset();
    });
  } catch (const Failure &) {
    return false;
  }
  return true;
}

std::vector<RequestEvent> Engine::poll(size_t capacity, std::chrono::nanoseconds timeout) {
  Clock::time_point start = Clock::now();
  Lock lock(mutex);
  auto interval = instance.device().gpu().isVirtual() ? kVirtualPollInterval : kPollInterval;
  for (advance(lock); events.empty() && openRequests != 0 && Clock::now() - start < timeout;
       advance(lock))
    withoutLock(lock, [&] { std::this_thread::sleep_for(interval); });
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
  group.finish();
  return all;
}

Engine::Info Engine::info() const {
  std::lock_guard lock(mutex);
  return {openRequests, std::ssize(cache.pages()), mailroom.freePages(), launches};
}

} // namespace mpk
