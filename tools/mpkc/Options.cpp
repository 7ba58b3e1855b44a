#include "tools/mpkc/Options.h"

#include "mpk/mpk.hpp"
#include "support/Error.h"
#include "support/Numbers.h"
#include "support/Sizes.h"

#include <CLI/CLI.hpp>
#include <charconv>

namespace mpk::cli {
namespace {

CLI::Option *addText(CLI::App &command, const std::string &name, const std::string &placeholder,
                     std::optional<std::string> &value, const std::string &help) {
  auto store = [&value](const std::string &text) { value = text; };
  return command.add_option_function<std::string>(name, store, help)->type_name(placeholder);
}

/// CLI11's own conversion would read 010 as eight.
template <typename Count>
void addCount(CLI::App &command, const std::string &name, std::optional<Count> &value,
              const std::string &help, int64_t least = 1) {
  auto store = [&value, name, least](const std::string &text) {
    int64_t count = parseCount(text).value_or(-1);
    if (count < least)
      throw BadInput("{} is '{}'; expected a whole number from {}", name.substr(name.find("--")),
                     text, least);
    value = count;
  };
  command.add_option_function<std::string>(name, store, help)->type_name("N");
}

/// With `takesList`, several may be given with commas between them.
void addCounts(CLI::App &command, const std::string &name, std::vector<int64_t> &values,
               const std::string &help, bool takesList) {
  auto store = [&command, &values, name, takesList](const std::string &text) {
    if (!takesList && text.find(',') != std::string::npos)
      throw BadInput("{} is '{}'; `mpkc {}` takes one number, and only `mpkc bench` takes a list",
                     name, text, command.get_name());
    for (size_t begin = 0; begin <= text.size();) {
      size_t end = std::min(text.find(',', begin), text.size());
      int64_t count = parseCount(trimmed(text.substr(begin, end - begin))).value_or(0);
      if (count < 1)
        throw BadInput("{} is '{}'; expected a whole number from 1{}", name, text,
                       takesList ? ", or a list such as 1,8,32" : "");
      if (std::ranges::count(values, count) != 0)
        throw BadInput("{} names {} twice", name, count);
      values.push_back(count);
      begin = end + 1;
    }
  };
  command.add_option_function<std::string>(name, store, help)
      ->type_name(takesList ? "N[,N...]" : "N");
}

template <typename Whole>
void addWhole(CLI::App &command, const std::string &name, Whole &value, const std::string &help) {
  auto store = [&value, name](const std::string &text) {
    std::optional<uint64_t> whole = parseWhole(text);
    if (!whole || !std::in_range<Whole>(*whole))
      throw BadInput("{} is '{}'; expected a whole number from 0", name, text);
    value = static_cast<Whole>(*whole);
  };
  command.add_option_function<std::string>(name, store, help)->type_name("N");
}

/// Its range is judged with the request.
void addReal(CLI::App &command, const std::string &name, std::optional<float> &value,
             const std::string &help) {
  auto store = [&value, name](const std::string &text) {
    auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value.emplace());
    if (error != std::errc() || stop != text.data() + text.size())
      throw BadInput("{} is '{}'; expected a number from 0", name, text);
  };
  command.add_option_function<std::string>(name, store, help)->type_name("X");
}

/// An option that is given once for each NAME=VALUE.
CLI::Option *addPairs(CLI::App &command, const std::string &name, const std::string &form,
                      const std::string &help,
                      const std::function<bool(const std::string &, const std::string &)> &insert) {
  auto store = [=](const std::vector<std::string> &pairs) {
    for (const std::string &pair : pairs) {
      // Both a name and a path may have an equals sign, so the first that leaves a file is taken.
      size_t sign = pair.find('=');
      for (size_t next = sign; next != std::string::npos; next = pair.find('=', next + 1))
        if (std::error_code ignored; std::filesystem::exists(pair.substr(next + 1), ignored)) {
          sign = next;
          break;
        }
      if (sign == 0 || sign == std::string::npos)
        throw BadInput("{} is '{}'; expected {}", name, pair, form);
      if (!insert(pair.substr(0, sign), pair.substr(sign + 1)))
        throw BadInput("{} names '{}' twice", name, pair.substr(0, sign));
    }
  };
  return command.add_option_function<std::vector<std::string>>(name, store, help)
      ->type_name(form)
      ->allow_extra_args(false);
}

void addBindingOptions(CLI::App &command, ModelArguments &model) {
  addPairs(command, "--shape", "DIM=N", "Fix a symbolic dimension of a network's inputs",
           [&](const std::string &name, const std::string &text) {
             std::optional<int64_t> extent = parseCount(text);
             if (!extent)
               throw BadInput("--shape gives {} as '{}'; expected a whole number from 0", name,
                              text);
             return model.dimensions.emplace(name, *extent).second;
           });
  addPairs(command, "--constant", "NAME=FILE.npy", "Fix an input of a network as it is compiled",
           [&](const std::string &name, const std::string &file) {
             return model.constants.emplace(name, HostArray::load(file)).second;
           });
}

void addCompileOption(CLI::App &command, ModelArguments &model, const mpk_option_info &option) {
  std::string flag = std::string("--") + option.name;
  std::ranges::replace(flag, '_', '-');
  auto store = [&model, name = option.name](const std::string &value) {
    mpk_option given{name, value.c_str()};
    mpkc::check(mpk_option_check(&given));
    model.options[name] = value;
  };
  if (option.kind == MPK_FLAG)
    command.add_flag_callback(flag, [store] { store("true"); }, option.help);
  else
    command.add_option_function<std::string>(flag, store, option.help)
        ->type_name(option.placeholder);
}

void addModelOptions(CLI::App &command, ModelArguments &model) {
  command
      .add_option("MODEL", model.model,
                  "A checkpoint folder, a hub id, a config.json, an .onnx, a JSON graph, an .mlir "
                  "or an .mpk")
      ->type_name("")
      ->required();
  addText(command, "--weights", "PATH", model.weights,
          "The folder, safetensors or ONNX file, or hub id with the weights, if MODEL has none");
  addText(command, "--revision", "REV", model.revision, "With a hub id: a branch, tag or commit");
  addText(command, "--file", "NAME", model.file, "With a hub id: one file of the repository");
  for (const mpk_option_info &option : mpkc::allOptions())
    addCompileOption(command, model, option);
  addBindingOptions(command, model);
  addText(command, "--schedule", "FILE", model.schedule,
          "An edited --emit schedule-json, which is used only if it is safe");
  command.add_flag("--mlir-print-ir-after-all", model.printsIr, "Print the IR after each pass");
}

void addDeviceOption(CLI::App &command, Arguments &arguments) {
  command
      .add_option("--device", arguments.device,
                  "auto (the default), cuda, cuda:N[,N...] or virtual")
      ->type_name("DEVICE");
  command.add_flag("--sanitize", arguments.sanitizes,
                   "Run on the virtual GPU, checking every access for races");
  addCount(command, "--interleaving", arguments.interleaving,
           "With --sanitize: the seed of the order in which warps run (default: 1)", 0);
}

void addTraceOption(CLI::App &command, Arguments &arguments) {
  addText(command, "--trace", "FILE", arguments.trace,
          "Write one step's timeline for Perfetto, and summarise its critical path");
}

void addSamplingOptions(CLI::App &command, GivenSampling &sampling) {
  addReal(command, "--temperature", sampling.temperature, "Default: 0, which is greedy");
  addCount(command, "--top-k", sampling.topK,
           "With --temperature: draw from the N likeliest tokens", 0);
  addReal(command, "--top-p", sampling.topP,
          "With --temperature: draw from the likeliest tokens that have this much probability");
}

void addWorkloadOptions(CLI::App &command, Arguments &arguments, bool takesLists = false) {
  addCounts(command, "--batch", arguments.batches, "Sequences in the step (default: 1)",
            takesLists);
  addCounts(command, "--context", arguments.contexts,
            "Positions that each attends to (default: 128, or all if fewer)", takesLists);
  addDeviceOption(command, arguments);
  addModelOptions(command, arguments.model);
}

} // namespace

