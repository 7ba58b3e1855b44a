#include "compiler/Compilation.h"
#include "compiler/codegen/NvrtcLibrary.h"
#include "runtime/host/LoadedKernel.h"
#include "runtime/program/TargetTiming.h"
#include "runtime/tasks/CheckedProgram.h"
#include "support/Files.h"
#include "support/Sizes.h"
#include "tools/hub/HubClient.h"
#include "tools/mpkc/Commands.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Devices.h"
#include "tools/mpkc/Progress.h"
#include "tools/mpkc/SelfTest.h"
#include "tools/probe/Survey.h"

#include <nlohmann/json.hpp>

namespace fs = std::filesystem;

namespace mpk::cli {
namespace {

using Json = nlohmann::ordered_json;

std::set<fs::path> entriesOf(const fs::path &folder) {
  std::error_code ignored;
  return {fs::directory_iterator(folder, ignored), fs::directory_iterator()};
}

/// The artifact beside a test case that uses most of `gpu`.
Artifact findPrebuilt(const Gpu &gpu, const fs::path &folder, bool precise) {
  auto merit = [](const Artifact &artifact) {
    return std::pair(artifact.program.options.target.arch, artifact.program.options.workers);
  };
  std::optional<Artifact> best;
  for (const fs::path &path : entriesOf(folder)) {
    if (path.extension() != ".mpk")
      continue;
    std::optional<Artifact> artifact = decodeArtifact(readFile(path), path.string()).runnable;
    if (!artifact || artifact->program.options.precise != precise)
      continue;
    CheckedProgram checked(artifact->program);
    if (!misfit(gpu, artifact->program.options, checked.sharedBytes()) &&
        (!checked.usesWarpgroups() || gpu.target.arch == kWarpgroupArch) &&
        (!best || merit(*artifact) > merit(*best)))
      best = std::move(artifact);
  }
  if (!best)
    throw Failure("nothing could be compiled, and no prebuilt kernel fits this GPU");
  return std::move(*best);
}

Artifact compileFor(std::span<const Gpu> gpus, const fs::path &folder, bool precise,
                    const Tuning &tuning) {
  WeightStore weights = WeightStore::open(folder);
  Compilation compilation =
      Compilation::fromJson(JsonValue::load(folder / "config.json"), &weights);
  CompileOptions options{
      .target = gpus.front().target, .precise = precise, .gpus = std::ssize(gpus)};
  options.tuning = tuning;
  compilation.lower(options);
  return compilation.build();
}

class Doctor {
public:
  explicit Doctor(const Arguments &arguments) : arguments(arguments) {}

  int examine() {
    DeviceChoice choice = deviceChoiceOf(arguments);
    report("mpkc", MPK_VERSION);
    canCompile = tryToReport("nvrtc", describeNvrtc);
    std::optional<fs::path> client = findHubClient(executableFolder());
    report("hub client", client ? client->string() : "none, so only cached hub ids resolve");
    if (tryToReport("driver", driverVersion))
      for (const Gpu &gpu : Gpu::allCuda())
        report(gpu.label, describe(gpu), identify(gpu.target));

    if (choice.gpus.empty())
      choice.gpus.push_back(makeVirtual(choice, builtInTargets().front()));
    bool passed = true;
    for (const Gpu &gpu : choice.gpus)
      for (const auto &[folder, precise] : cases()) {
        passed &= test({&gpu, 1}, folder, precise);
        // Only there do prompts have two forms, and float32 takes `mma.sync` anyway.
        if (canCompile && !precise && gpu.target.arch == kWarpgroupArch)
          passed &= test({&gpu, 1}, folder, precise, /*forcesMmaSync=*/true);
      }
    if (choice.gpus.size() > 1)
      passed &= testTogether(choice.gpus);
    return passed ? 0 : 1;
  }

private:
  static std::string describeNvrtc() {
    const NvrtcLibrary &nvrtc = NvrtcLibrary::get();
    return nvrtc.description + (nvrtc.isTested ? "" : ", which mpkc is not tested with");
  }

  static std::string driverVersion() {
    int version = 0;
    cudaDriver().check(cudaDriver().driverGetVersion(&version), "querying the driver's version");
    return fmt::format("for CUDA {}.{}", version / 1000, version % 1000 / 10);
  }

  static std::string describe(const Gpu &gpu) {
    const Target &card = gpu.target;
    std::string text =
        fmt::format("{}: sm_{}, {} SMs, {}{}", card.name, card.arch, card.smCount,
                    formatBytes(card.memoryBytes), gpu.hasWatchdog ? ", a watchdog" : "");
    if (const Target *known = findBuiltIn(card))
      text += fmt::format("; the built-in target {}", known->name);
    else if (isReadRateDerived(card))
      text += fmt::format("; reads {} GB/s, derived from its memory's clock and bus width",
                          card.gigabytesPerSecond);
    try {
      card.check();
    } catch (const BadInput &error) {
      text += fmt::format("; not usable: {}", error.what());
    }
    return text;
  }

  static Json identify(const Target &card) {
    const Target *known = findBuiltIn(card);
    return {{"gpu", card.name}, {"target", known ? Json(known->name) : Json()}};
  }

