#include "tools/probe/ProbeKernels.h"

#include "compiler/codegen/KernelCompiler.h"

namespace mpk::probe {
namespace {

/// Destroys a handle of the driver's when it goes out of scope.
template <typename Handle>
auto own(const Device &device, Handle handle, CUresult (*Driver::*destroy)(Handle)) {
  auto release = [&device, destroy](Handle owned) { device.attempt(destroy, owned); };
  return std::unique_ptr<std::remove_pointer_t<Handle>, decltype(release)>(handle, release);
}

auto makeEvent(const Device &device) {
  CUevent event = nullptr;
  device.call("creating an event", &Driver::eventCreate, &event, CU_EVENT_DEFAULT);
  return own(device, event, &Driver::eventDestroy);
}

} // namespace

ProbeKernels::ProbeKernels(const Device &device) : device(device) {
  CudaSource source;
  source.text = "#include \"runtime/device/probes/Beside.cuh\"\n"
                "#include \"runtime/device/probes/Quiet.cuh\"\n";
  Kernel compiled = compileKernel(source, device.gpu().target.arch);
  auto load = [&](const std::string &image) {
    return device.attempt(&Driver::moduleLoadDataEx, &module, image.c_str(), 0, nullptr, nullptr);
  };
  CUresult result = load(compiled.cubin);
  if (result == CUDA_ERROR_NO_BINARY_FOR_GPU)
    result = load(compiled.ptx);
  device.gpu().driver->check(result, "loading the probes");
}

ProbeKernels::~ProbeKernels() { device.attempt(&Driver::moduleUnload, module); }

void ProbeKernels::launchWith(const Launch &shape, void **arguments) const {
  CUfunction function = nullptr;
  device.call("finding a probe", &Driver::moduleGetFunction, &function, module, shape.kernel);
  if (shape.sharedBytes != 0)
    device.call("reserving shared memory", &Driver::funcSetAttribute, function,
                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shape.sharedBytes);
  auto call = [&](auto entry, auto... extra) {
    device.call("launching a probe", entry, function, shape.blocks, 1, 1, shape.threads, 1, 1,
                shape.sharedBytes, device.stream(), arguments, extra...);
  };
  shape.isCooperative ? call(&Driver::launchCooperativeKernel)
                      : call(&Driver::launchKernel, nullptr);
}

double ProbeKernels::microsecondsInStream(const std::function<void()> &prelude,
                                          const std::function<void()> &enqueue) const {
  auto start = makeEvent(device);
  auto end = makeEvent(device);
  prelude();
  device.call("recording an event", &Driver::eventRecord, start.get(), device.stream());
  enqueue();
  device.call("recording an event", &Driver::eventRecord, end.get(), device.stream());
  device.synchronise();
  float milliseconds = 0;
  device.call("reading events", &Driver::eventElapsedTime, &milliseconds, start.get(), end.get());
  return 1e3 * milliseconds;
}

double ProbeKernels::microsecondsInGraph(const std::function<void()> &prelude,
                                         const std::function<void()> &enqueue) const {
  // Relaxed, because the driver may load a kernel's code when it is first looked up.
  device.call("capturing a graph", &Driver::streamBeginCapture, device.stream(),
              CU_STREAM_CAPTURE_MODE_RELAXED);
  enqueue();
  CUgraph graph = nullptr;
  device.call("capturing a graph", &Driver::streamEndCapture, device.stream(), &graph);
  auto ownedGraph = own(device, graph, &Driver::graphDestroy);
  CUgraphExec instance = nullptr;
  device.call("instantiating a graph", &Driver::graphInstantiate, &instance, graph, 0);
  auto ownedInstance = own(device, instance, &Driver::graphExecDestroy);
  auto replay = [&] {
    device.call("launching a graph", &Driver::graphLaunch, instance, device.stream());
  };
  // A card uploads a graph when it first runs.
  if (!device.gpu().isTimed)
    replay();
  return microsecondsInStream(prelude, replay);
}

} // namespace mpk::probe
