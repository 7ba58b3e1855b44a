#include "test/compiler/kernel/PtxMutants.h"

#include "runtime/vgpu/ptx/Syntax.h"
#include "support/Error.h"
#include "support/Files.h"
#include "test/support/TestSupport.h"

#include <algorithm>
#include <regex>
#include <sstream>

namespace mpk::test {
namespace {

using vgpu::ptx::SourceLine;

struct Change {
  const char *opcode;
  const char *name;
  /// A regular expression on the statement, and what it becomes.
  const char *before;
  const char *after;
};

constexpr Change kChanges[] = {
    {"bar.sync", "drop bar.sync", "bar.sync[^;]*;", ""},
    {"barrier.sync", "drop bar.sync", "barrier.sync[^;]*;", ""},
    {"bar.red", "drop bar.red", "bar.red[^;]*;", ""},
    {"barrier.red", "drop bar.red", "barrier.red[^;]*;", ""},
    {"mbarrier.try_wait", "skip mbarrier wait", "mbarrier[^;]*;", "setp.eq.u32 p, 0, 0;"},
    {"mbarrier.test_wait", "skip mbarrier wait", "mbarrier[^;]*;", "setp.eq.u32 p, 0, 0;"},
    {"bar.warp", "drop bar.warp.sync", "bar.warp[^;]*;", ""},
    {"cp.async.commit", "drop commit_group", "cp.async[^;]*;", ""},
    {"cp.async.wait", "drop cp.async wait", "cp.async[^;]*;", ""},
    {"cp.async.wait_group", "weaken cp.async wait", "group 1", "group 2"},
    {"wgmma.fence", "drop wgmma fence", "wgmma[^;]*;", ""},
    {"wgmma.commit", "drop wgmma commit", "wgmma[^;]*;", ""},
    {"wgmma.wait", "drop wgmma wait", "wgmma[^;]*;", ""},
    {"fence", "drop fence", "fence[^;]*;", ""},
    {"fence.acq_rel.gpu", "narrow fence", "gpu", "cta"},
    {"ld.acquire", "relax acquire", "acquire", "relaxed"},
    {"ld.acquire", "narrow acquire", "gpu", "cta"},
    {"ld.acquire", "skip wait", "(ld.acquire[^ ]* (%r[0-9]+)[^;]*;)", "$1 add.u32 $2, $2, 1000;"},
    {"red.release", "relax release", "release", "relaxed"},
    {"red.", "narrow signal", "gpu", "cta"},
    {"red.", "drop signal", "red[^;]*;", ""},
    {"ld.relaxed.gpu", "weaken load", ".relaxed.gpu", ""},
    {"ld.relaxed.sys", "narrow load", "sys", "gpu"},
    {"st.relaxed.sys", "narrow store", "sys", "gpu"},
    {"st.release.sys", "narrow store", "sys", "gpu"},
    {"atom", "narrow atomic", "gpu", "cta"},
};

std::vector<std::string> linesOf(const std::string &text) {
  std::vector<std::string> lines = {""};
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);)
    lines.push_back(line);
  return lines;
}

/// The file and the function, and which of that function's calls of the same wrapper it is.
std::string nameOf(std::string_view file, int line) {
  std::filesystem::path path = sourcePath(file.substr(std::size("/mpkc")));
  std::vector<std::string> lines = linesOf(readFile(path));
  std::smatch wrapper;
  std::regex_search(lines[line], wrapper, std::regex(R"(ptx::\w+|\bmeet\()"));
  static const std::regex kDefinition("MPK_DEVICE [^(]*?(\\w+)\\(");
  int ordinal = 0;
  for (std::smatch function; line > 0; --line) {
    ordinal += lines[line].find(wrapper.str()) != std::string::npos;
    if (std::regex_search(lines[line], function, kDefinition))
      return fmt::format("{} {}{}", path.filename().string(), function.str(1),
                         ordinal > 1 ? fmt::format(" #{}", ordinal) : "");
  }
  throw Failure("{} has no function at that line", file);
}

} // namespace

bool Mutant::needsBatch() const { return isBetweenSteps || site.starts_with("AttentionWork.cuh"); }

std::string Mutant::applyTo(std::string ptx) const {
  size_t begin = 0;
  for (int passed = 1; passed < line; ++passed)
    begin = ptx.find('\n', begin) + 1;
  size_t length = ptx.find('\n', begin) - begin;
  std::string original = ptx.substr(begin, length);
  std::string changed = std::regex_replace(original, std::regex(before), after);
  if (changed == original)
    throw Failure("{} does not apply to: {}", site, original);
  return ptx.replace(begin, length, changed);
}

std::vector<Mutant> findMutants(const std::string &ptx) {
  vgpu::ptx::Module module = vgpu::ptx::parse(ptx);
  std::map<SourceLine, std::string> names;
  std::vector<Mutant> mutants;
  for (const vgpu::ptx::Statement &statement : module.entries.front().statements) {
    for (const Change &change : kChanges) {
      // A reduction in shared memory is no signal.
      if (!statement.opcode.starts_with(change.opcode) ||
          statement.opcode.starts_with("red.relaxed.cta"))
        continue;
      // The statement itself is in the wrapper.
      SourceLine call = statement.inlinedAt.at(0);
      auto isBetweenSteps = [&](SourceLine line) {
        return module.files.at(line.file).find("/steps/") != std::string::npos;
      };
      if (!names.contains(call))
        names[call] = nameOf(module.files.at(call.file), call.line);
      if (names[call].starts_with("StepContext.cuh meet")) {
        call = statement.inlinedAt.at(1);
        names[call] = nameOf(module.files.at(call.file), call.line);
      }
      // Tasks and the step's end share one poll, and each needs it.
      std::string caller;
      if (statement.opcode.starts_with("ld.acquire"))
        caller = " in " + std::filesystem::path(module.files.at(statement.inlinedAt.at(1).file))
                              .filename()
                              .string();
      mutants.push_back({fmt::format("{}{}: {}", names[call], caller, change.name), statement.line,
                         change.before, change.after,
                         std::ranges::any_of(statement.inlinedAt, isBetweenSteps)});
    }
  }
  return mutants;
}

} // namespace mpk::test