void addCompileOptions(CLI::App &command, Arguments &arguments) {
  command.add_option("-o,--output", arguments.output, "The file to write; - for standard output")
      ->type_name("FILE")
      ->required();
  command
      .add_option("--emit", arguments.emit,
                  "artifact (the default), graph-json, schedule-json, graph-ir, task-ir, cuda, ptx "
                  "or cubin")
      ->type_name("FORM");
  addModelOptions(command, arguments.model);
}

void addDoctorOptions(CLI::App &command, Arguments &arguments) {
  addDeviceOption(command, arguments);
  CLI::Option *probe = command.add_option("--probe", arguments.probeFile,
                                          "Time the GPU's memory instead, and write a target file");
  probe->type_name("FILE");
  command
      .add_option_function<std::string>(
          "--target", [&](const std::string &name) { arguments.model.options["target"] = name; },
          "What --probe models without a GPU")
      ->type_name("NAME|FILE")
      ->needs(probe);
}

void addBenchOptions(CLI::App &command, Arguments &arguments) {
  command.add_flag("--baseline", arguments.addsBaseline,
                   "Also time the same tasks as one kernel for each operator, in a CUDA graph");
  command.add_flag("--prefill", arguments.addsPrefill, "Also time a prompt of --context tokens");
  addText(command, "--prefill-trace", "FILE", arguments.prefillTrace,
          "As --trace, for the last step of a prompt of --context tokens");
  command
      .add_option("--rows", arguments.sequenceRows,
                  "Time a step with so many tokens of each sequence")
      ->type_name("N");
  command.add_flag("--all-layers", arguments.timesInFull,
                   "Without a GPU: time every layer and prompt chunk, and not a few of them");
  addSamplingOptions(command, arguments.givenSampling);
  addTraceOption(command, arguments);
  addWorkloadOptions(command, arguments, /*takesLists=*/true);
}

