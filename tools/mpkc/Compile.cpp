#include "runtime/artifact/ArtifactFile.h"
#include "runtime/host/Device.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"
#include "runtime/support/Spelling.h"
#include "runtime/tasks/ScheduleWriter.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Devices.h"
#include "tools/mpkc/Model.h"
#include "tools/mpkc/Statistics.h"

#include <fmt/format.h>
#include <unistd.h>

namespace mpk::cli {
namespace {

enum class Stage { Graph, Program, Kernel };

struct Form {
  std::string_view name;
  Stage stage;
  bool isBinary;
  std::string (*emit)(Model &);
};

constexpr Form kForms[] = {
    {"artifact", Stage::Kernel, true,
     [](Model &model) { return encodeArtifact(model.artifact()); }},
    {"graph-json", Stage::Graph, false,
     [](Model &model) { return model.marked(model.imported().graphJson()); }},
    {"schedule-json", Stage::Program, false,
     [](Model &model) { return writeScheduleJson(model.program()); }},
    {"graph-ir", Stage::Graph, false,
     [](Model &model) { return model.marked(model.imported().graphIr()); }},
    {"task-ir", Stage::Program, false,
     [](Model &model) { return model.marked(model.lowered().taskIr()); }},
    {"cuda", Stage::Program, false, [](Model &model) { return model.lowered().cuda(); }},
    {"ptx", Stage::Kernel, false, [](Model &model) { return model.artifact().kernel.ptx; }},
    {"cubin", Stage::Kernel, true, [](Model &model) { return model.artifact().kernel.cubin; }},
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

} // namespace

int compile(const Arguments &arguments) {
  const Form &form = findForm(arguments.emit);
  bool toStandardOutput = arguments.output == "-";
  if (toStandardOutput && arguments.json)
    throw BadInput("--json and -o - both need standard output; give -o a file");
  if (toStandardOutput && form.isBinary && isatty(STDOUT_FILENO))
    throw BadInput("the {} is binary, and standard output is a terminal; give -o a file",
                   form.name);

  Model model(ModelFiles::locate(arguments.model), arguments.model, presentTarget);
  if (!toStandardOutput && form.name == "artifact")
    checkArtifactOutput(arguments.output);
  else if (!toStandardOutput)
    reserveOutput(arguments.output);
  std::string bytes = form.emit(model);
  nlohmann::ordered_json statistics = nlohmann::ordered_json::object();
  if (form.stage != Stage::Graph) {
    warnIfOversize(model.program());
    statistics = statisticsOf(model.program(),
                              form.stage == Stage::Kernel ? &model.artifact().kernel : nullptr);
  }

  if (toStandardOutput)
    print(bytes);
  else
    writeFile(arguments.output, bytes);
  if (arguments.json)
    printJsonLine(statistics);
  return 0;
}

} // namespace mpk::cli
