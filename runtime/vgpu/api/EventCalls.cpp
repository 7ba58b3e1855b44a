// Events, and graphs made by capturing a stream.

#include "runtime/vgpu/api/Calls.h"

namespace mpk::vgpu {
namespace {

void createEvent(CUevent *event, unsigned flags) {
  nonNull(event);
  if (flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
    throw Fault(CUDA_ERROR_INVALID_VALUE, "unknown flags {:#x} for an event", flags);
  *event = currentContext()->events.add({.hasTime = !(flags & CU_EVENT_DISABLE_TIMING)});
}

void destroyEvent(CUevent event) { currentContext()->events.remove(event); }

void recordEvent(CUevent handle, CUstream stream) {
  std::shared_ptr<Context> context = currentContext();
  std::shared_ptr<Event> event = context->events.at(handle);
  // A command that is skipped after a fault breaks its promise, which also ends the waits.
  auto reached = std::make_shared<std::promise<double>>();
  std::shared_future<double> nanoseconds = reached->get_future();
  context->enqueue(stream, [reached = std::move(reached), timed = context->timed.get()] {
    reached->set_value(timed ? timed->nanoseconds() : double(Platform::instance().clock.read()));
  });
  event->nanoseconds = nanoseconds;
}

void synchronizeEvent(CUevent handle) {
  std::shared_ptr<Context> context = currentContext();
  if (std::shared_future<double> time = context->events.at(handle)->nanoseconds; time.valid())
    time.wait();
  context->checkHealth();
}

double timeOf(Context &context, CUevent handle) {
  Event event = *context.events.at(handle);
  if (!event.hasTime || !event.nanoseconds.valid())
    throw Fault(CUDA_ERROR_INVALID_HANDLE, "the event was never recorded, or keeps no time");
  if (event.nanoseconds.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    throw Fault(CUDA_ERROR_NOT_READY, "the stream has not reached the event");
  context.checkHealth();
  return event.nanoseconds.get();
}

void getElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  std::shared_ptr<Context> context = currentContext();
  *nonNull(milliseconds) = float((timeOf(*context, end) - timeOf(*context, start)) / 1e6);
}

void beginCapture(CUstream stream, CUstreamCaptureMode) { currentContext()->beginCapture(stream); }

/// No mode forbids anything here.
void exchangeCaptureMode(CUstreamCaptureMode *mode) {
  thread_local CUstreamCaptureMode own = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::swap(own, *nonNull(mode));
}

void endCapture(CUstream stream, CUgraph *graph) {
  std::shared_ptr<Context> context = currentContext();
  nonNull(graph);
  *graph = context->graphs.add(context->endCapture(stream));
}

void instantiate(CUgraphExec *instance, CUgraph graph, unsigned long long flags) {
  std::shared_ptr<Context> context = currentContext();
  nonNull(instance);
  if (flags != 0)
    throw Fault(CUDA_ERROR_NOT_SUPPORTED, "the virtual GPU instantiates graphs without flags");
  *instance = context->graphInstances.add(*context->graphs.at(graph));
}

void launchGraph(CUgraphExec instance, CUstream stream) {
  std::shared_ptr<Context> context = currentContext();
  std::shared_ptr<Graph> graph = context->graphInstances.at(instance);
  // Its module may have been unloaded since.
  for (const KernelNode &node : *graph)
    context->function(node.function);
  for (const KernelNode &node : *graph)
    context->enqueue(stream, node.run);
}

void destroyGraph(CUgraph graph) { currentContext()->graphs.remove(graph); }
void destroyInstance(CUgraphExec instance) { currentContext()->graphInstances.remove(instance); }

} // namespace

void addEventCalls(Driver &driver) {
  driver.eventCreate = kEntry<createEvent>;
  driver.eventDestroy = kEntry<destroyEvent>;
  driver.eventRecord = kEntry<recordEvent>;
  driver.eventSynchronize = kEntry<synchronizeEvent>;
  driver.eventElapsedTime = kEntry<getElapsedTime>;
  driver.streamBeginCapture = kEntry<beginCapture>;
  driver.exchangeCaptureMode = kEntry<exchangeCaptureMode>;
  driver.streamEndCapture = kEntry<endCapture>;
  driver.graphInstantiate = kEntry<instantiate>;
  driver.graphLaunch = kEntry<launchGraph>;
  driver.graphDestroy = kEntry<destroyGraph>;
  driver.graphExecDestroy = kEntry<destroyInstance>;
}

} // namespace mpk::vgpu
