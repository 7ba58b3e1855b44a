// The engine level.

#ifndef MPK_TOOLS_PYTHON_NATIVE_ENGINE_H
#define MPK_TOOLS_PYTHON_NATIVE_ENGINE_H

#include "tools/python/native/Dispatcher.h"
#include "tools/python/native/Model.h"

namespace mpk::python {

class Request {
public:
  Request(std::shared_ptr<Dispatcher> dispatcher, std::shared_ptr<Dispatcher::Inbox> inbox)
      : dispatcher(std::move(dispatcher)), inbox(std::move(inbox)) {}
  ~Request() { dispatcher->cancel(*inbox); }

  void cancel() { check(dispatcher->cancel(*inbox)); }

  /// Gives up soon, so that Python can run its signal handlers.
  std::optional<std::pair<mpk_event_kind, int32_t>> take() {
    std::optional<mpk_event> event = dispatcher->take(*inbox, std::chrono::milliseconds(50));
    if (!event)
      return std::nullopt;
    if (event->kind == MPK_ENGINE_FAILED)
      throw StatusError(MPK_FAILED, "the engine failed: " + inbox->failure);
    return std::pair(static_cast<mpk_event_kind>(event->kind), event->token);
  }

private:
  std::shared_ptr<Dispatcher> dispatcher;
  std::shared_ptr<Dispatcher::Inbox> inbox;
};

struct Engine {
  Engine(const std::shared_ptr<Model> &model, int64_t maxBatch, int64_t prefillChunk,
         int64_t sliceMs) {
    auto options = sized<mpk_engine_options>();
    options.max_batch = maxBatch;
    options.prefill_chunk = prefillChunk;
    options.slice_ms = sliceMs;
    WithoutGil released;
    dispatcher = std::make_shared<Dispatcher>(model->createEngine(options), model);
  }

  Request *submit(const std::vector<int32_t> &prompt, int64_t maxTokens,
                  const std::vector<int32_t> &stopTokens, float temperature, float topP,
                  int64_t topK, uint64_t seed, const Tensor *logits) const {
    mpk_tensor logitsView = logits ? logits->view() : mpk_tensor{};
    auto request = sized<mpk_request>();
    request.prompt = prompt.data();
    request.prompt_length = prompt.size();
    request.max_tokens = maxTokens;
    request.stop_tokens = stopTokens.data();
    request.stop_token_count = stopTokens.size();
    request.sampling = {temperature, topP, topK, seed};
    request.logits = logits ? &logitsView : nullptr;
    auto lent = logits ? std::make_shared<Tensor>(*logits) : nullptr;
    return new Request(dispatcher, dispatcher->submit(request, lent));
  }

  Counts info() const {
    mpk_engine_info info = dispatcher->info();
    return {{"open_requests", info.open_requests},
            {"pages", info.pages},
            {"free_pages", info.free_pages},
            {"launches", info.launches}};
  }

  void close() const { dispatcher->close(); }

  std::shared_ptr<Dispatcher> dispatcher;
};

} // namespace mpk::python

#endif
