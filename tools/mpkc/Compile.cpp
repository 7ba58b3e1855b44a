#include "support/Error.h"
#include "support/FileLedger.h"
#include "support/Files.h"
#include "support/Spelling.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Source.h"

#include <fmt/format.h>
#include <unistd.h>

namespace mpk::cli {
namespace {

enum class Stage { Graph, Program, Kernel };

struct Form {
  std::string_view name;
  Stage stage;
  bool isBinary;
  mpk_output output;
};

constexpr Form kForms[] = {
    {"artifact", Stage::Kernel, true, MPK_ARTIFACT},
    {"graph-json", Stage::Graph, false, MPK_GRAPH_JSON},
    {"schedule-json", Stage::Program, false, MPK_SCHEDULE_JSON},
    {"graph-ir", Stage::Graph, false, MPK_GRAPH_IR},
    {"task-ir", Stage::Program, false, MPK_TASK_IR},
    {"cuda", Stage::Program, false, MPK_CUDA},
    {"ptx", Stage::Kernel, false, MPK_PTX},
    {"cubin", Stage::Kernel, true, MPK_CUBIN},
};

const Form &findForm(const std::string &name) {
  std::vector<std::string_view> names;
  for (const Form &form : kForms) {
    if (form.name == name)
      return form;
    names.push_back(form.name);
  }
  throw BadInput("--emit is '{}'{}; expected one of {}", name, suggestion(name, names),
                 fmt::join(names, ", "));
}

std::string statisticsOf(const mpkc::Source &source, Stage stage) {
  if (stage == Stage::Graph)
    return "{}";
  return (stage == Stage::Kernel ? source.compile() : source.schedule()).info().statistics_json;
}

} // namespace

int compile(const Arguments &arguments) {
  const Form &form = findForm(arguments.emit);
  bool toStandardOutput = arguments.output == "-";
  if (toStandardOutput && arguments.json)
    throw BadInput("--json and -o - both need standard output; give -o a file");
  if (toStandardOutput && form.isBinary && isatty(STDOUT_FILENO))
    throw BadInput("the {} is binary, and standard output is a terminal; give -o a file",
                   form.name);

  mpkc::Source source = openSource(arguments.model);
  if (!toStandardOutput && form.output == MPK_ARTIFACT)
    mpkc::check(mpk_module_check_save(arguments.output.c_str()));
  else if (!toStandardOutput)
    reserveOutput(arguments.output);
  std::string_view bytes = source.emit(form.output);
  std::string statistics = arguments.json ? statisticsOf(source, form.stage) + "\n" : "";

  if (toStandardOutput)
    print(bytes);
  else
    writeFile(arguments.output, bytes);
  print(statistics);
  return 0;
}

} // namespace mpk::cli
