#include "runtime/vgpu/api/Context.h"

#include <algorithm>

namespace mpk::vgpu {

Context::Context(const DeviceSpec &spec, CUdevice device)
    : spec(spec), memory(spec.memoryBytes, device),
      timed(spec.timing ? std::make_unique<TimedGpu>(spec) : nullptr),
      defaultStream(std::make_shared<Stream>(true)), streams{defaultStream} {}

Context::~Context() {
  stop = true;
  synchronize();
}

void Context::checkHealth() const {
  std::lock_guard lock(mutex);
  if (fault)
    throw Fault(*fault);
}

void Context::fail(const Fault &reason) {
  std::lock_guard lock(mutex);
  if (!fault)
    fault = reason;
  stop = true;
}

CUstream Context::createStream(bool isBlocking) {
  std::lock_guard lock(mutex);
  return reinterpret_cast<CUstream>(
      streams.emplace_back(std::make_shared<Stream>(isBlocking)).get());
}

std::shared_ptr<Stream> Context::stream(CUstream handle) {
  std::lock_guard lock(mutex);
  if (isCapturing(handle))
    throw Fault(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                "the stream is being captured, and the virtual GPU captures only launches");
  if (!handle || handle == CU_STREAM_LEGACY)
    return defaultStream;
  auto found =
      std::ranges::find(streams, reinterpret_cast<Stream *>(handle), &std::shared_ptr<Stream>::get);
  if (found == streams.end())
    throw Fault(CUDA_ERROR_INVALID_HANDLE, "the current context has no such stream");
  return *found;
}

void Context::destroyStream(CUstream handle) {
  std::lock_guard lock(mutex);
  std::shared_ptr<Stream> destroyed = stream(handle);
  if (destroyed == defaultStream)
    throw Fault(CUDA_ERROR_INVALID_HANDLE, "the default stream cannot be destroyed");
  std::erase(streams, destroyed);
  retiredStreams.push_back(std::move(destroyed));
  std::erase_if(retiredStreams,
                [](const auto &retired) { return retired->hasReached(retired->ticket()); });
}

Context::Tickets Context::unfinishedWork(const std::function<bool(const Stream &)> &counts) {
  std::lock_guard lock(mutex);
  Tickets tickets;
  for (const auto *list : {&streams, &retiredStreams})
    for (const std::shared_ptr<Stream> &other : *list)
      if (U64 ticket = other->ticket(); counts(*other) && !other->hasReached(ticket))
        tickets.emplace_back(other, ticket);
  return tickets;
}

void Context::enqueue(CUstream handle, std::function<void()> command) {
  std::lock_guard lock(mutex);
  std::shared_ptr<Stream> target = stream(handle);
  Tickets earlier = unfinishedWork([&](const Stream &other) {
    return other.isBlocking && target->isBlocking &&
           (target == defaultStream) != (&other == defaultStream.get());
  });
  target->enqueue([this, earlier = std::move(earlier), command = std::move(command)] {
    for (const auto &[other, ticket] : earlier)
      other->await(ticket);
    try {
      if (!stop)
        command();
    } catch (const Fault &reason) {
      fail(reason);
    } catch (const std::exception &error) {
      fail(Fault(CUDA_ERROR_LAUNCH_FAILED, "the virtual GPU failed: {}", error.what()));
    }
  });
}

bool Context::isIdle(CUstream handle) {
  std::shared_ptr<Stream> target = stream(handle);
  bool idle = target->hasReached(target->ticket());
  checkHealth();
  return idle;
}

void Context::synchronize(CUstream handle) {
  std::shared_ptr<Stream> target = stream(handle);
  target->await(target->ticket());
  checkHealth();
}

void Context::synchronize() {
  for (const auto &[other, ticket] : unfinishedWork([](const Stream &) { return true; }))
    other->await(ticket);
}

void Context::beginCapture(CUstream handle) {
  std::lock_guard lock(mutex);
  if (stream(handle) == defaultStream)
    throw Fault(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the default stream cannot be captured");
  captures.try_emplace(handle);
}

bool Context::isCapturing(CUstream handle) const {
  std::lock_guard lock(mutex);
  return captures.contains(handle);
}

void Context::capture(CUstream handle, KernelNode node) {
  std::lock_guard lock(mutex);
  captures.at(handle).push_back(std::move(node));
}

Graph Context::endCapture(CUstream handle) {
  std::lock_guard lock(mutex);
  if (!isCapturing(handle))
    throw Fault(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
  return std::move(captures.extract(handle).mapped());
}

CUmodule Context::load(const void *image) {
  std::list<Module> loaded;
  auto *handle = reinterpret_cast<CUmodule>(&loaded.emplace_back(image, spec, memory));
  std::lock_guard lock(mutex);
  modules.splice(modules.end(), loaded);
  return handle;
}

void Context::unload(CUmodule handle) {
  const Module *unloaded = &module(handle);
  synchronize();
  std::lock_guard lock(mutex);
  modules.remove_if([&](const Module &candidate) { return &candidate == unloaded; });
}

Module &Context::module(CUmodule handle) {
  std::lock_guard lock(mutex);
  for (Module &candidate : modules)
    if (&candidate == reinterpret_cast<Module *>(handle))
      return candidate;
  throw Fault(CUDA_ERROR_INVALID_HANDLE, "the current context has no such module");
}

Function &Context::function(CUfunction handle) {
  std::lock_guard lock(mutex);
  for (Module &owner : modules)
    for (Function &candidate : owner.functions)
      if (&candidate == reinterpret_cast<Function *>(handle))
        return candidate;
  throw Fault(CUDA_ERROR_INVALID_HANDLE, "the current context has no such function");
}

} // namespace mpk::vgpu
