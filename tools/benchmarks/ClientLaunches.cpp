// The step level, and the graph level for a network.

#include "support/ScopeExit.h"
#include "tools/benchmarks/Client.h"
#include "tools/measure/CapturedGraph.h"
#include "tools/measure/Stopwatch.h"

#include <deque>
#include <numeric>

namespace mpk::benchmarks {
namespace {

/// One rank's stream and tensors.
class Caller {
public:
  Caller(const JsonValue &job, Ranks &ranks, Answer &answer)
      : rank(ranks.models.size()), ranks(ranks), answer(answer), own(Gpu::allCuda().at(rank)) {
    std::vector<mpk_tensor> caches = ranks.module.tensors(MPK_CACHES);
    for (mpk_tensor &cache : caches) {
      cache.shape[0] = job.at("launches").at("pages").integer();
      allocate(cache);
    }
    mpk_model_options options{};
    options.caches = caches.data();
    options.cache_count = caches.size();
    ranks.addModel(options, answer);

    if (ranks.module.info().vocabulary != 0) {
      for (const JsonValue &lists : job.at("launches").at("steps").elements())
        steps.emplace_back(stepOf(lists, samplingOf(job))).is_prompt =
            job.at("launches").at("is_prompt").boolean();
      return;
    }
    for (mpk_tensor_role role : {MPK_INPUTS, MPK_OUTPUTS})
      for (const mpk_tensor &port : ranks.module.tensors(role))
        allocate(ports.emplace_back(port));
  }

  const Device &device() const { return own; }

  /// With its context current, as an engine would have it.
  void launch(int64_t index) const {
    const Driver &driver = *own.gpu().driver;
    CUcontext context = nullptr;
    driver.check(driver.primaryCtxRetain(&context, own.gpu().handle), "finding the context");
    driver.check(driver.ctxPushCurrent(context), "entering the context");
    ScopeExit leave([&] {
      driver.ctxPopCurrent(&context);
      driver.primaryCtxRelease(own.gpu().handle);
    });
    const mpkc::Model &model = ranks.models[rank];
    if (steps.empty())
      answer.time("mpk_model_run", [&] { model.run(ports, own.stream()); });
    else
      answer.time("mpk_model_step", [&] { model.step(steps[index % steps.size()], own.stream()); });
  }

  void wait() const { ranks.models[rank].wait(own.stream()); }

private:
  /// Fills it with zeros.
  void allocate(mpk_tensor &tensor) const {
    // No element of the table's models is wider.
    size_t bytes = std::reduce(tensor.shape, tensor.shape + tensor.rank, int64_t(sizeof(float)),
                               std::multiplies());
    tensor.data = ranks.devices[rank].allocate(bytes);
    own.call("clearing a tensor", &Driver::memsetD8Async,
             reinterpret_cast<CUdeviceptr>(tensor.data), 0, bytes, own.stream());
  }

  template <typename T>
  void *upload(const std::vector<T> &values) const {
    void *data = ranks.devices[rank].allocate(values.size() * sizeof(T));
    ranks.devices[rank].write(data, values.data(), values.size() * sizeof(T));
    return data;
  }

  mpk_tensor *addList(const std::vector<int32_t> &values) {
    return &lists.emplace_back(
        mpk_tensor{nullptr, upload(values), MPK_I32, 1, {std::ssize(values)}, {}});
  }

  mpk_step stepOf(const JsonValue &given, mpk_sampling sampling) {
    mpk_step step{};
    step.token_ids = addList(integersOf(given.at("token_ids")));
    step.query_starts = addList(integersOf(given.at("query_starts")));
    step.sequence_lengths = addList(integersOf(given.at("sequence_lengths")));
    int64_t batch = step.sequence_lengths->shape[0];
    mpk_tensor *table = addList(integersOf(given.at("block_table")));
    table->rank = 2;
    table->shape[1] = table->shape[0] / batch;
    table->shape[0] = batch;
    step.block_table = table;
    step.tokens = addList(std::vector<int32_t>(batch));
    if (sampling.temperature != 0)
      step.sampling = static_cast<mpk_sampling *>(upload(std::vector(batch, sampling)));
    return step;
  }

  size_t rank;
  Ranks &ranks;
  Answer &answer;
  Device own;
  /// The steps point into this.
  std::deque<mpk_tensor> lists;
  std::vector<mpk_step> steps;
  std::vector<mpk_tensor> ports;
};

} // namespace

Answer timeLaunches(const JsonValue &job) {
  Answer answer;
  Ranks ranks(job);
  std::deque<Caller> callers;
  while (callers.size() < ranks.devices.size())
    callers.emplace_back(job, ranks, answer);
  auto launch = [&](int64_t count) {
    for (int64_t index = 0; index < count; ++index)
      for (const Caller &caller : callers)
        caller.launch(index);
  };

  JsonValue launches = job.at("launches");
  int64_t passes = launches.at("passes").integer(1);
  int64_t timed = passes * std::ssize(launches.at("steps").elements());
  Stopwatch stopwatch(callers.front().device());
  while (std::ssize(answer.samples) < job.at("samples").integer()) {
    launch(launches.at("lead").integer());
    stopwatch.start();
    launch(timed);
    stopwatch.stop();
    for (const Caller &caller : callers)
      caller.wait();
    answer.samples.push_back({stopwatch.microseconds() / static_cast<double>(passes)});
  }
  if (int64_t captured = launches.at("captured").integer())
    CapturedGraph neverLaunched(callers.front().device(), [&] {
      for (int64_t index = 0; index < captured; ++index)
        callers.front().launch(index);
    });
  return answer;
}

} // namespace mpk::benchmarks
