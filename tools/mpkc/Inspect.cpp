#include "runtime/api/Handles.h"
#include "runtime/api/Statistics.h"
#include "runtime/api/Tensor.h"
#include "runtime/tasks/Proof.h"
#include "support/Files.h"
#include "support/Sizes.h"
#include "tools/measure/Floor.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/InspectPage.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>

namespace mpk::cli {
namespace {

using Json = nlohmann::ordered_json;

Json describeTensors(const std::vector<mpk_tensor> &tensors) {
  Json list = Json::array();
  for (const mpk_tensor &tensor : tensors) {
    Json shape = Json::array();
    for (int64_t extent : std::span(tensor.shape, tensor.rank))
      shape.push_back(extent == api::Tensor::kAny ? Json("rows") : Json(extent));
    list.push_back({{"name", tensor.name},
                    {"dtype", toString(api::elementTypeOf(tensor.dtype))},
                    {"shape", shape}});
  }
  return list;
}

/// For each product, the share of all workers' time that it has blocks for while it runs.
std::vector<double> busyShares(const Program &program) {
  const Plan &plan = program.mainPlan();
  std::map<uint32_t, std::pair<int64_t, int64_t>> totalAndMost;
  for (const Task &task : plan.tasks)
    if (plan.operators[task.source].kind == "product") {
      auto &[total, most] = totalAndMost[task.source];
      int64_t blocks = task.tile[0].size() * task.tile[1].size();
      total += blocks;
      most = std::max(most, blocks);
    }
  std::vector<double> shares;
  shares.reserve(totalAndMost.size());
  for (const auto &[source, blocks] : totalAndMost)
    shares.push_back(double(blocks.first) / double(blocks.second * program.options.workers));
  return shares;
}

Json describe(const Artifact &artifact) {
  const Program &program = artifact.program;
  const CompileOptions &options = program.options;
  const Plan &plan = program.mainPlan();
  Json facts = statisticsOf(program, &artifact.kernel);
  facts["form"] = program.isNetwork ? "network" : "decoder";
  facts["arch"] = fmt::format("sm_{}", options.target.arch);
  facts["precise"] = options.precise;
  if (program.isNetwork)
    facts["matmul"] = toString(options.matmul);
  if (!program.isNetwork) {
    facts["max_batch"] = options.maxBatch;
    facts["max_rows"] = options.maxRows;
    facts["prefill_chunk"] = options.prefillChunk;
    facts["prompt_scratch_bytes"] =
        program.arenaBytes() - program.spanOf(BufferKind::Scratch, plan).end;
    facts["max_context"] = options.maxContext;
    facts["page_size"] = options.pageSize;
    facts["kv_bytes_per_position"] = program.bytesOfKind(BufferKind::Cache);
  }
  if (options.quantize)
    facts["quantize"] = toString(*options.quantize);
  facts["quantized_matrices"] = std::ranges::count_if(
      program.buffers, [](const Buffer &buffer) { return buffer.packing.has_value(); });
  api::Module module(artifact);
  facts["inputs"] = describeTensors(module.tensors[MPK_INPUTS]);
  facts["outputs"] = describeTensors(module.tensors[MPK_OUTPUTS]);
  facts["operators"] = plan.operators.size();
  const std::vector<uint32_t> &kinds = artifact.kernel.kinds.front();
  facts["kinds"] = std::set(kinds.begin(), kinds.end()).size();
  facts["generic"] = facts["products"] = Json::array();
  for (const Operator &op : plan.operators)
    if (op.kind == "generic" || op.kind == "product")
      facts[op.kind == "generic" ? "generic" : "products"].push_back(op.name);
  facts["linears"] = std::ranges::count_if(plan.operators, [](const Operator &op) {
    return op.kind == "linear" || op.kind == "formula_linear";
  });
  if (std::vector<double> shares = busyShares(program); !shares.empty())
    facts["busy_in_products"] = std::ranges::min(shares);
  facts["weight_bytes"] = program.bytesOfKind(BufferKind::Weight);
  facts["scratch_bytes"] =
      program.arenaBytes() + (program.isNetwork ? 0 : program.bytesOfKind(BufferKind::Output));
  int64_t floorBytes =
      program.isNetwork ? workOfStep(program, {}).bytes : streamedWeightBytes(program);
  facts["floor_bytes"] = floorBytes;
  if (int64_t rate = options.target.gigabytesPerSecond; rate > 0)
    facts["floor_us"] = microsecondsToRead(floorBytes, rate);
  return facts;
}

std::string listTensors(const Json &tensors) {
  std::vector<std::string> each;
  for (const Json &tensor : tensors) {
    std::vector<std::string> extents;
    for (const Json &extent : tensor.at("shape"))
      extents.push_back(extent.is_string() ? extent.get<std::string>() : extent.dump());
    each.push_back(fmt::format("{} {} [{}]", tensor.at("name").get<std::string>(),
                               tensor.at("dtype").get<std::string>(), fmt::join(extents, ", ")));
  }
  return each.empty() ? "none" : fmt::format("{}", fmt::join(each, "; "));
}

std::string forPeople(const Json &facts, const Program &program) {
  auto count = [&](const char *key) { return facts.at(key).get<int64_t>(); };
  auto size = [&](const char *key) { return formatBytes(count(key)); };
  auto ofDecoder = [&](const std::string &text) { return program.isNetwork ? "" : text; };
  const CompileOptions &options = program.options;
  std::string text;
  auto line = [&](std::string_view label, const std::string &value) {
    text += labelled(label, value);
  };

  line("target", fmt::format("{} (sm_{}), {} workers", options.target.name, options.target.arch,
                             options.workers));
  if (options.gpus > 1)
    line("GPUs",
         fmt::format("{}, with {} exchanges a step; all figures are those of one", options.gpus,
                     std::ranges::count(program.buffers, BufferKind::Inbox, &Buffer::kind)));
  line("precision", program.isNetwork ? fmt::format("--matmul {}", toString(options.matmul))
                    : options.precise ? "precise"
                                      : "default");
  if (count("quantized_matrices") != 0)
    line("quantised", fmt::format("{} matrices", count("quantized_matrices")));
  line("loads", facts.at("loads"));
  line(program.isNetwork ? "inputs" : "input",
       listTensors(facts.at("inputs")) +
           ofDecoder(fmt::format("; up to {} rows a step, in a context of {}", options.maxRows,
                                 options.maxContext)));
  line("outputs", listTensors(facts.at("outputs")));
  line("schedule",
       fmt::format("{} tasks of {} operators and {} kinds, {} events; proved safe", count("tasks"),
                   count("operators"), count("kinds"), count("events")));
  for (const Plan &plan : std::span(program.plans).subspan(1))
    line("plan", fmt::format("for {}up to {} rows: {} tasks, {} events; proved safe",
                             plan.isPrompt ? "prompts, " : "", plan.rows, plan.tasks.size(),
                             plan.events.size()));
  line("memory", fmt::format("{} of weights, {} of scratch{}", size("weight_bytes"),
                             size("scratch_bytes"), ofDecoder(" and outputs")) +
                     ofDecoder(fmt::format(", {} of KV cache a position",
                                           formatBytes(program.bytesOfKind(BufferKind::Cache)))));
  if (program.promptPlan())
    line("prompts",
         fmt::format(
             "{} of that scratch is for steps of {} rows; it shrinks with --prefill-chunk{}",
             size("prompt_scratch_bytes"), program.promptRows(),
             std::max(program.options.prefillChunk, program.options.maxRows) < program.promptRows()
                 ? ", but only in a compile of the original model"
                 : ""));
  line("kernel", fmt::format("{} registers, {} of shared memory, {} of spills, {} of stack",
                             count("registers"), size("shared_bytes"), size("spill_bytes"),
                             size("stack_bytes")));
  std::string floor = size("floor_bytes") + (program.isNetwork ? " of inputs, outputs and weights"
                                                               : " of weights a step");
  if (facts.contains("floor_us"))
    floor += fmt::format(": {:.1f} us at {} GB/s (modelled{})", facts.at("floor_us").get<double>(),
                         options.target.gigabytesPerSecond, ofDecoder("; the KV cache adds to it"));
  line("floor", floor);
  if (program.isNetwork && count("linears") != 0)
    line("linear",
         fmt::format("{} products with weights run on the linear task", count("linears")));
  if (facts.contains("busy_in_products"))
    line("products",
         fmt::format("{} on tensor cores, each keeping at least {:.0f}% of the workers busy",
                     facts.at("products").size(),
                     std::floor(100 * facts.at("busy_in_products").get<double>())));
  auto generic = facts.at("generic").get<std::vector<std::string>>();
  line("generic",
       generic.empty() ? "none" : fmt::format("{}", fmt::join(generic, "\n           ")));
  return text;
}

/// Proves what an artifact only claims, before anything is said of it.
const Artifact &provedArtifact(Model &model) {
  const Artifact &artifact = model->artifact();
  if (model->isArtifact())
    proveRunnable(artifact.program);
  if (std::optional<std::string> warning = warningOfOversize(artifact.program))
    say(*warning);
  return artifact;
}

/// MODEL without the folders above it, since a page is passed around.
std::string titleOf(const std::string &model) {
  std::filesystem::path path = std::filesystem::absolute(model).lexically_normal();
  if (!path.has_filename())
    path = path.parent_path();
  bool saysLittle = path.filename() == "config.json" || path.filename() == "model.onnx";
  return saysLittle ? path.parent_path().filename() / path.filename() : path.filename();
}

/// `stepOf` is called only for a page.
int report(Model &model, const Arguments &arguments, const std::function<InspectedStep()> &stepOf) {
  const Artifact &artifact = provedArtifact(model);
  Json facts = describe(artifact);
  if (arguments.html)
    writeFile(*arguments.html,
              makePage(titleOf(arguments.model.model), facts, artifact.program, stepOf()));
  if (arguments.json)
    printJsonLine(facts);
  else
    print(printable(forPeople(facts, artifact.program)) +
          (arguments.html ? labelled("page", *arguments.html) : ""));
  return 0;
}

} // namespace

int inspect(const Arguments &arguments) {
  if (arguments.html && arguments.device != "none") {
    BenchSetup setup(arguments);
    return report(setup.model, arguments, [&] { return timedStep(setup); });
  }
  if (arguments.sanitizes || arguments.interleaving)
    throw BadInput("--sanitize and --interleaving need a step to run, and --device is 'none'");
  Model model(arguments.model);
  return report(model, arguments, [&] {
    const Program &program = model->artifact().program;
    return untimedStep(program, workloadsOf(arguments, program).front(), "--device was none");
  });
}

} // namespace mpk::cli
