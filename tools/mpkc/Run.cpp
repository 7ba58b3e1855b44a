#include "compiler/codegen/KernelCompiler.h"
#include "mpk/mpk.hpp"
#include "runtime/api/Handles.h"
#include "runtime/formats/Npy.h"
#include "runtime/host/Constants.h"
#include "runtime/host/Footprint.h"
#include "runtime/support/Arithmetic.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Devices.h"
#include "tools/mpkc/Loading.h"
#include "tools/mpkc/Requests.h"
#include "tools/mpkc/TraceFile.h"
#include "tools/mpkc/Transcript.h"
#include "tools/mpkc/Vocabulary.h"

#include <algorithm>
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

void checkOutputOptions(const Arguments &arguments, size_t requests) {
  if (arguments.logits && requests > 1)
    throw BadInput("--logits keeps those of one request, and there are {}", requests);
  if (arguments.trace && arguments.sanitizes)
    throw BadInput("--trace needs a clock, and --sanitize has none; give one of them");
}

/// The positions of the whole pages that `--kv-memory` holds.
std::optional<int64_t> allowedPositions(const Arguments &arguments, const Program &program) {
  int64_t pageBytes = program.options.pageSize * program.bytesOfKind(BufferKind::Cache);
  if (!arguments.kvMemory || pageBytes == 0)
    return std::nullopt;
  return *arguments.kvMemory / pageBytes * program.options.pageSize;
}

/// What the longest requests need to run at once, as far as there is room.
int64_t cachePositions(const std::vector<Request> &requests, const Program &program,
                       const Device &device, std::optional<int64_t> allowed) {
  int64_t pageSize = program.options.pageSize;
  std::vector<int64_t> pages;
  pages.reserve(requests.size());
  for (const Request &request : requests)
    pages.push_back(divideUp(request.positions(), pageSize));
  std::ranges::sort(pages, std::greater());
  pages.resize(program.options.maxBatch);
  int64_t wanted = std::accumulate(pages.begin(), pages.end(), int64_t(0));
  if (allowed)
    return std::min(*allowed, wanted * pageSize);
  int64_t weightBytes = program.bytesOfKind(BufferKind::Weight);
  return std::max(pages.front(), affordablePages(device, program, weightBytes, wanted)) * pageSize;
}

mpk_request describe(const Request &request, const mpk_tensor *logits) {
  const auto &[temperature, topP, topK, seed] = request.sampling;
  return {.size = sizeof(mpk_request),
          .prompt = request.prompt.data(),
          .prompt_length = request.prompt.size(),
          .max_tokens = request.maxTokens,
          .stop_tokens = request.stopTokens.data(),
          .stop_token_count = request.stopTokens.size(),
          .sampling = {temperature, topP, topK, seed},
          .logits = logits};
}

/// Until the run is interrupted, or all requests have ended up to the first that failed.
void follow(const mpkc::Engine &engine, const Program &program,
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
      throw Failure("{}{}", requests.size() > 1 ? fmt::format("request {}: ", *failed + 1) : "",
                    describeNotFinite(program, static_cast<int64_t>(position) - 1));
    }
  }
}

void serve(const mpkc::Model &model, const mpk_engine_options &options,
           const std::vector<Request> &requests, const mpk_tensor *logits, Transcript &transcript) {
  mpkc::Engine engine(model, options);
  for (const Request &request : requests)
    engine.submit(describe(request, logits));
  catchInterrupt();
  try {
    follow(engine, model.get()->state->program(), requests, transcript);
  } catch (const std::exception &) {
    transcript.finish();
    throw;
  }
  transcript.finish();
}

} // namespace

int generate(const Arguments &arguments) {
  Requests asked(arguments);
  checkOutputOptions(arguments, asked.size());
  DeviceChoice devices = DeviceChoice::of(arguments);
  ModelArguments asDecoder = arguments.model;
  asDecoder.form = ModelForm::Decoder;
  Model source(
      ModelFiles::locate(asDecoder, {.weights = true,
                                     .stopTokens = !arguments.ignoresEos,
                                     .tokenizer = asked.hasText() && !arguments.tokenizer}),
      asDecoder, [&] { return devices.defaultTarget(); });
  std::optional<Tokenizer> tokenizer = findTokenizer(arguments, source, asked.hasText());

  // All that can be refused is, before the seconds that code generation takes.
  const Program &program = source.program();
  EngineOptions{.prefillChunk = arguments.prefillChunk.value_or(0)}.resolved(program.options);
  std::optional<int64_t> allowed = allowedPositions(arguments, program);
  std::vector<Request> requests = asked.resolve(
      tokenizer, arguments.ignoresEos ? std::vector<int32_t>() : findStopTokens(arguments, source),
      program, allowed);
  checkWeights(program, source.weights());

  // These two handles are made directly, since the command line has choices that the API lacks.
  std::vector<Gpu> gpus =
      arguments.trace ? devices.pickWithClock(program, arguments.model) : devices.pick(program);
  std::vector<mpkc::Device> opened;
  mpk_model_options binding{};
  binding.weights_path = source.files().weights->c_str();
  binding.cache_positions = INT64_MAX;
  for (const Gpu &gpu : gpus) {
    auto state = std::make_shared<api::OpenDevice>(gpu);
    opened.emplace_back(new mpk_device{state});
    binding.cache_positions = std::min(binding.cache_positions,
                                       cachePositions(requests, program, state->copier, allowed));
  }
  mpkc::Module module(new mpk_module{std::make_shared<api::Module>(
      arguments.trace ? withTracing(source.artifact()) : source.artifact())});

  std::vector<mpkc::Model> ranks;
  for (; binding.rank < std::ssize(gpus); ++binding.rank) {
    Progress loading = showLoading(opened[binding.rank].get()->state->copier, program);
    ranks.emplace_back(opened[binding.rank], module, binding);
  }
  mpkc::Model::join(ranks);
  const mpkc::Device &device = opened.front();
  const mpkc::Model &model = ranks.front();
  int64_t width = program.resultWidth();
  mpk_tensor logits{nullptr, nullptr, MPK_F32, 2, {requests[0].maxTokens, width}, {}};
  if (arguments.logits)
    logits.data = device.allocate(requests[0].maxTokens * width * sizeof(float));

  Transcript transcript(requests, tokenizer, labelOf(gpus), arguments.json);
  // The command owns its process, so the kernel need not leave the GPU at intervals.
  serve(model,
        {0, std::min(program.options.maxBatch, std::ssize(requests)),
         arguments.prefillChunk.value_or(0), /*slice_ms=*/INT64_MAX},
        requests, arguments.logits ? &logits : nullptr, transcript);
  if (interrupted) {
    say("the run was interrupted");
    return kInterruptedStatus;
  }
  for (const mpkc::Model &rank : ranks)
    rank.wait();
  if (arguments.logits) {
    auto rows = static_cast<int64_t>(transcript.tokenCount(0));
    FloatArray kept{{rows, width}, std::vector<float>(rows * width)};
    device.read(kept.values.data(), logits.data, kept.values.size() * sizeof(float));
    writeNpy(*arguments.logits, kept);
  }
  if (arguments.trace)
    say(describeCriticalPath(writeTrace(*arguments.trace, program,
                                        model.get()->state->group().readTraces(),
                                        kindOfTiming(gpus.front()))));
  return 0;
}

} // namespace mpk::cli