void addInspectOptions(CLI::App &command, Arguments &arguments) {
  CLI::Option *html = addText(command, "--html", "FILE", arguments.html,
                              "Time one step, and write a page that explains the kernel");
  addWorkloadOptions(command, arguments);
  command.get_option("--device")
      ->description(
          "auto (the default), cuda, cuda:N[,N...], virtual, or none for a page without times");
  for (const char *name : {"--batch", "--context", "--device", "--sanitize", "--interleaving"})
    command.get_option(name)->needs(html);
}

void addTuneOptions(CLI::App &command, Arguments &arguments) {
  command.add_option("-o,--output", arguments.output, "The tuning file to write, or to resume")
      ->type_name("FILE")
      ->required();
  addCount(command, "--budget", arguments.budget,
           "Seconds to search for (default: 600); 0 makes one trial", 0);
  addWorkloadOptions(command, arguments);
}

void addRunOptions(CLI::App &command, Arguments &arguments) {
  CLI::Option *prompt =
      addText(command, "--prompt", "TEXT", arguments.prompt, "Raw text to continue");
  CLI::Option *ids = addText(command, "--ids", "1,2,3", arguments.ids, "Token ids to continue");
  prompt->excludes(ids);
  addText(command, "--requests", "FILE.jsonl", arguments.requests,
          "A request on each line, with the options below as its defaults")
      ->excludes(prompt, ids);
  addCount(command, "-n,--max-tokens", arguments.maxTokens, "New tokens at most (default: 128)");
  addSamplingOptions(command, arguments.givenSampling);
  addWhole(command, "--seed", arguments.givenSampling.seed, "For the draws (default: 0)");
  command.add_flag("--ignore-eos", arguments.ignoresEos, "Go on past stop tokens");
  addText(command, "--logits", "FILE.npy", arguments.logits,
          "Keep the logits that chose each token");
  addText(command, "--tokenizer", "PATH", arguments.tokenizer,
          "A tokenizer.json or its folder (default: beside the weights)");
  addDeviceOption(command, arguments);
  addTraceOption(command, arguments);
  command
      .add_option_function<std::string>(
          "--kv-memory",
          [&](const std::string &text) { arguments.kvMemory = parseBytes("--kv-memory", text); },
          "The most for the KV cache (default: what the requests need, within free memory)")
      ->type_name("SIZE");

  CLI::Option *scores = command.add_flag(
      "--score", arguments.scores, "Give the text's log-probabilities and perplexity instead");
  for (const char *name : {"--max-tokens", "--temperature", "--top-k", "--top-p", "--seed",
                           "--ignore-eos", "--logits", "--trace", "--kv-memory"})
    scores->excludes(name);

  CLI::Option *inputs =
      addPairs(command, "--input", "NAME=FILE.npy", "Run on tensors: one of the model's inputs",
               [&](const std::string &name, const std::string &file) {
                 return arguments.inputs.emplace(name, file).second;
               });
  CLI::Option *folder = addText(command, "--output-dir", "DIR", arguments.outputFolder,
                                "Gets NAME.npy for each output");
  for (const char *name :
       {"--prompt", "--ids", "--requests", "--max-tokens", "--temperature", "--top-k", "--top-p",
        "--seed", "--ignore-eos", "--logits", "--tokenizer", "--kv-memory", "--score"})
    command.get_option(name)->excludes(inputs, folder);
  addModelOptions(command, arguments.model);
}

void addVerifyOptions(CLI::App &command, Arguments &arguments) {
  command.add_option("FILE", arguments.files, "Schedules, task IR or artifacts")
      ->type_name("")
      ->required();
}

} // namespace mpk::cli
