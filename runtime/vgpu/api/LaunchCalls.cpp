// Modules, functions, streams and launches.

#include "runtime/vgpu/api/Calls.h"
#include "runtime/vgpu/machine/Launch.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <span>

namespace mpk::vgpu {
namespace {

/// One of the logs among a load's options. Its size is replaced by the number of bytes written.
void writeLog(std::span<CUjit_option> options, void **values, CUjit_option buffer,
              CUjit_option size, const char *text) {
  size_t bufferIndex = std::ranges::find(options, buffer) - options.begin();
  size_t sizeIndex = std::ranges::find(options, size) - options.begin();
  if (std::max(bufferIndex, sizeIndex) == options.size() || !values[bufferIndex] ||
      !values[sizeIndex])
    return;
  auto *log = static_cast<char *>(values[bufferIndex]);
  std::snprintf(log, U32(reinterpret_cast<uintptr_t>(values[sizeIndex])), "%s", text);
  values[sizeIndex] = reinterpret_cast<void *>(std::strlen(log));
}

void load(CUmodule *module, const void *image, unsigned optionCount, CUjit_option *options,
          void **values) {
  std::shared_ptr<Context> context = currentContext();
  nonNull(module);
  if (optionCount != 0) {
    nonNull(options);
    nonNull(values);
  }
  auto logError = [&](const char *text) {
    writeLog({options, optionCount}, values, CU_JIT_ERROR_LOG_BUFFER,
             CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, text);
  };
  writeLog({options, optionCount}, values, CU_JIT_INFO_LOG_BUFFER,
           CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
  try {
    *module = context->load(nonNull(image));
  } catch (const Fault &fault) {
    logError(fault.what());
    throw;
  }
  logError("");
}

void unload(CUmodule module) { currentContext()->unload(module); }

void getFunction(CUfunction *function, CUmodule module, const char *name) {
  for (Function &candidate : currentContext()->module(module).functions) {
    if (candidate.kernel.name == nonNull(name)) {
      *nonNull(function) = reinterpret_cast<CUfunction>(&candidate);
      return;
    }
  }
  throw Fault(CUDA_ERROR_NOT_FOUND, "the module has no kernel '{}'", nonNull(name));
}

void getAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  *nonNull(value) = currentContext()->function(function).attribute(attribute);
}

void setAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  currentContext()->function(function).setAttribute(attribute, value);
}

void getOccupancy(int *blocks, CUfunction function, int threads, size_t dynamicSharedBytes) {
  if (threads <= 0)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "a block cannot have {} threads", threads);
  *nonNull(blocks) = currentContext()->function(function).blocksPerSm(threads, dynamicSharedBytes);
}

void createStream(CUstream *stream, unsigned flags) {
  nonNull(stream);
  if (flags != CU_STREAM_DEFAULT && flags != CU_STREAM_NON_BLOCKING)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "unknown flags {:#x} for a stream", flags);
  *stream = currentContext()->createStream(flags == CU_STREAM_DEFAULT);
}

void destroyStream(CUstream stream) { currentContext()->destroyStream(stream); }

CUresult queryStream(CUstream stream) {
  return currentContext()->isIdle(stream) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

void synchronizeStream(CUstream stream) { currentContext()->synchronize(stream); }

void runPlainly(const Launch &work, const Context &context) {
  TimedGpu *timed = context.timed.get();
  if ((timed || work.checking) && work.gridWorkspace != 0 && work.memory.peerCount() != 0)
    Platform::instance().meeting.run(work, timed);
  else
    timed ? TimedGpu::run({&timed, 1}, {&work, 1}) : runGrids({&work, 1});
}

/// The workspace holds its own size, then the barrier.
void runCooperatively(Launch work, Context &context) {
  AddressSpace &memory = context.memory;
  constexpr std::array<U32, 2> kContents = {8, 0};
  const AddressSpace::Allocation &workspace =
      memory.allocate(sizeof kContents, AddressSpace::Kind::Variable);
  copyFlipped(workspace.data, std::as_bytes(std::span(kContents)).data(), sizeof kContents,
              workspace.flip);
  work.gridWorkspace = workspace.address;
  runPlainly(work, context);
  memory.release(work.gridWorkspace);
}

void launch(CUfunction handle, const Dim3 &grid, const Dim3 &block, unsigned dynamicSharedBytes,
            CUstream stream, void **arguments, bool isCooperative) {
  std::shared_ptr<Context> context = currentContext();
  const Function &function = context->function(handle);
  const Kernel &kernel = function.kernel;
  function.checkLaunch(grid, block, dynamicSharedBytes, isCooperative);

  std::vector<std::byte> parameters(kernel.parameterBytes, std::byte(kPoison));
  for (const Kernel::Parameter &parameter : kernel.parameters) {
    std::memcpy(parameters.data() + parameter.offset, nonNull(*nonNull(arguments)),
                parameter.bytes);
    ++arguments;
  }
  U64 blocksPerSm = function.blocksPerSm(volume(block), dynamicSharedBytes);
  Launch work{.kernel = kernel,
              .gridSize = grid,
              .blockSize = block,
              .dynamicSharedBytes = dynamicSharedBytes,
              .parameters = std::move(parameters),
              .smCount = U32(context->spec.smCount),
              .residentBlocks = blocksPerSm * context->spec.smCount,
              .hasWatchdog = context->spec.hasWatchdog,
              .memory = context->memory,
              .clock = Platform::instance().clock,
              .stop = context->stop,
              .checking = context->spec.checking,
              .monitor = function.monitor,
              .isTimed = context->timed != nullptr,
              .isInGraph = context->isCapturing(stream)};
  auto run = [work = std::move(work), isCooperative, &owner = *context] {
    isCooperative ? runCooperatively(work, owner) : runPlainly(work, owner);
  };
  if (context->isCapturing(stream))
    context->capture(stream, {handle, std::move(run)});
  else
    context->enqueue(stream, std::move(run));
}

void launchPlain(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
                 unsigned blockX, unsigned blockY, unsigned blockZ, unsigned dynamicSharedBytes,
                 CUstream stream, void **arguments, void **extra) {
  if (extra)
    throw Fault(CUDA_ERROR_NOT_SUPPORTED,
                "the virtual GPU takes arguments one by one, not in `extra`");
  launch(function, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, dynamicSharedBytes, stream,
         arguments, false);
}

void launchCooperative(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
                       unsigned blockX, unsigned blockY, unsigned blockZ,
                       unsigned dynamicSharedBytes, CUstream stream, void **arguments) {
  launch(function, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, dynamicSharedBytes, stream,
         arguments, true);
}

} // namespace

void addLaunchCalls(Driver &driver) {
  driver.moduleLoadDataEx = kEntry<load>;
  driver.moduleUnload = kEntry<unload>;
  driver.moduleGetFunction = kEntry<getFunction>;
  driver.funcGetAttribute = kEntry<getAttribute>;
  driver.funcSetAttribute = kEntry<setAttribute>;
  driver.occupancyMaxActiveBlocks = kEntry<getOccupancy>;
  driver.streamCreate = kEntry<createStream>;
  driver.streamDestroy = kEntry<destroyStream>;
  driver.streamQuery = kEntry<queryStream>;
  driver.streamSynchronize = kEntry<synchronizeStream>;
  driver.launchKernel = kEntry<launchPlain>;
  driver.launchCooperativeKernel = kEntry<launchCooperative>;
}

} // namespace mpk::vgpu
