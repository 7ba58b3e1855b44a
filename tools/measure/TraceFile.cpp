#include "tools/measure/TraceFile.h"

#include "support/Files.h"
#include "tools/measure/CriticalPath.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk {
namespace {

using Json = nlohmann::ordered_json;

double microseconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; }

std::string_view nameOf(Activity activity) { return kActivityNames[static_cast<size_t>(activity)]; }

/// Chrome's trace event format.
class Timeline {
public:
  /// What follows is of another GPU, which has a clock of its own.
  void addProcess(uint64_t start, const std::string &title) {
    origin = start;
    add({{"ph", "M"}, {"name", "process_name"}, {"pid", ++process}, {"args", {{"name", title}}}});
  }

  void addTrack(int64_t track, const std::string &name) {
    add({{"ph", "M"},
         {"name", "thread_name"},
         {"pid", process},
         {"tid", track},
         {"args", {{"name", name}}}});
  }

  void addSlice(int64_t track, std::string_view name, std::string_view category, uint64_t begin,
                uint64_t end) {
    add({{"ph", "X"},
         {"name", name},
         {"cat", category},
         {"pid", process},
         {"tid", track},
         {"ts", microseconds(begin - origin)},
         {"dur", microseconds(end - begin)}});
  }

  std::string text() const {
    return fmt::format("{{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n{}\n]}}\n",
                       fmt::join(events, ",\n"));
  }

private:
  void add(const Json &event) {
    events.push_back(event.dump(-1, ' ', false, Json::error_handler_t::replace));
  }

  uint64_t origin = 0;
  int64_t process = 0;
  std::vector<std::string> events;
};

void addGpu(Timeline &timeline, const std::string &title, const Program &program,
            const Trace &trace) {
  const Plan &plan = program.plans[trace.plan];
  constexpr int64_t kPathTrack = 1;
  constexpr int64_t kFirstSmTrack = 2;
  timeline.addProcess(startOf(trace.tasks), title);
  timeline.addTrack(kPathTrack, "critical path");
  for (int64_t worker = 0; worker < program.options.workers; ++worker)
    timeline.addTrack(kFirstSmTrack + worker, fmt::format("SM {}", worker));

  std::vector<std::string> names = plan.taskNames();
  for (const Phase &phase : criticalPath(plan, trace.tasks))
    timeline.addSlice(kPathTrack, fmt::format("{}: {}", names[phase.task], nameOf(phase.activity)),
                      "path", phase.begin, phase.end);
  for (const TracedTask &entry : trace.tasks) {
    std::vector<Phase> phases = phasesOf(entry);
    if (phases.empty())
      continue;
    int64_t track = kFirstSmTrack + entry.worker;
    timeline.addSlice(track, names[entry.task], "task", phases.front().begin, phases.back().end);
    for (const Phase &phase : phases)
      timeline.addSlice(track, nameOf(phase.activity), "phase", phase.begin, phase.end);
  }
}

using Totals = std::array<uint64_t, kActivityNames.size()>;

Json describe(const Totals &totals) {
  Json row;
  uint64_t sum = 0;
  for (size_t activity = 0; activity < totals.size(); ++activity) {
    row[fmt::format("{}_us", kActivityNames[activity])] = microseconds(totals[activity]);
    sum += totals[activity];
  }
  row["total_us"] = microseconds(sum);
  return row;
}

/// The same operator of each layer has the same name but for a number.
std::string withoutNumbers(std::string_view name) {
  std::string pattern;
  bool wasDigit = false;
  for (char letter : name) {
    bool isDigit = letter >= '0' && letter <= '9';
    if (!isDigit || !wasDigit)
      pattern += isDigit ? '*' : letter;
    wasDigit = isDigit;
  }
  return pattern;
}

Json summarise(const Plan &plan, const std::vector<Phase> &path, std::string_view timing) {
  std::vector<Totals> byOperator(plan.operators.size());
  Totals all = {};
  for (const Phase &phase : path)
    for (Totals *totals : {&all, &byOperator[plan.tasks[phase.task].source]})
      (*totals)[static_cast<size_t>(phase.activity)] += phase.end - phase.begin;

  nlohmann::ordered_map<std::string, Totals> groups;
  for (size_t index = 0; index < byOperator.size(); ++index) {
    Totals &group = groups[withoutNumbers(plan.operators[index].name)];
    std::ranges::transform(group, byOperator[index], group.begin(), std::plus());
  }
  Json summary = describe(all);
  summary["timing"] = timing;
  summary["operators"] = Json::object();
  for (const auto &[name, totals] : groups)
    if (totals != Totals())
      summary["operators"][name] = describe(totals);
  return summary;
}

} // namespace

Json writeTrace(const std::filesystem::path &file, const Program &program,
                const std::vector<Trace> &traces, std::string_view timing) {
  Timeline timeline;
  for (size_t gpu = 0; gpu < traces.size(); ++gpu)
    addGpu(timeline,
           fmt::format("{}{} ({})", program.options.target.name,
                       traces.size() > 1 ? fmt::format(", rank {}", gpu) : "", timing),
           program, traces[gpu]);
  writeFile(file, timeline.text());
  const Plan &plan = program.plans[traces.front().plan];
  return summarise(plan, criticalPath(plan, traces.front().tasks), timing);
}

std::string describeCriticalPath(const Json &summary) {
  auto row = [](const std::string &name, const Json &times) {
    std::string line = "\n";
    for (const char *key : {"streaming_us", "waiting_us", "computing_us", "total_us"})
      line += fmt::format("{:>11.1f}", times.at(key).get<double>());
    return line + "  " + name;
  };
  std::string text =
      fmt::format("critical path of a traced step, in us ({})\n{:>11}{:>11}",
                  summary.at("timing").get<std::string>(), fmt::join(kActivityNames, ""), "total");
  for (const auto &[name, times] : summary.at("operators").items())
    text += row(name, times);
  return text + row("all", summary);
}

} // namespace mpk
