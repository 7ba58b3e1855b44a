#include "runtime/host/Benchmark.h"
#include "runtime/host/Device.h"
#include "runtime/support/Sizes.h"
#include "runtime/tasks/Proof.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Devices.h"
#include "tools/mpkc/Model.h"
#include "tools/mpkc/Statistics.h"

#include <fmt/format.h>

namespace mpk::cli {
namespace {

nlohmann::ordered_json describe(const Artifact &artifact) {
  const Program &program = artifact.program;
  const CompileOptions &options = program.options;
  nlohmann::ordered_json facts = statisticsOf(program, &artifact.kernel);
  facts["arch"] = fmt::format("sm_{}", options.target.arch);
  facts["precise"] = options.precise;
  facts["max_batch"] = options.maxBatch;
  facts["max_rows"] = options.maxRows;
  facts["max_context"] = options.maxContext;
  facts["page_size"] = options.pageSize;
  facts["inputs"] = {{{"name", "tokens"}, {"dtype", "i32"}, {"shape", {"rows"}}}};
  facts["outputs"] = {
      {{"name", "logits"}, {"dtype", "f32"}, {"shape", {"rows", program.resultWidth()}}},
      {{"name", "token"}, {"dtype", "i32"}, {"shape", {"rows"}}}};
  if (options.hiddenStates)
    facts["outputs"] = {
        {{"name", "hidden_states"}, {"dtype", "f32"}, {"shape", {"rows", program.resultWidth()}}}};
  facts["operators"] = program.operators.size();
  facts["kinds"] = std::set(artifact.kernel.kinds.begin(), artifact.kernel.kinds.end()).size();
  facts["weight_bytes"] = program.bytesOfKind(BufferKind::Weight);
  facts["scratch_bytes"] = program.arenaBytes() + program.bytesOfKind(BufferKind::Output);
  facts["kv_bytes_per_position"] = program.bytesOfKind(BufferKind::Cache);
  int64_t floorBytes = streamedWeightBytes(program);
  facts["floor_bytes"] = floorBytes;
  if (int64_t rate = options.target.gigabytesPerSecond; rate > 0)
    facts["floor_us"] = static_cast<double>(floorBytes) / static_cast<double>(rate) / 1e3;
  return facts;
}

std::string forPeople(const nlohmann::ordered_json &facts, const Program &program) {
  auto count = [&](const char *key) { return facts.at(key).get<int64_t>(); };
  auto size = [&](const char *key) { return formatBytes(count(key)); };
  const CompileOptions &options = program.options;
  std::string floor = fmt::format("{} of weights a step", size("floor_bytes"));
  if (facts.contains("floor_us"))
    floor += fmt::format(": {:.1f} us at {} GB/s (modelled; the KV cache adds to it)",
                         facts.at("floor_us").get<double>(), options.target.gigabytesPerSecond);
  std::pair<const char *, std::string> lines[] = {
      {"target", fmt::format("{} (sm_{}), {} workers", options.target.name, options.target.arch,
                             options.workers)},
      {"precision", options.precise ? "precise" : "default"},
      {"loads", facts.at("loads")},
      {"input", fmt::format("tokens i32 [rows]; up to {} rows a step, in a context of {}",
                            options.maxRows, options.maxContext)},
      {"outputs",
       options.hiddenStates
           ? fmt::format("hidden_states f32 [rows, {}]", program.resultWidth())
           : fmt::format("logits f32 [rows, {}]; token i32 [rows]", program.resultWidth())},
      {"schedule",
       fmt::format("{} tasks of {} operators and {} kinds, {} events; proved safe", count("tasks"),
                   count("operators"), count("kinds"), count("events"))},
      {"memory",
       fmt::format("{} of weights, {} of scratch, {} of KV cache a position", size("weight_bytes"),
                   size("scratch_bytes"), size("kv_bytes_per_position"))},
      {"kernel", fmt::format("{} registers, {} of shared memory, {} of spills, {} of stack",
                             count("registers"), size("shared_bytes"), size("spill_bytes"),
                             size("stack_bytes"))},
      {"floor", floor}};
  std::string text;
  for (const auto &[label, value] : lines)
    text += fmt::format("{:<10} {}\n", label, value);
  return text;
}

} // namespace

int inspect(const Arguments &arguments) {
  Model model(ModelFiles::locate(arguments.model, false), arguments.model, presentTarget);
  const Artifact &artifact = model.artifact();
  if (model.isArtifact())
    proveRunnable(artifact.program);
  nlohmann::ordered_json facts = describe(artifact);
  if (arguments.json)
    printJsonLine(facts);
  else
    print(forPeople(facts, artifact.program));
  return 0;
}

} // namespace mpk::cli
