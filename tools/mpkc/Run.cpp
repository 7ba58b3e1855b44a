#include "support/Arithmetic.h"
#include "support/Error.h"
#include "tools/measure/Tracing.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Progress.h"
#include "tools/mpkc/Ranks.h"
#include "tools/mpkc/Requests.h"
#include "tools/mpkc/Transcript.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <numeric>

namespace mpk::cli {
namespace {

/// The status that shells give a command which Ctrl-C ended.
constexpr int kInterruptedStatus = 128 + SIGINT;
constexpr int32_t kInterruptMilliseconds = 20;

std::atomic<bool> interrupted = false;

/// The first Ctrl-C lets the kernel finish its step and leave. A second ends the process.
void catchInterrupt() {
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
}

/// The positions of the whole pages that `--kv-memory` holds.
std::optional<int64_t> allowedPositions(const Arguments &arguments, const mpk_module_info &info) {
  int64_t pageBytes = info.page_size * info.cache_bytes_per_position;
  if (!arguments.kvMemory || pageBytes == 0)
    return std::nullopt;
  return *arguments.kvMemory / pageBytes * info.page_size;
}

/// What the longest requests need to run at once, as far as there is room.
int64_t cachePositions(const std::vector<Request> &requests, const Decoder &decoder,
                       const std::vector<mpkc::Device> &devices, std::optional<int64_t> allowed) {
  int64_t pageSize = decoder.info.page_size;
  std::vector<int64_t> needs;
  needs.reserve(requests.size());
  for (const Request &request : requests)
    needs.push_back(divideUp(request.positions(), pageSize) * pageSize);
  std::ranges::sort(needs, std::greater());
  needs.resize(decoder.info.max_batch);
  int64_t wanted = std::accumulate(needs.begin(), needs.end(), int64_t(0));
  if (allowed)
    return std::min(*allowed, wanted);
  int64_t fitting = wanted;
  for (const mpkc::Device &device : devices)
    fitting = std::min(fitting, decoder.scheduled.fitCache(device, wanted));
  return std::max(needs.front(), fitting);
}

/// Until the run is interrupted, or all requests have ended up to the first that failed.
void follow(const mpkc::Engine &engine, const mpk_module_info &info,
            const std::vector<Request> &requests, Transcript &transcript) {
  std::atomic<int64_t> tokens = 0;
  std::atomic<int64_t> ended = 0;
  Progress progress("generating", [&] {
    if (requests.size() > 1)
      return fmt::format("{} of {} requests done, {} tokens", ended.load(), requests.size(),
                         tokens.load());
    if (tokens == 0)
      return fmt::format("taking in a prompt of {} tokens", requests[0].prompt.size());
    return fmt::format("{} of at most {} tokens", tokens.load(), requests[0].maxTokens);
  });
  while (engine.info().open_requests != 0 && !interrupted) {
    for (const mpk_event &event : engine.poll(kInterruptMilliseconds)) {
      transcript.take(event, engine.info().launches);
      ++(event.kind == MPK_TOKEN ? tokens : ended);
    }
    if (std::optional<size_t> failed = transcript.stoppedByNotFinite()) {
      size_t position = requests[*failed].prompt.size() + transcript.tokenCount(*failed);
      throw Failure("{}the logits at position {} are NaN or infinite; {}",
                    requests.size() > 1 ? fmt::format("request {}: ", *failed + 1) : "",
                    position - 1, info.not_finite_causes);
    }
  }
}

void serve(const mpkc::Engine &engine, const mpk_module_info &info,
           const std::vector<Request> &requests, const mpk_tensor *logits, Transcript &transcript) {
  for (const Request &request : requests)
    engine.submit(request.describe(logits));
  catchInterrupt();
  try {
    follow(engine, info, requests, transcript);
  } catch (const std::exception &) {
    transcript.finish();
    throw;
  }
  transcript.finish();
}

} // namespace

int generate(const Arguments &arguments) {
  Requests asked(arguments);
  if (arguments.logits && asked.size() > 1)
    throw BadInput("--logits keeps those of one request, and there are {}", asked.size());
  checkDeviceOptions(arguments);
  Decoder decoder(arguments, asked.hasText(), !arguments.ignoresEos);
  mpk_engine_options serving{};
  serving.max_batch = std::min<int64_t>(decoder.info.max_batch, std::ssize(asked));
  // Lowered IR keeps the option that it has.
  if (auto chunk = arguments.model.options.find("prefill_chunk");
      chunk != arguments.model.options.end())
    // It has been checked, and may be written as 2e3.
    serving.prefill_chunk = std::llround(std::stod(chunk->second));
  // The command owns its process, so the kernel need not leave the GPU at intervals.
  serving.slice_ms = INT64_MAX;
  decoder.scheduled.checkEngine(serving);
  std::optional<int64_t> allowed = allowedPositions(arguments, decoder.info);
  std::vector<Request> requests = asked.resolve(
      decoder, arguments.ignoresEos ? std::vector<int32_t>() : findStopTokens(decoder.files),
      allowed);
  decoder.source.checkWeights();

  std::vector<mpkc::Device> devices = openDevices(arguments, decoder.scheduled);
  std::vector<mpkc::Model> ranks =
      loadRanks(decoder.source, devices, cachePositions(requests, decoder, devices, allowed),
                arguments.trace.has_value());
  int64_t width = decoder.result.shape[1];
  mpk_tensor logits{nullptr, nullptr, MPK_F32, 2, {requests[0].maxTokens, width}, {}};
  if (arguments.logits)
    logits.data = devices.front().allocate(requests[0].maxTokens * width * sizeof(float));

  Transcript transcript(requests, decoder.tokenizer, labelOf(devices), arguments.json);
  serve(mpkc::Engine(ranks.front(), serving), decoder.info, requests,
        arguments.logits ? &logits : nullptr, transcript);
  if (interrupted) {
    say("the run was interrupted");
    return kInterruptedStatus;
  }
  for (const mpkc::Model &rank : ranks)
    rank.wait();
  if (arguments.logits) {
    HostArray kept = HostArray::zeros(MPK_F32, {int64_t(transcript.tokenCount(0)), width});
    devices.front().read(kept.bytes.data(), logits.data, kept.bytes.size());
    kept.save(*arguments.logits);
  }
  if (arguments.trace)
    say(writeTrace(*arguments.trace, ranks.front()));
  return 0;
}

} // namespace mpk::cli
