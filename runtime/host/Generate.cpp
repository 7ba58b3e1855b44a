#include "runtime/host/Generate.h"

namespace mpk {

GenerationResult generate(const Group &group, Request request, EngineOptions options) {
  const Instance &instance = group.leader();
  request.check(instance.program());
  int64_t width = instance.program().logitsWidth();
  int64_t rowBytes = width * int64_t(sizeof(float));
  DeviceMemory keptLogits(instance.device(), request.maxTokens * rowBytes);
  request.keptLogits = keptLogits.address();
  options.maxBatch = 1;
  Engine engine(group, options);
  engine.submit(request);

  GenerationResult result;
  for (const RequestEvent &event : engine.drain()) {
    if (event.kind == EventKind::Token)
      result.tokens.push_back(event.token);
    if (event.kind == EventKind::LogitsNotFinite)
      throw Failure("{}", describeNotFinite(instance.program(), std::ssize(request.prompt) +
                                                                    std::ssize(result.tokens) - 1));
    result.stopped = event.kind == EventKind::Stopped;
  }
  result.logits.shape = {std::ssize(result.tokens), width};
  result.logits.values.resize(result.tokens.size() * width);
  keptLogits.read(0, result.logits.values.data(), std::ssize(result.tokens) * rowBytes);
  return result;
}

} // namespace mpk
