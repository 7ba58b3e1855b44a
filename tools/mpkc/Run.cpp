#include "compiler/codegen/KernelCompiler.h"
#include "runtime/host/Constants.h"
#include "runtime/host/Generate.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Devices.h"
#include "tools/mpkc/TraceFile.h"
#include "tools/mpkc/Vocabulary.h"

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>
#include <utility>

namespace mpk::cli {
namespace {

constexpr int64_t kDefaultMaxTokens = 128;

/// The status that shells give a command which Ctrl-C ended.
constexpr int kInterruptedStatus = 128 + SIGINT;

std::atomic<bool> interrupted = false;

/// The first Ctrl-C lets the kernel finish its step and leave. A second ends the process.
void catchInterrupt() {
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
}

/// Prints tokens as they are made: as text if there is a tokenizer, else as ids.
class Streamer {
public:
  Streamer(const std::optional<Tokenizer> &tokenizer, const std::vector<int32_t> &stopTokens)
      : stopTokens(stopTokens) {
    if (tokenizer)
      text.emplace(*tokenizer);
  }

  void push(int32_t token) {
    if (!text)
      print(fmt::format("{}{}", std::exchange(separator, ","), token));
    else if (std::ranges::count(stopTokens, token) == 0)
      print(text->push(token));
  }

  void finish() { print((text ? text->finish() : "") + "\n"); }

private:
  const std::vector<int32_t> &stopTokens;
  std::optional<TextStream> text;
  const char *separator = "";
};

nlohmann::ordered_json describe(const GenerationResult &result, const Instance &instance,
                                const std::optional<Tokenizer> &tokenizer) {
  nlohmann::ordered_json line = {{"tokens", result.tokens}};
  if (tokenizer)
    line["text"] =
        tokenizer->decode(std::span(result.tokens).first(result.tokens.size() - result.stopped));
  line["finish_reason"] = result.stopped ? "stop" : "length";
  line["device"] = instance.device().gpu().label;
  line["launches"] = instance.launches();
  return line;
}

} // namespace

int run(const Arguments &arguments) {
  if (!arguments.prompt && !arguments.ids)
    throw BadInput("run needs --prompt TEXT or --ids 1,2,3");
  if (arguments.logits == "-")
    throw BadInput("--logits needs a file; standard output has the text");
  auto resolved = [](const std::string &file) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(file, ignored), ignored);
  };
  if (arguments.trace && arguments.logits &&
      resolved(*arguments.trace) == resolved(*arguments.logits))
    throw BadInput("--trace and --logits both name {}; give each its own file", *arguments.trace);
  if (arguments.trace && arguments.sanitizes)
    throw BadInput("--trace needs a clock, and --sanitize has none; give one of them");
  GenerationRequest request{.prompt =
                                arguments.ids ? parseIds(*arguments.ids) : std::vector<int32_t>(),
                            .maxTokens = arguments.maxTokens.value_or(kDefaultMaxTokens),
                            .prefillChunk = arguments.prefillChunk.value_or(0),
                            .keepsLogits = arguments.logits.has_value()};
  DeviceChoice devices = DeviceChoice::of(arguments);
  Model model(ModelFiles::locate(arguments.model, true), arguments.model,
              [&] { return devices.defaultTarget(); });
  std::optional<Tokenizer> tokenizer = findTokenizer(arguments, model);
  if (arguments.prompt)
    request.prompt = tokenizer->encode(*arguments.prompt);
  if (!arguments.ignoresEos)
    request.stopTokens = findStopTokens(arguments, model);

  // All that can be refused is, before the seconds that code generation takes.
  if (arguments.logits)
    model.files().checkOutput(*arguments.logits);
  if (arguments.trace)
    model.files().checkOutput(*arguments.trace);
  request.check(model.program());
  checkWeights(model.program(), model.weights());

  Device device(arguments.trace ? devices.pickWithClock(model.program(), arguments.model)
                                : devices.pick(model.program()));
  Artifact artifact = arguments.trace ? withTracing(model.artifact()) : model.artifact();
  Instance instance(device, artifact, model.weights(), {.positions = request.positions()});
  Streamer streamer(tokenizer, request.stopTokens);
  catchInterrupt();
  request.interrupted = &interrupted;
  GenerationResult result;
  try {
    result = generate(instance, request, [&](int32_t token) {
      if (!arguments.json)
        streamer.push(token);
    });
  } catch (const Failure &error) {
    if (!interrupted)
      throw;
    if (!arguments.json)
      streamer.finish();
    say(error.what());
    return kInterruptedStatus;
  }
  if (arguments.json)
    printJsonLine(describe(result, instance, tokenizer));
  else
    streamer.finish();
  if (arguments.logits)
    writeNpy(*arguments.logits, result.logits);
  if (arguments.trace)
    say(describeCriticalPath(writeTrace(*arguments.trace, artifact.program, instance.readTrace(),
                                        kindOfTiming(device.gpu()))));
  return 0;
}

} // namespace mpk::cli
