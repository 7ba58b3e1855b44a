#include "runtime/api/Calls.h"
#include "runtime/api/Handles.h"
#include "runtime/api/Tensor.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C API's name.
struct mpk_engine {
  /// It gives the model back when it is dropped, after the kernel has left.
  std::shared_ptr<mpk::api::BoundModel> model;
  mpk::Engine engine;
};

namespace mpk::api {
namespace {

static_assert(int(EventKind::Token) == MPK_TOKEN && int(EventKind::Stopped) == MPK_STOPPED &&
              int(EventKind::LengthReached) == MPK_LENGTH_REACHED &&
              int(EventKind::Cancelled) == MPK_CANCELLED &&
              int(EventKind::LogitsNotFinite) == MPK_LOGITS_NOT_FINITE &&
              int(EventKind::EngineFailed) == MPK_ENGINE_FAILED);

/// All its ranks. The result is the first.
std::shared_ptr<BoundModel> lease(const std::shared_ptr<BoundModel> &model) {
  model->requireDecoder();
  std::vector<BoundModel *> ranks = model->ranks();
  for (const BoundModel *rank : ranks)
    rank->requireFree();
  for (BoundModel *rank : ranks)
    rank->hasEngine = true;
  return {ranks.front(), [model, ranks](BoundModel *) {
            for (BoundModel *rank : ranks)
              rank->hasEngine = false;
          }};
}

EngineOptions engineOptionsOf(const mpk_engine_options *options) {
  mpk_engine_options given =
      optionsOf(options, "mpk_engine_options", offsetof(mpk_engine_options, slice_ms));
  using std::chrono::milliseconds;
  constexpr milliseconds kDefault(100);
  constexpr auto kLongest = duration_cast<milliseconds>(std::chrono::nanoseconds::max());
  if (given.slice_ms < 0)
    throw BadInput("slice_ms is {}; expected at least 1, or 0 for the default", given.slice_ms);
  return {.maxBatch = given.max_batch,
          .prefillChunk = given.prefill_chunk,
          .slice =
              given.slice_ms == 0 ? kDefault : std::min(milliseconds(given.slice_ms), kLongest)};
}

std::vector<int32_t> copyOf(const int32_t *tokens, size_t count, std::string_view name) {
  std::span<const int32_t> list = listOf(tokens, count, name);
  return {list.begin(), list.end()};
}

device::Sampling samplingOf(const mpk_sampling &given) {
  return {given.temperature, given.top_p, given.top_k, given.seed};
}

/// Without its logits.
Request requestOf(const mpk_request &given) {
  return {.prompt = copyOf(given.prompt, given.prompt_length, "prompt"),
          .maxTokens = given.max_tokens,
          .stopTokens = copyOf(given.stop_tokens, given.stop_token_count, "stop_tokens"),
          .sampling = samplingOf(given.sampling)};
}

Request requestOf(const mpk_request &given, const BoundModel &model) {
  Request request = requestOf(given);
  if (given.logits) {
    request.check(model.program());
    int64_t width = model.program().logitsWidth();
    Tensor logits(*given.logits, "logits");
    logits.expect(ElementType::F32, {request.maxTokens, width});
    logits.expectDense();
    request.borrowed = logits.borrow(model.device);
    request.keptLogits = request.borrowed.address();
  }
  return request;
}

} // namespace

extern "C" {

mpk_status mpk_engine_create(mpk_model *model, const mpk_engine_options *options,
                             mpk_engine **engine) {
  return guarded([&] {
    const std::shared_ptr<BoundModel> &bound = required(model, "model").state;
    required(engine, "engine");
    EngineOptions given = engineOptionsOf(options);
    std::shared_ptr<BoundModel> leader = lease(bound);
    Group group = leader->group();
    // Ranks that a refused step has stopped would otherwise fail the first requests.
    if (group.ranks().size() > 1)
      group.reset();
    *engine = new mpk_engine{leader, Engine(std::move(group), given)};
  });
}

void mpk_engine_destroy(mpk_engine *engine) { destroy(engine); }

mpk_status mpk_sampling_check(const mpk_sampling *sampling) {
  return guarded([&] { checkSampling(samplingOf(required(sampling, "sampling"))); });
}

mpk_status mpk_module_check_engine(const mpk_module *module, const mpk_engine_options *options) {
  return guarded(
      [&] { engineOptionsOf(options).resolved(required(module, "module").state->decoder()); });
}

mpk_status mpk_module_check_request(const mpk_module *module, const mpk_request *request) {
  return guarded([&] {
    requestOf(optionsOf(&required(request, "request"), "mpk_request"))
        .check(required(module, "module").state->decoder());
  });
}

mpk_status mpk_engine_submit(mpk_engine *engine, const mpk_request *request, int64_t *id) {
  return guarded([&] {
    required(engine, "engine");
    required(id, "id");
    *id = engine->engine.submit(
        requestOf(optionsOf(&required(request, "request"), "mpk_request"), *engine->model));
  });
}

mpk_status mpk_engine_cancel(mpk_engine *engine, int64_t id) {
  return guarded([&] { required(engine, "engine").engine.cancel(id); });
}

mpk_status mpk_engine_poll(mpk_engine *engine, mpk_event *events, size_t capacity, size_t *count,
                           int32_t timeoutMs) {
  return guarded([&] {
    required(count, "count") = 0;
    std::span<mpk_event> room = listOf(events, capacity, "events");
    auto timeout =
        timeoutMs < 0 ? std::chrono::nanoseconds::max() : std::chrono::milliseconds(timeoutMs);
    for (const RequestEvent &event : required(engine, "engine").engine.poll(capacity, timeout))
      room[(*count)++] = {event.request, static_cast<int32_t>(event.kind), event.token};
  });
}

mpk_status mpk_engine_get_info(mpk_engine *engine, mpk_engine_info *info) {
  return guarded([&] {
    Engine::Info now = required(engine, "engine").engine.info();
    fillInfo(info, {0, now.openRequests, now.pages, now.freePages, now.launches},
             "mpk_engine_info");
  });
}

} // extern "C"

} // namespace mpk::api
