#include "runtime/host/Generate.h"

#include <algorithm>
#include <thread>

namespace mpk {
namespace {

constexpr auto kPollInterval = std::chrono::microseconds(500);

/// Everything is allocated before the launch, since an allocation may wait for the kernel.
class TokenLoop {
public:
  TokenLoop(Instance &instance, const GenerationRequest &request)
      : instance(instance), request(request),
        rowBytes(request.keepsLogits ? instance.program().vocabulary() * sizeof(float) : 0),
        chunk(request.prefillChunk != 0 ? request.prefillChunk
                                        : instance.program().options.maxRows),
        prompt(DeviceMemory::holding(instance.device(), request.prompt)),
        stopTokens(DeviceMemory::holding(instance.device(), request.stopTokens)),
        keptLogits(instance.device(), request.maxTokens * rowBytes),
        mailbox(instance.device(), request.maxTokens), cancel(instance.device(), 1) {}

  GenerationResult run(const std::function<void(int32_t)> &onToken) {
    auto uncached = std::span(request.prompt).subspan(request.cachedTokens);
    size_t rows = std::min<size_t>(chunk, uncached.size());
    instance.writeStep(uncached.first(rows), request.cachedTokens, rows == uncached.size());
    do {
      if (request.stopwatch)
        request.stopwatch->start();
      instance.launch(describe());
      if (request.stopwatch)
        request.stopwatch->stop();
      follow(onToken);
      instance.finish();
    } while (instance.readStep().rowCount != 0);

    result.stopped = std::ranges::count(request.stopTokens, result.tokens.back()) != 0;
    if (request.keepsLogits) {
      result.logits.shape = {std::ssize(result.tokens), instance.program().vocabulary()};
      result.logits.values.resize(result.tokens.size() * instance.program().vocabulary());
      keptLogits.read(0, result.logits.values.data(), result.tokens.size() * rowBytes);
    }
    return std::move(result);
  }

private:
  device::Generation describe() const {
    device::Generation generation{};
    generation.maxTokens = request.maxTokens;
    generation.promptLength = request.prompt.size();
    generation.chunkRows = chunk;
    generation.stopCount = request.stopTokens.size();
    generation.prompt = prompt.address();
    generation.stopTokens = stopTokens.address();
    generation.keptLogits = request.keepsLogits ? keptLogits.address() : 0;
    generation.mailbox = mailbox.deviceAddress(0);
    generation.cancel = cancel.deviceAddress(0);
    generation.sliceNanoseconds =
        instance.device().gpu().hasWatchdog ? request.watchdogSlice.count() : UINT64_MAX;
    return generation;
  }

  /// Asking the stream, and not only the mailbox, is also what makes a driver start the kernel.
  void follow(const std::function<void(int32_t)> &onToken) {
    for (bool running = true; running;) {
      running = instance.device().isBusy();
      while (std::ssize(result.tokens) < request.maxTokens) {
        uint32_t word = mailbox[result.tokens.size()].load(std::memory_order_acquire);
        if (word == 0)
          break;
        result.tokens.push_back(static_cast<int32_t>(word - 1));
        stopIfThrows([&] {
          if (onToken)
            onToken(result.tokens.back());
        });
      }
      if (request.interrupted && *request.interrupted)
        stopIfThrows([] { throw Failure("the run was interrupted"); });
      if (running)
        std::this_thread::sleep_for(kPollInterval);
    }
  }

  void stopIfThrows(const std::function<void()> &action) {
    try {
      action();
    } catch (...) {
      cancel[0].store(1, std::memory_order_release);
      instance.device().synchronise();
      instance.reset();
      throw;
    }
  }

  Instance &instance;
  const GenerationRequest &request;
  int64_t rowBytes;
  int64_t chunk;
  DeviceMemory prompt;
  DeviceMemory stopTokens;
  DeviceMemory keptLogits;
  MappedWords mailbox;
  MappedWords cancel;
  GenerationResult result;
};

} // namespace

void GenerationRequest::check(const Program &program) const {
  const CompileOptions &options = program.options;
  if (std::ssize(prompt) <= cachedTokens)
    throw BadInput("the prompt is empty; it needs at least one token");
  if (maxTokens < 1)
    throw BadInput("--max-tokens is {}; expected at least 1", maxTokens);
  if (prefillChunk < 0 || prefillChunk > options.maxRows)
    throw BadInput("--prefill-chunk is {}; expected 1 to {}, the most rows in a step", prefillChunk,
                   options.maxRows);
  if (maxTokens > options.maxContext - std::ssize(prompt))
    throw BadInput("a prompt of {} tokens and {} new ones do not fit the context of {}; lower "
                   "--max-tokens or shorten the prompt",
                   prompt.size(), maxTokens, options.maxContext);
  checkTokenIds(program, prompt);
}

GenerationResult generate(Instance &instance, const GenerationRequest &request,
                          const std::function<void(int32_t)> &onToken) {
  request.check(instance.program());
  instance.checkPositions({0, request.positions()});
  return TokenLoop(instance, request).run(onToken);
}

} // namespace mpk
