#include "tools/mpkc/BenchReport.h"

#include "support/Sizes.h"
#include "tools/measure/TraceFile.h"
#include "tools/mpkc/BenchFacts.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace mpk::cli {
namespace {

using Json = nlohmann::ordered_json;

/// What follows the floor's bytes.
std::string describeFloor(const Json &facts, std::string_view whole) {
  if (facts.at("floor_us").is_null())
    return "; this GPU's read rate is unknown, so name a target file that has it";
  auto floor = facts.at("floor_us").get<double>();
  std::string rate = facts.at("floor_bound") == "memory"
                         ? fmt::format("at the {} rate of DRAM, less what L2 can keep",
                                       facts.contains("read_rate_from") ? "derived" : "best")
                         : fmt::format("for {:.3g} GFLOP at the tensor cores' peak",
                                       facts.at("floor_flops").get<double>() / 1e9);
  return fmt::format(": {:.1f} us {} (modelled), {:.1f}% of the {}", floor, rate,
                     100 * floor / facts.at("step_us").get<double>(), whole);
}

std::string reportExtension(const Json &facts) {
  std::vector<std::string> parts;
  if (facts.contains("layers_timed"))
    parts.push_back(fmt::format("{} of {} layers", facts.at("layers_timed").get<int64_t>(),
                                facts.at("layers").get<int64_t>()));
  if (facts.contains("prefill_chunks_timed"))
    parts.push_back(
        fmt::format("{} of the prompt's chunks", facts.at("prefill_chunks_timed").get<int64_t>()));
  return parts.empty() ? ""
                       : labelled("extended", fmt::format("from {}; --all-layers times everything",
                                                          fmt::join(parts, " and ")));
}

std::string reportCriticalPath(const Json &facts) {
  std::string text;
  if (facts.contains("critical_path"))
    text += "\n" + describeCriticalPath(facts.at("critical_path")) + "\n";
  if (facts.contains("prefill_critical_path"))
    text += "\nfor the prompt, " + describeCriticalPath(facts.at("prefill_critical_path")) + "\n";
  return text;
}

} // namespace

std::string labelled(std::string_view label, std::string_view value) {
  return fmt::format("{:<10} {}\n", label, value);
}

std::string reportDecoder(const Json &facts) {
  auto number = [&](const char *key) { return facts.at(key).get<double>(); };
  auto word = [&](const char *key) { return facts.at(key).get<std::string>(); };
  auto size = [&](const char *key) { return formatBytes(facts.at(key).get<int64_t>()); };
  auto time = [&](const char *key) {
    return fmt::format("{:.1f} us ({})", number(key), word("timing"));
  };
  std::string text;
  auto line = [&](std::string_view label, const std::string &value) {
    text += labelled(label, value);
  };
  line("workload", fmt::format("batch {}, context {}, {} weights, on {}", number("batch"),
                               number("context"), word("weights"), word("gpu")));
  line("kernel", fmt::format("{} workers, {} loads", number("workers"), word("loads")));
  if (number("tensor_parallel") > 1)
    line("GPUs", fmt::format("{}; bytes and counts are those of one", number("tensor_parallel")));
  if (word("step_from") == "launch") {
    line("step", time("step_us") + " in a launch of its own" +
                     (facts.contains("rows")
                          ? fmt::format(", with {} rows of each sequence", number("rows"))
                          : "; the context has no room for a loop"));
  } else {
    line("step", time("step_us") + " inside the token loop" +
                     (facts.contains("sampling") ? ", with sampling" : ""));
    line("launch", time("launch_us") + " for a launch of one" +
                       (facts.contains("sampling") ? " greedy step" : " step"));
  }
  if (facts.contains("baseline_step_us"))
    line("baseline", fmt::format("{} as {} kernels in a graph", time("baseline_step_us"),
                                 number("baseline_kernels")));
  if (facts.contains("prefill_us"))
    line("prefill",
         fmt::format(
             "{} for a prompt of {} tokens{}", time("prefill_us"), number("context"),
             facts.at("prefill_floor_us").is_null()
                 ? ""
                 : fmt::format("; its floor is {:.1f} us (modelled)", number("prefill_floor_us"))));
  text += reportExtension(facts);
  if (facts.contains("experts_used"))
    line("experts", fmt::format("{:.1f} in use a layer, as each row chooses uniformly at random",
                                number("experts_used")));
  line("floor", size("floor_bytes") + describeFloor(facts, "step"));
  if (word("dram_bytes_from") == "schedule") {
    line("DRAM", size("dram_bytes") + " as the tasks declare it; only the virtual GPU counts it");
  } else {
    line("DRAM", fmt::format("{} from a cold L2, {:.3f} times the floor; sector efficiency {:.1f}%",
                             size("dram_bytes"), number("dram_bytes") / number("floor_bytes"),
                             100 * number("sector_efficiency")));
    line("balance", fmt::format("each SM reads {:.2f} to {:.2f} times the mean",
                                number("sm_bytes_least"), number("sm_bytes_most")));
    line("work",
         fmt::format("{:.4f} warp instructions a weight byte, {:.1f} dependent round trips "
                     "a layer",
                     number("warp_instructions_per_weight_byte"), number("round_trips_per_layer")));
  }
  line("schedule",
       fmt::format("{} dependency points{}", number("dependency_points"),
                   facts.contains("dependency_points_per_layer")
                       ? fmt::format(", {:.3g} a layer", number("dependency_points_per_layer"))
                       : ""));
  return text + reportModel(facts) + reportCriticalPath(facts);
}

std::string reportNetwork(const Json &facts) {
  return labelled("launch", fmt::format("{:.1f} us ({}) on {}, with {} workers",
                                        facts.at("step_us").get<double>(),
                                        facts.at("timing").get<std::string>(),
                                        facts.at("gpu").get<std::string>(),
                                        facts.at("workers").get<int64_t>())) +
         labelled("floor", formatBytes(facts.at("floor_bytes").get<int64_t>()) +
                               " of inputs, outputs and weights" + describeFloor(facts, "launch")) +
         reportModel(facts) + reportCriticalPath(facts);
}

std::string reportModel(const Json &facts) {
  if (!facts.contains("model_error"))
    return "";
  std::optional<std::string> borrowed = describeBorrowed(facts);
  return labelled("accuracy", facts.at("model_error").get<std::string>()) +
         (borrowed ? labelled("borrowed", *borrowed) : "");
}

} // namespace mpk::cli
