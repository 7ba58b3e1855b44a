#include "compiler/Jit.h"
#include "runtime/host/Device.h"
#include "runtime/tasks/Proof.h"
#include "runtime/verify/ScheduleJson.h"
#include "support/Files.h"
#include "tools/mpkc/Commands.h"
#include "tools/mpkc/Console.h"

#include <nlohmann/json.hpp>

namespace mpk::cli {
namespace {

Finding judge(const std::string &file) {
  try {
    MappedFile mapped(file);
    std::string_view bytes = mapped.bytes();
    if (formOf(file, bytes) == FileForm::Json)
      return verifySchedule(readSchedule(JsonValue::parse(bytes, file)));
    Jit model({file, std::nullopt}, bytes, {}, {presentTarget, DiskCache::open(), say});
    if (!model.isArtifact() && !model.imported().isLowered())
      throw BadInput("{}: it has no task.program; `mpkc compile --emit task-ir` makes one", file);
    return verifyProgram(CheckedProgram(model.program()));
  } catch (const BadInput &error) {
    return {Verdict::Malformed, error.what(), {}};
  }
}

} // namespace

int verify(const Arguments &arguments) {
  int status = 0;
  for (const std::string &file : arguments.files) {
    Finding finding = judge(file);
    std::string_view verdict = toString(finding.verdict);
    if (arguments.json)
      printJsonLine({{"file", file}, {"verdict", verdict}, {"message", finding.message}});
    else
      print(printable(fmt::format("{}: {}{}{}\n", file, verdict, finding.isSafe() ? "" : ": ",
                                  finding.message)));
    status = std::max(status, finding.verdict == Verdict::Malformed ? 2 : finding.isSafe() ? 0 : 1);
  }
  return status;
}

} // namespace mpk::cli
