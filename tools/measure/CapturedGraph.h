#ifndef MPK_TOOLS_MEASURE_CAPTUREDGRAPH_H
#define MPK_TOOLS_MEASURE_CAPTUREDGRAPH_H

#include "runtime/host/Device.h"

#include <functional>

namespace mpk {

/// A CUDA graph of launches on a device's stream. The device must outlive it.
class CapturedGraph {
public:
  /// Nothing that `launches` puts on the stream runs until the graph is launched.
  CapturedGraph(const Device &device, const std::function<void()> &launches) {
    device.call("capturing a graph", &Driver::streamBeginCapture, device.stream(),
                CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    CUgraph captured = nullptr;
    try {
      launches();
    } catch (...) {
      // The stream is of no other use until its capture ends.
      if (device.attempt(&Driver::streamEndCapture, device.stream(), &captured) == CUDA_SUCCESS)
        device.attempt(&Driver::graphDestroy, captured);
      throw;
    }
    device.call("capturing a graph", &Driver::streamEndCapture, device.stream(), &captured);
    CUgraphExec runnable = nullptr;
    CUresult result = device.attempt(&Driver::graphInstantiate, &runnable, captured, 0);
    device.attempt(&Driver::graphDestroy, captured);
    device.gpu().driver->check(result, "instantiating a graph");
    graph = {runnable, Destroy{&device}};
  }

  /// Returns at once.
  void launch() const {
    const Device &device = *graph.get_deleter().device;
    device.call("launching a graph", &Driver::graphLaunch, graph.get(), device.stream());
  }

private:
  struct Destroy {
    const Device *device;
    void operator()(CUgraphExec graph) const { device->attempt(&Driver::graphExecDestroy, graph); }
  };

  std::unique_ptr<CUgraphExec_st, Destroy> graph;
};

} // namespace mpk

#endif
