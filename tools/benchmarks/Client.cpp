#include "tools/benchmarks/Client.h"

#include "runtime/host/Device.h"
#include "support/Error.h"
#include "support/Files.h"

#include <nlohmann/json.hpp>

namespace mpk::benchmarks {
namespace {

mpkc::Module loadModule(const JsonValue &job) {
  std::string bytes = readFile(job.at("artifact").string());
  return mpkc::Module::load(bytes.data(), bytes.size());
}

/// Rank N runs on cuda:N, so only the first GPUs count.
size_t countLinked(std::span<const Gpu> gpus) {
  try {
    requirePeers(gpus);
    return gpus.size();
  } catch (const Failure &) {
    return countLinked(gpus.first(gpus.size() - 1));
  }
}

/// A driver does not report a read rate, so a modelled GPU's comes from its target.
nlohmann::json describeMachine(const std::string &modelled) {
  // First, so that a wrong name is not reported as the driver's failure.
  Target rated = modelled.empty() ? Target() : Gpu::makeTimed(findTarget(modelled)).target;
  std::vector<Gpu> gpus = Gpu::allCuda();
  const Gpu &first = gpus.front();
  first.target.check();
  if (modelled.empty())
    rated = first.target;
  int l2Bytes = 0;
  first.driver->check(
      first.driver->deviceGetAttribute(&l2Bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, first.handle),
      "querying the GPU");
  return {{"name", first.target.name},
          {"l2_bytes", l2Bytes},
          {"linked_gpus", countLinked(gpus)},
          {"gigabytes_per_second", rated.gigabytesPerSecond}};
}

nlohmann::json doJob(const JsonValue &job) {
  Answer answer = job.find("engine") ? timeEngine(job) : timeLaunches(job);
  return {{"samples", answer.samples}, {"host_us", answer.hostMicroseconds}};
}

} // namespace

Ranks::Ranks(const JsonValue &job) : module(loadModule(job)), weights(job.at("weights").string()) {
  for (int64_t rank = 0; rank < module.info().tensor_parallel; ++rank) {
    std::string name = fmt::format("cuda:{}", rank);
    mpk_device_options options{};
    options.name = name.c_str();
    devices.emplace_back(options);
  }
}

void Ranks::addModel(mpk_model_options options, Answer &answer) {
  options.weights_path = weights.c_str();
  options.rank = std::ssize(models);
  answer.time("mpk_model_create",
              [&] { models.emplace_back(devices[options.rank], module, options); });
  if (devices.size() > 1 && models.size() == devices.size())
    mpkc::Model::join(models);
}

mpk_sampling samplingOf(const JsonValue &job) {
  const nlohmann::json &given = job.at("sampling").raw();
  return {given.value("temperature", 0.F), given.value("top_p", 0.F), given.value("top_k", 0), 0};
}

std::vector<int32_t> integersOf(const JsonValue &list) {
  return list.raw().get<std::vector<int32_t>>();
}

} // namespace mpk::benchmarks

int main(int argc, char **argv) try {
  using namespace mpk::benchmarks;
  bool describes = argc == 3 && std::string_view(argv[1]) == "--describe";
  if (argc != 2 && !describes)
    throw mpk::BadInput("tools/benchmark.py table runs this, with JOB.json or --describe TARGET");
  nlohmann::json answer =
      describes ? describeMachine(argv[2]) : doJob(mpk::JsonValue::load(argv[1]));
  std::puts(answer.dump().c_str());
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
