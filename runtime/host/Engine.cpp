#include "runtime/host/Engine.h"

#include "support/Arithmetic.h"
#include "support/ScopeExit.h"

#include <algorithm>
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

EngineShape shapeOf(const Group &group) {
  const Program &program = group.leader().program();
  // It has all the slots that any engine can have, so that the next one need not allocate.
  return {.slots = device::kMaxSequences,
          .cacheGroups = std::ssize(group.leader().cacheGroups()),
          .tableEntries = divideUp(group.positions(), program.options.pageSize),
          .pageSize = program.options.pageSize,
          .vocabulary = program.logitsWidth(),
          .promptRows = group.leader().launchParams().promptRows};
}

/// With the pages that every rank has. The first requests get those of the instance's own
/// sequences.
std::vector<RequestScheduler::CacheGroup> cacheGroupsOf(const Group &group) {
  std::vector<RequestScheduler::CacheGroup> cacheGroups;
  for (size_t index = 0; index < group.leader().cacheGroups().size(); ++index) {
    std::vector<uint32_t> pages = group.leader().pages();
    for (const Instance *rank : group.ranks())
      std::erase_if(pages, [&](uint32_t page) { return page >= rank->cacheGroups()[index].pages; });
    cacheGroups.push_back({std::move(pages), group.leader().cacheGroups()[index].window});
  }
  return cacheGroups;
}

RequestScheduler::Options schedulingOf(const Group &group, const EngineOptions &options) {
  const Program &program = group.leader().program();
  return {.slots = options.maxBatch,
          .pageSize = program.options.pageSize,
          .prefillChunk = options.prefillChunk,
          .restartLengths = program.variantLimits(),
          .groups = cacheGroupsOf(group)};
}

/// While one worker waits for the host, all others wait for it, and they must not give up first.
std::chrono::nanoseconds patienceOf(const Group &group) {
  device::U64 waitLimit = UINT64_MAX;
  for (const Instance *rank : group.ranks())
    waitLimit = std::min(waitLimit, rank->launchParams().waitLimitNanoseconds);
  return std::chrono::nanoseconds(waitLimit / 4);
}

} // namespace

EngineOptions EngineOptions::resolved(const Program &program) const {
  const CompileOptions &compiled = program.options;
  if (compiled.hiddenStates)
    throw BadInput("the model was compiled for hidden states, so it chooses no tokens");
  auto resolve = [&](std::string_view flag, int64_t value, int64_t usual, int64_t most,
                     std::string_view things) {
    if (value < 0 || value > most)
      throw BadInput("{} is {}; expected 1 to {}, the most {} in a step", flag, value, most,
                     things);
    return value == 0 ? std::min(usual, most) : value;
  };
  return {
      resolve("--max-batch", maxBatch, compiled.maxRows, device::kMaxSequences, "sequences"),
      resolve("--prefill-chunk", prefillChunk, compiled.prefillChunk, program.promptRows(), "rows"),
      slice, timer};
}

Engine::Engine(Group ranks, const EngineOptions &given)
    : group(std::move(ranks)), options(given.resolved(instance.program())), shape(shapeOf(group)),
      memory(*instance.engineMemory(shape).leading),
      pollInterval(instance.device().gpu().isVirtual() ? kVirtualPollInterval : kPollInterval) {
  requests.emplace(mailroom, schedulingOf(group, options), events);
  resetBatcher();
  thread = std::jthread([this](const std::stop_token &stop) { serveKernel(stop); });
}

Engine::~Engine() {
  thread.request_stop();
  thread.join();
  mailroom.dismiss();
  awaitKernel();
}

void Engine::serveKernel(const std::stop_token &stop) {
  Lock lock(mutex);
  while (launching.wait(lock, stop, [&] { return mailroom.isKernelRunning(); }) &&
         !stop.stop_requested()) {
    requests->exchange();
    withoutLock(lock, [&] { std::this_thread::sleep_for(pollInterval); });
  }
}

void Engine::awaitKernel() const {
  for (const Instance *rank : group.ranks())
    rank->device().attempt(&Driver::streamSynchronize, rank->device().stream());
}

void Engine::resetBatcher() const {
  device::BatcherState fresh{};
  fresh.hostTables = mailroom.tablesAddress();
  for (Instance *rank : group.ranks())
    fresh.tables[rank->gpu()] = rank->engineMemory(shape).blockTable(0);
  fresh.stopBits = mailroom.stopBitsAddress();
  fresh.patienceNanoseconds = patienceOf(group).count();
  memory.state.write(0, &fresh, sizeof fresh);
}

