#include "mpk/mpk.hpp"
#include "support/Error.h"
#include "support/FileLedger.h"
#include "support/Spelling.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Options.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

namespace mpk::cli {
namespace {

int run(const Arguments &arguments) {
  if (arguments.scores)
    return score(arguments);
  return arguments.outputFolder || !arguments.inputs.empty() ? runOnTensors(arguments)
                                                             : generate(arguments);
}

struct Command {
  const char *name;
  const char *summary;
  void (*addOptions)(CLI::App &, Arguments &);
  int (*action)(const Arguments &);
  const char *examples;
};

constexpr Command kCommands[] = {
    {"compile", "Compile a model", addCompileOptions, compile, R"(
  mpkc compile checkpoint/ --target h100 -o model.mpk
  mpkc compile checkpoint/config.json --emit task-ir -o -)"},
    {"run", "Generate text, or run on tensors", addRunOptions, run, R"(
  mpkc run HuggingFaceTB/SmolLM2-135M-Instruct --prompt "Once upon a time" -n 32
  mpkc run model.mpk --weights checkpoint/ --ids 1,2,3 -n 8 --json
  mpkc run checkpoint/ --requests requests.jsonl --max-batch 16
  mpkc run model.onnx --input x=x.npy --output-dir results)"},
    {"verify", "Judge whether schedules are free of deadlocks and races", addVerifyOptions, verify,
     R"(
  mpkc verify model.mpk schedule.json)"},
    {"bench", "Time a decode step, on a GPU or on a model of one", addBenchOptions, bench, R"(
  mpkc bench checkpoint/ --context 512 --baseline
  mpkc bench model.mpk --batch 1,8 --context 16,64 --json
  mpkc bench model.mpk --trace step.json)"},
    {"tune", "Search for the fastest schedule choices", addTuneOptions, tune, R"(
  mpkc tune checkpoint/ --budget 5 -o tuning.json
  mpkc compile checkpoint/ --tuning tuning.json -o model.mpk)"},
    {"inspect", "Describe a model's kernel", addInspectOptions, inspect, R"(
  mpkc inspect checkpoint/config.json --target l4
  mpkc inspect model.mpk --html model.html)"},
    {"doctor", "Report what is installed, and self-test each GPU", addDoctorOptions, doctor, R"(
  mpkc doctor)"},
};

constexpr const char *kFirstSteps = R"(Examples:
  mpkc doctor
  mpkc run HuggingFaceTB/SmolLM2-135M-Instruct --prompt "Once upon a time" -n 32
  mpkc compile checkpoint/ -o model.mpk

`mpkc COMMAND --help` has each command's options and more examples.)";

[[noreturn]] void refuseCommand(std::string_view typed) {
  std::vector<std::string_view> names;
  for (const Command &command : kCommands)
    names.emplace_back(command.name);
  throw BadInput("there is no command '{}'{}; expected one of {}; see `mpkc --help`", typed,
                 typed.starts_with('-') ? suggestion(typed, {"--help", "--version"})
                                        : suggestion(typed, names),
                 fmt::join(names, ", "));
}

std::string describeExtra(const CLI::App &command, const std::vector<std::string> &extras) {
  // The value of a mistyped option is left over too, or has been taken for MODEL.
  auto flag = std::ranges::find_if(extras, [](auto &word) { return word.starts_with('-'); });
  if (flag == extras.end())
    return fmt::format("'{}' was not expected; a value with spaces needs quotes", extras.front());
  std::vector<std::string> names;
  for (const CLI::Option *option : command.get_options())
    for (const std::string &name : option->get_lnames())
      names.push_back("--" + name);
  return fmt::format("'{}' was not expected{}", *flag,
                     suggestion(flag->substr(0, flag->find('=')), {names.begin(), names.end()}));
}

/// Before anything is read. The commands see to -o and --output-dir, which have rules of their own.
void reserveOutputs(const Arguments &arguments) {
  for (const auto &[option, file] :
       {std::pair("--logits", arguments.logits), std::pair("--trace", arguments.trace),
        std::pair("--prefill-trace", arguments.prefillTrace), std::pair("--html", arguments.html),
        std::pair("--probe", arguments.probeFile)})
    if (file) {
      requireFile(option, *file);
      reserveOutput(*file);
    }
}

int dispatch(int argc, char **argv) {
  CLI::App app("Compiles a model into one verified, persistent CUDA kernel, and runs it.", "mpkc");
  app.set_version_flag("--version", "mpkc " MPK_VERSION);
  app.require_subcommand(0, 1);
  app.footer(kFirstSteps);
  Arguments arguments;
  for (const Command &command : kCommands) {
    CLI::App *parser = app.add_subcommand(command.name, command.summary);
    parser->footer(std::string("Examples:") + command.examples);
    parser->add_flag("--json", arguments.json, "Print one JSON object per line");
    command.addOptions(*parser, arguments);
    // Otherwise each lists all that it excludes.
    for (CLI::Option *option : parser->get_options())
      if (!option->get_excludes().empty())
        option->option_text(option->get_type_name().empty() ? " " : option->get_type_name());
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    return app.exit(request);
  } catch (const CLI::ParseError &error) {
    if (app.get_subcommands().empty())
      refuseCommand(argv[1]);
    const CLI::App &chosen = *app.get_subcommands().front();
    std::vector<std::string> extras = app.remaining(/*recurse=*/true);
    throw BadInput("{}; see `mpkc {} --help`",
                   extras.empty() ? error.what() : describeExtra(chosen, extras),
                   chosen.get_name());
  }
  reserveOutputs(arguments);
  for (const Command &command : kCommands)
    if (app.got_subcommand(command.name))
      return command.action(arguments);
  std::cerr << app.help();
  return 2;
}

int report(const char *message, int status) noexcept {
  std::fprintf(stderr, "mpkc: error: %s\n", printable(message).c_str());
  return status;
}

} // namespace
} // namespace mpk::cli

int main(int argc, char **argv) {
  try {
    return mpk::cli::dispatch(argc, argv);
  } catch (const mpk::BadInput &error) {
    return mpk::cli::report(error.what(), 2);
  } catch (const mpkc::Error &error) {
    return mpk::cli::report(error.withFlags(), error.status());
  } catch (const std::bad_alloc &) {
    return mpk::cli::report("out of memory", 1);
  } catch (const std::exception &error) {
    return mpk::cli::report(error.what(), 1);
  }
}
