#include "runtime/program/TargetTiming.h"
#include "runtime/tasks/ScheduleWriter.h"
#include "support/FileLedger.h"
#include "support/Files.h"
#include "tools/mpkc/Bench.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Progress.h"
#include "tools/mpkc/Search.h"
#include "tools/mpkc/SelfTest.h"

#include <algorithm>
#include <deque>
#include <fmt/format.h>
#include <future>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace mpk::cli {
namespace {

using Clock = std::chrono::steady_clock;
/// A decode step's, and those of a step with more rows, which runs other code.
using Logits = std::array<std::vector<float>, 2>;

constexpr int64_t kDefaultBudget = 600;
/// Compiling takes several times as long as timing on a GPU, so candidates compile ahead.
constexpr unsigned kMostCompiling = 6;
/// A smaller gain on a GPU may be noise.
constexpr double kMeasuredMargin = 0.003;
/// Choices reorder sums, so logits agree only as closely as either agrees with exact arithmetic.
constexpr double kDefaultTolerance = 0.03;
constexpr double kPreciseTolerance = 1e-4;

std::string hashOf(const std::string &text) {
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

std::string inWords(const Tuning &tuning) {
  std::vector<std::string> parts;
  for (const auto &[name, value] : tuning.choices())
    parts.push_back(fmt::format("{}={}", name, value));
  return parts.empty() ? "the defaults" : fmt::format("{}", fmt::join(parts, " "));
}

std::string kernelOf(const Compilation &compilation) {
  return hashOf(compilation.cuda() + writeScheduleJson(compilation.program()));
}

struct Candidate {
  std::string kernel;
  /// Empty if an earlier trial had the same kernel.
  std::optional<Artifact> artifact;
};

class Tuner {
public:
  explicit Tuner(const Arguments &arguments)
      : arguments(arguments), setup(arguments), options(setup.model->program().options),
        graph(JsonValue::parse(setup.model->imported().graphJson(), arguments.model.model)),
        search(options.tuning, setup.gpu.isTimed ? 0 : kMeasuredMargin), devices(setup.gpus) {
    if (setup.model->program().isNetwork)
      throw BadInput("{}: it is a network, and only a decoder's tasks have choices to tune",
                     arguments.model.model);
    // It is not reserved, since a search reads it to resume.
    checkOutput(arguments.output);
    std::string startKernel = kernelOf(setup.model->lowered());
    if (startKernel != kernelOf(lowered(options.tuning)))
      throw BadInput("{}: its schedule is not this compiler's own, and tune would lose it; tune "
                     "its --emit graph-json instead",
                     arguments.model.model);
    subject = describeSearch(startKernel);
    resume();
  }

  void run(Clock::time_point started) {
    std::chrono::duration<double> budget(arguments.budget.value_or(kDefaultBudget));
    Clock::duration longest = {};
    while (!pending.empty() || search.propose()) {
      Clock::time_point now = Clock::now();
      // However small the budget, each run makes progress.
      bool isFirst = longest == Clock::duration();
      if (!isFirst && now - started + longest > budget)
        break;
      startCompiling(isFirst || setup.gpu.isTimed
                         ? 1
                         : std::clamp(std::thread::hardware_concurrency(), 1U, kMostCompiling));
      std::chrono::duration<double> left = budget - (now - started);
      Progress progress(fmt::format("trial {}, with {:.0f} s of the budget left",
                                    search.trials().size() + 1, std::max(0.0, left.count())));
      search.record(attemptNext());
      save();
      const Trial &trial = search.trials().back();
      say(fmt::format("{}: {}", inWords(trial.tuning),
                      trial.stepMicroseconds ? timeOf(trial) : "rejected: " + trial.problem));
      // A kernel that crashed has spoiled the context. That must end the run, not reject the rest.
      for (const Device *device : devices.ranks())
        device->synchronise();
      longest = std::max(longest, Clock::now() - now);
    }
    report();
  }

private:
  Compilation lowered(const Tuning &tuning) const {
    CompileOptions changed = options;
    changed.tuning = tuning;
    Compilation compilation = Compilation::fromJson(graph, nullptr);
    compilation.lower(changed);
    return compilation;
  }

  void startCompiling(size_t atOnce) {
    while (pending.size() < atOnce) {
      std::optional<Tuning> tuning = search.propose(pending);
      if (!tuning)
        return;
      auto compile = [this, tuning, earlier = search.trials()] {
        Compilation compilation = lowered(*tuning);
        Candidate candidate{kernelOf(compilation), std::nullopt};
        if (std::ranges::count(earlier, candidate.kernel, &Trial::kernel) == 0)
          candidate.artifact = compilation.build();
        return candidate;
      };
      pending.push_back(*tuning);
      compiling.push_back(std::async(std::launch::async, compile));
    }
  }

  Logits logitsOf(Benchmark &benchmark) const {
    int64_t rows =
        std::min<int64_t>({device::kRowTile + 1, options.maxRows, setup.workload().context});
    return {benchmark.step(), benchmark.stepOfRows(rows, StepKind::Decode)};
  }

  /// The file does not keep the start's logits.
  void recomputeExpected() {
    Artifact artifact = lowered(options.tuning).build();
    Benchmark benchmark(devices, artifact, setup.weights(), setup.workload());
    expected = logitsOf(benchmark);
  }

  double checkAndTime(const Artifact &artifact) {
    setup.sanitize(artifact);
    Benchmark benchmark(devices, artifact, setup.weights(), setup.workload());
    Logits found = logitsOf(benchmark);
    if (!expected)
      expected = found;
    double tolerance = options.precise ? kPreciseTolerance : kDefaultTolerance;
    for (size_t i = 0; i < found.size(); ++i)
      if (double error = relativeError(found[i], (*expected)[i]); error > tolerance)
        throw Failure("its logits are {:.1e} from the start's, and {:.1e} is allowed", error,
                      tolerance);
    return benchmark.time().stepMicroseconds;
  }

  Trial attemptNext() {
    bool isStart = search.trials().empty();
    if (!isStart && !expected)
      recomputeExpected();
    Trial trial{pending.front()};
    std::future<Candidate> compiled = std::move(compiling.front());
    pending.erase(pending.begin());
    compiling.pop_front();
    try {
      Candidate candidate = compiled.get();
      trial.kernel = candidate.kernel;
      auto same = std::ranges::find(search.trials(), trial.kernel, &Trial::kernel);
      if (same != search.trials().end())
        return {trial.tuning, same->kernel, same->stepMicroseconds, same->problem};
      trial.stepMicroseconds = checkAndTime(*candidate.artifact);
    } catch (const Error &error) {
      if (isStart)
        throw;
      std::string_view message = error.what();
      trial.problem = message.substr(0, message.find('\n'));
    }
    return trial;
  }

  /// All that must be the same for times to be compared. The start's kernel stands for the release.
  nlohmann::json describeSearch(const std::string &startKernel) const {
    const Target &gpu = setup.gpu.target;
    nlohmann::json described = toJson(options);
    described.update({{"model", hashOf(graph.raw().dump() + startKernel)},
                      {"gpu", gpu.name},
                      {"timing", kindOfTiming(setup.gpu)},
                      {"batch", setup.workload().batch},
                      {"context", setup.workload().context}});
    if (setup.gpu.isTimed)
      described["timing_parameters"] = hashOf(mpk::toJson(timingOf(gpu)).dump());
    return described;
  }

  void requireSameSearch(const JsonValue &file) const {
    readTuningFile(file);
    if (!file.find("search"))
      file.refuse("it is a tuning with no search to resume; to start from it, give it to --tuning "
                  "and name another -o");
    auto compare = [&](const std::string &key) {
      if (JsonValue found = file.at("search").at(key); found.raw() != subject.at(key))
        found.refuse(fmt::format("it is {}, and this search has {}; give the same model and "
                                 "options to resume, or another -o",
                                 found.excerpt(), subject.at(key).dump()));
    };
    // The model's hash changes with any option, and names none.
    for (const auto &[key, value] : subject.items())
      if (key != "model")
        compare(key);
    compare("model");
  }

  std::string countOfTrials() const {
    size_t count = search.trials().size();
    return fmt::format("{} trial{}", count, count == 1 ? "" : "s");
  }

  void resume() {
    if (!std::filesystem::is_regular_file(arguments.output) ||
        std::filesystem::is_empty(arguments.output))
      return;
    JsonValue file = JsonValue::load(arguments.output);
    requireSameSearch(file);
    for (const JsonValue &entry : file.at("trials").elements()) {
      Trial trial = readTrial(entry);
      if (search.trials().empty() && !trial.stepMicroseconds)
        entry.refuse("the first trial is the start, and must have a time");
      search.record(std::move(trial));
    }
    say("resuming after " + countOfTrials());
    // The earlier runs may not have been checked.
    if (arguments.sanitizes && !search.trials().empty())
      setup.sanitize(lowered(search.best().tuning).build());
  }

  /// A trial to a line.
  void save() const {
    auto compact = [](const nlohmann::json &value) {
      return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    };
    nlohmann::json file = toTuningFile(search.best().tuning);
    file["search"] = subject;
    file["step_us"] = *search.best().stepMicroseconds;
    std::string text = "{\n";
    for (const auto &[key, value] : file.items())
      text += fmt::format("  \"{}\": {},\n", key, compact(value));
    std::vector<std::string> trials;
    for (const Trial &trial : search.trials())
      trials.push_back(compact(toJson(trial)));
    writeFile(arguments.output, fmt::format("{}  \"trials\": [\n    {}\n  ]\n}}\n", text,
                                            fmt::join(trials, ",\n    ")));
  }

  std::string timeOf(const Trial &trial) const {
    return fmt::format("{:.1f} us ({})", *trial.stepMicroseconds, kindOfTiming(setup.gpu));
  }

  void report() const {
    const Trial &start = search.trials().front();
    const Trial &best = search.best();
    bool isFinished = !search.propose();
    if (best.tuning.find("attention_splits") || best.tuning.find("attention_run_tiles"))
      say(fmt::format("the choices for attention suit a context of {}, and may slow others",
                      setup.workload().context));
    nlohmann::ordered_json facts = {
        {"timing", kindOfTiming(setup.gpu)},        {"step_us", *best.stepMicroseconds},
        {"start_step_us", *start.stepMicroseconds}, {"choices", best.tuning.choices()},
        {"trials", search.trials().size()},         {"finished", isFinished}};
    facts.update(modelFacts(setup.gpu));
    if (arguments.json)
      printJsonLine(facts);
    else
      print(fmt::format("start  {}: {}\nbest   {}: {}\n{}; {}\n", timeOf(start),
                        inWords(start.tuning), timeOf(best), inWords(best.tuning), countOfTrials(),
                        isFinished ? "the search is finished" : "run it again to go on") +
            printable(reportModel(facts)));
  }

  const Arguments &arguments;
  BenchSetup setup;
  CompileOptions options;
  JsonValue graph;
  Search search;
  Devices devices;
  nlohmann::json subject;
  std::optional<Logits> expected;
  std::vector<Tuning> pending;
  /// One for each of those. They read the members above, so they must end first.
  std::deque<std::future<Candidate>> compiling;
};

} // namespace

int tune(const Arguments &arguments) {
  Clock::time_point started = Clock::now();
  if (arguments.model.schedule)
    throw BadInput("--schedule fixes the tiles, which tune must be free to change; leave it out");
  requireFile("-o", arguments.output);
  Tuner(arguments).run(started);
  return 0;
}

} // namespace mpk::cli