int64_t Engine::submit(Request request) {
  request.check(instance.program());
  if (int64_t positions = group.positions(); request.positions() > positions)
    throw BadInput("a prompt of {} tokens and {} new ones do not fit the KV cache, which holds {}",
                   request.prompt.size(), request.maxTokens, positions);
  std::lock_guard lock(mutex);
  requests->add(nextId, std::move(request));
  ++openRequests;
  exchangeWhileRunning();
  return nextId++;
}

void Engine::cancel(int64_t id) {
  std::lock_guard lock(mutex);
  if (id < 0 || id >= nextId)
    throw BadInput("there is no request {}; {} have been submitted", id, nextId);
  requests->cancel(id);
  exchangeWhileRunning();
}

/// Until a launch, nothing is gained by starting a request, and one that waits is quicker to
/// cancel.
void Engine::exchangeWhileRunning() {
  if (mailroom.isKernelRunning())
    requests->exchange();
}

void Engine::launch() const {
  bool hasWatchdog = std::ranges::any_of(
      group.ranks(), [](const Instance *rank) { return rank->device().gpu().hasWatchdog; });
  std::chrono::nanoseconds slice =
      hasWatchdog && !options.timer ? std::min(options.slice, kWatchdogSlice) : options.slice;
  device::Serving serving = {.board = mailroom.boardAddress(),
                             .state = memory.state.address(),
                             .sliceNanoseconds = static_cast<uint64_t>(slice.count()),
                             .slots = static_cast<uint32_t>(options.maxBatch),
                             .tableEntries = static_cast<uint32_t>(shape.tableEntries),
                             .maxRows = static_cast<uint32_t>(instance.program().options.maxRows),
                             .chunkRows = static_cast<uint32_t>(options.prefillChunk)};
  if (options.timer)
    options.timer->start();
  for (Instance *rank : group.ranks()) {
    device::DecoderLaunchParams parameters = rank->launchParams();
    parameters.source = device::StepSource::Engine;
    parameters.serving = serving;
    parameters.promptTokens.address = rank->engineMemory(shape).promptTokens();
    parameters.expectedPlan = instance.program().planIndexFor(1);
    for (int64_t index = 0; index < shape.cacheGroups; ++index)
      parameters.cacheGroups[index].blockTable = rank->engineMemory(shape).blockTable(index);
    if (rank == &instance)
      parameters.results.samplings = memory.samplings.address();
    else
      parameters.step = parameters.peers.own + offsetof(device::PeerControl, step);
    rank->launch(parameters, rank->device().stream());
  }
  if (options.timer)
    options.timer->stop();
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
  if (hasLeft) {
    isLaunched = false;
    withoutLock(lock, [&] { group.finish(); });
  }
  requests->exchange();
  if (isLaunched || requests->isEmpty())
    return;
  // The thread is woken first, since a launch may not return until its kernel has left.
  mailroom.setKernelRunning(true);
  launching.notify_one();
  isLaunched = withoutLock(lock, [&] { return turn.take([&] { launch(); }); });
  launches += isLaunched;
  if (!isLaunched)
    mailroom.setKernelRunning(false);
}

bool Engine::recover(Lock &lock) {
  mailroom.dismiss();
  // Only then may a last event say that the request's logits are the caller's again.
  withoutLock(lock, [&] { awaitKernel(); });
  isLaunched = false;
  requests->failAll();
  requests.emplace(mailroom, schedulingOf(group, options), events);
  try {
    withoutLock(lock, [&] {
      resetBatcher();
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
  for (advance(lock); events.empty() && openRequests != 0 && Clock::now() - start < timeout;
       advance(lock))
    withoutLock(lock, [&] { std::this_thread::sleep_for(pollInterval); });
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
  const RequestScheduler &scheduler = requests->scheduler();
  const PagePool &pool = *std::ranges::max_element(scheduler.pools(), {}, [](const PagePool &each) {
    return std::pair(each.size(), -each.freePages());
  });
  return {.openRequests = openRequests,
          .pages = pool.size(),
          .freePages = pool.freePages(),
          .launches = launches,
          .timesPutAside = scheduler.timesPutAside()};
}

} // namespace mpk