  /// Each is a checkpoint, in a folder named for the precision that it is tested in.
  static std::vector<std::pair<fs::path, bool>> cases() {
    fs::path root = (executableFolder() / "../share/mpkc/selftest").lexically_normal();
    std::vector<std::pair<fs::path, bool>> found;
    for (bool precise : {false, true})
      for (const fs::path &folder : entriesOf(root / (precise ? "precise" : "default")))
        found.emplace_back(folder, precise);
    if (found.empty())
      throw Failure("{}: the self-test's cases are missing; keep share/ beside bin/",
                    root.string());
    return found;
  }

  void report(const std::string &topic, const std::string &finding,
              const Json &details = Json::object()) const {
    if (!arguments.json)
      return print(fmt::format("{:<11} {}\n", topic, finding));
    Json line = {{"topic", topic}, {"message", finding}};
    line.update(details);
    printJsonLine(line);
  }

  bool tryToReport(const std::string &topic, std::string (*find)()) const {
    try {
      report(topic, find());
      return true;
    } catch (const Failure &error) {
      report(topic, fmt::format("none: {}", error.what()));
      return false;
    }
  }

  /// An NVRTC that is older than the GPU cannot compile for it.
  Artifact kernelFor(std::span<const Gpu> gpus, const fs::path &folder, bool precise,
                     bool forcesMmaSync) const {
    Tuning tuning;
    if (forcesMmaSync)
      tuning.set("wgmma", 0);
    try {
      if (canCompile)
        return compileFor(gpus, folder, precise, tuning);
    } catch (const Error &error) {
      if (gpus.size() > 1 || forcesMmaSync)
        throw;
      say(fmt::format("looking for a prebuilt kernel: {}", error.what()));
    }
    return findPrebuilt(gpus.front(), folder, precise);
  }

  bool testTogether(std::vector<Gpu> gpus) const {
    Target first = gpus.front().target;
    std::erase_if(gpus, [&](const Gpu &gpu) {
      return gpu.target.arch != first.arch || gpu.target.smCount != first.smCount;
    });
    gpus = linkedAmong(gpus);
    gpus.resize(std::min<size_t>(gpus.size(), device::kMaxGpus));
    report("peers", gpus.size() > 1 ? labelOf(gpus) + " can work together"
                                    : "no two like the first GPU have peer access and atomics");
    auto [folder, precise] = cases().back();
    return gpus.size() == 1 || !canCompile || test(gpus, folder, precise);
  }

  bool test(std::span<const Gpu> gpus, const fs::path &folder, bool precise,
            bool forcesMmaSync = false) const {
    SelfTestResult result;
    try {
      Progress progress("testing " + folder.filename().string());
      Artifact artifact = kernelFor(gpus, folder, precise, forcesMmaSync);
      result = selfTest(Devices(gpus), artifact, folder);
    } catch (const Error &error) {
      result = {NAN, NAN, error.what()};
    }
    bool passed = result.problem.empty();
    std::string name = folder.filename().string() + (forcesMmaSync ? " on mma.sync" : "");
    if (arguments.json)
      printJsonLine({{"topic", "self-test"},
                     {"device", labelOf(gpus)},
                     {"case", name},
                     {"precise", precise},
                     {"passed", passed},
                     {"error", result.error},
                     {"bound", result.bound},
                     {"graph_replays", result.replays},
                     {"message", result.problem}});
    else
      report("self-test",
             fmt::format("{}, {}{}: {}{}", labelOf(gpus), name, precise ? " (precise)" : "",
                         passed ? "passed" : "FAILED: " + result.problem,
                         std::isnan(result.bound) ? ""
                                                  : fmt::format("; error {:.1e}, allowed {:.1e}",
                                                                result.error, result.bound)));
    return passed;
  }

  const Arguments &arguments;
  bool canCompile = false;
};

Gpu gpuToProbe(const Arguments &arguments) {
  if (arguments.sanitizes)
    throw BadInput("--probe takes times, and --sanitize has none; give one or the other");
  std::optional<std::string> target = arguments.model.target();
  DeviceChoice choice = deviceChoiceOf(arguments);
  if (choice.gpus.empty())
    return Gpu::makeTimed(target ? findTarget(*target) : builtInTargets().front());
  if (target)
    throw BadInput(
        "--target is what the virtual GPU models; add --device virtual, or leave it out");
  if (choice.isListed && choice.gpus.size() > 1)
    throw BadInput("--probe times one GPU, and --device names {}", choice.gpus.size());
  return choice.gpus.front();
}

void probeGpu(const Arguments &arguments, const fs::path &path) {
  Device device(gpuToProbe(arguments));
  const char *source = device.gpu().isTimed ? "modelled" : "measured";
  say(fmt::format("every figure is {}, on {}", source, device.gpu().target.name));
  auto show = [&](const std::string &probe, const Json &figures) {
    if (arguments.json)
      return printJsonLine(
          {{"topic", "probe"}, {"probe", probe}, {"source", source}, {"figures", figures}});
    std::string line = fmt::format("{:<32}", probe);
    for (const auto &[key, value] : figures.items())
      line += fmt::format(" {}={}", key, value.get<double>());
    print(line + "\n");
  };
  Progress progress("probing");
  writeFile(path, probe::survey(device, show).dump(2) + "\n");
}

} // namespace

int doctor(const Arguments &arguments) {
  if (!arguments.probeFile)
    return Doctor(arguments).examine();
  probeGpu(arguments, *arguments.probeFile);
  return 0;
}

} // namespace mpk::cli
