#include "compiler/codegen/CustomSource.h"

#include "compiler/codegen/DeviceCode.h"
#include "compiler/codegen/Text.h"
#include "runtime/artifact/Artifact.h"

namespace mpk {
namespace {

bool isCuda(const CustomKind &custom) {
  return custom.function.language == CustomFunction::Language::Cuda;
}

std::string scopeOf(const CustomKind &custom) { return fmt::format("mpk_custom{}", custom.kind); }

/// The identifier, if any, after each use of a preprocessor directive.
std::vector<std::string_view> argumentsOf(std::string_view directive, std::string_view source) {
  std::vector<std::string_view> arguments;
  for (std::string_view line : split(source, "\n")) {
    if (!line.starts_with('#') || !withoutIndent(line.substr(1)).starts_with(directive))
      continue;
    line = withoutIndent(withoutIndent(line.substr(1)).substr(directive.size()));
    arguments.push_back(line.substr(0, line.find_first_not_of(CustomFunction::kNameLetters)));
  }
  return arguments;
}

void appendCuda(std::string &text, const CustomKind &custom) {
  const CustomFunction &function = custom.function;
  // The blank line ends a last line that has a backslash.
  text += fmt::format("namespace {} {{\n#line 1 \"{}/custom/{}.cu\"\n{}\n\n}}\n", scopeOf(custom),
                      kSourceRoot, function.name, function.source);
  for (std::string_view macro : argumentsOf("define", function.source))
    if (CustomFunction::isName(macro))
      text += fmt::format("#undef {}\n", macro);
  text +=
      fmt::format("#line {} \"{}/kernel.cu\"\n\n", std::ranges::count(text, '\n') + 2, kSourceRoot);
}

/// The name at the start of `text`, which follows an `@` in NVVM IR.
std::string_view globalName(std::string_view text) {
  static const std::string letters = fmt::format("{}$.-", CustomFunction::kNameLetters);
  return text.substr(0, text.find_first_not_of(letters));
}

bool hasAnyWord(std::string_view text, std::initializer_list<std::string_view> words) {
  std::vector<std::string_view> found = split(text, kBlanks);
  return std::ranges::find_first_of(found, words) != found.end();
}

/// The functions and variables that would clash with another module's, each with its line.
std::map<std::string_view, std::string_view> exportsOf(std::string_view ir) {
  std::map<std::string_view, std::string_view> exports;
  for (std::string_view line : split(ir, "\n")) {
    size_t at = line.find('@');
    if (at == std::string_view::npos || (at != 0 && !line.starts_with("define")))
      continue;
    std::string_view name = globalName(line.substr(at + 1));
    if (!name.empty() &&
        !hasAnyWord(line.substr(0, line.find(';')),
                    {"private", "internal", "linkonce_odr", "weak_odr", "appending"}))
      exports.emplace(name, line);
  }
  return exports;
}

/// The linker would let a call with other arguments pass, and the optimiser would then drop it.
bool takesOnePointer(std::string_view definition) {
  size_t at = definition.find('@');
  std::string_view parameters = definition.substr(at, definition.find(')', at) - at);
  return hasAnyWord(definition.substr(0, at), {"void"}) &&
         parameters.find(',') == std::string_view::npos &&
         (parameters.find('*') != std::string_view::npos ||
          parameters.find("(ptr") != std::string_view::npos);
}

/// libNVVM ends the process at a layout that it cannot parse, and lets 32-bit pointers pass.
void checkDataLayout(std::string_view ir) {
  constexpr std::string_view kShort = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64";
  constexpr std::string_view kLong =
      "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-"
      "v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64";
  for (std::string_view line : split(ir, "\n")) {
    std::vector<std::string_view> words = split(line.substr(0, line.find(';')), " \t\r=\"");
    auto key = std::ranges::find(words, "datalayout");
    if (key == words.end())
      continue;
    std::string_view layout = key + 1 == words.end() ? "" : key[1];
    if (layout != kShort && layout != kLong)
      throw SourceError("expected `target datalayout = \"{}\"`, found {}", kShort, line);
  }
}

} // namespace

std::string symbolOf(const CustomKind &custom) {
  return fmt::format("{}{}{}", scopeOf(custom), isCuda(custom) ? "::" : "_", custom.function.name);
}

void appendCustomFunctions(std::string &text, const std::vector<CustomKind> &customKinds) {
  if (!customKinds.empty())
    text += "#include \"runtime/device/tasks/CustomApi.cuh\"\n\n";
  for (const CustomKind &custom : customKinds)
    if (isCuda(custom))
      appendCuda(text, custom);
    else
      text +=
          fmt::format("extern \"C\" __device__ void {}(const mpk_task *);\n\n", symbolOf(custom));
}

std::string nvvmOf(const CustomKind &custom) {
  std::string_view rest = custom.function.source;
  checkDataLayout(rest);
  // With this flag, libNVVM ends the process at invalid IR instead of reporting it.
  if (rest.find("!\"Debug Info Version\"") != std::string_view::npos)
    throw SourceError("it has the module flag \"Debug Info Version\"; generate it without debug "
                      "information");
  std::map<std::string_view, std::string_view> exports = exportsOf(rest);
  auto entry = exports.find(custom.function.name);
  if (entry == exports.end() || !takesOnePointer(entry->second))
    throw SourceError("expected a line `define void @{}(%mpk_task* %task)`, found {}",
                      custom.function.name, entry == exports.end() ? "none" : entry->second);
  std::string renamed;
  for (size_t at = 0; (at = rest.find('@')) != std::string_view::npos;) {
    renamed += rest.substr(0, at + 1);
    rest.remove_prefix(at + 1);
    if (exports.contains(globalName(rest)))
      renamed += scopeOf(custom) + "_";
  }
  return renamed += rest;
}

std::string probeOf(const CustomKind &custom) {
  if (isCuda(custom) && !argumentsOf("include", custom.function.source).empty())
    throw SourceError("it has an #include, and an artifact must hold all of its source. CUDA's "
                      "built-in functions need no header; paste in what else is needed");
  std::string text;
  appendCustomFunctions(text, {custom});
  return text +
         fmt::format("extern \"C\" __global__ void {}(const mpk_task *task) {{ {}(task); }}\n",
                     Kernel::kEntry, symbolOf(custom));
}

} // namespace mpk
