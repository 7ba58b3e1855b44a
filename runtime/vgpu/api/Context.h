#ifndef MPK_RUNTIME_VGPU_API_CONTEXT_H
#define MPK_RUNTIME_VGPU_API_CONTEXT_H

#include "runtime/vgpu/api/Handles.h"
#include "runtime/vgpu/api/Module.h"
#include "runtime/vgpu/api/Stream.h"
#include "runtime/vgpu/timed/TimedGpu.h"

#include <future>

namespace mpk::vgpu {

struct Event {
  bool hasTime;
  /// Of its last recording.
  std::shared_future<double> nanoseconds = {};
};

struct KernelNode {
  CUfunction function;
  std::function<void()> run;
};

/// A chain of launches.
using Graph = std::vector<KernelNode>;

/// A device's primary context, from its first retention to its last release. Functions that take
/// a handle throw Fault if it is not a live one of this context.
class Context {
public:
  Context(const DeviceSpec &spec, CUdevice device);
  /// Stops running kernels and drops queued work.
  ~Context();

  /// Throws the first fault of any stream, for good.
  void checkHealth() const;

  CUstream createStream(bool isBlocking);
  /// What is queued still runs.
  void destroyStream(CUstream handle);
  /// `command` is skipped after a fault, and may throw one.
  void enqueue(CUstream handle, std::function<void()> command);
  bool isIdle(CUstream handle);
  void synchronize(CUstream handle);
  void synchronize();

  /// Until the capture ends, the stream takes nothing but capture().
  void beginCapture(CUstream handle);
  bool isCapturing(CUstream handle) const;
  void capture(CUstream handle, KernelNode node);
  Graph endCapture(CUstream handle);

  CUmodule load(const void *image);
  void unload(CUmodule handle);
  Module &module(CUmodule handle);
  Function &function(CUfunction handle);

  const DeviceSpec spec;
  AddressSpace memory;
  /// Null except in timed mode.
  const std::unique_ptr<TimedGpu> timed;
  Handles<CUevent, Event> events{"event"};
  Handles<CUgraph, Graph> graphs{"graph"};
  Handles<CUgraphExec, Graph> graphInstances{"instantiated graph"};
  /// Set by a fault and by the context's end.
  std::atomic<bool> stop = false;

private:
  using Tickets = std::vector<std::pair<std::shared_ptr<Stream>, U64>>;

  std::shared_ptr<Stream> stream(CUstream handle);
  Tickets unfinishedWork(const std::function<bool(const Stream &)> &counts);
  void fail(const Fault &reason);

  mutable std::recursive_mutex mutex;
  std::optional<Fault> fault;
  std::list<Module> modules;
  std::map<CUstream, Graph> captures;
  std::shared_ptr<Stream> defaultStream;
  std::vector<std::shared_ptr<Stream>> streams;
  /// Destroyed, but perhaps with work left, or awaited by another stream.
  std::vector<std::shared_ptr<Stream>> retiredStreams;
};

} // namespace mpk::vgpu

#endif
